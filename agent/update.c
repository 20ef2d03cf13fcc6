#include "agent/update.h"

#include <errno.h>

#include "agent/agent.h"
#include "agent/troubles.h"

/* Where the handle that a command gives is put. */
struct slot {
	struct update *update;
	uint32_t handle;
	bool is_wanted;
};

/* One table for one module: for all rules if it has had none, else for the new ones. */
struct job {
	struct update *update;
	uint32_t module;
	struct catalog_file *file;
	const struct rule_set *rules;
	uint64_t key; /* stands for those */
	bool is_live, is_relocated, is_deferred;
	struct catalog_plan *plan;
	ifuncs_t answers;
	size_t answered;
};

struct update {
	struct program *program;
	struct agent *agent;
	struct ledger *ledger;
	void (*next_step)(struct update *update);
	size_t awaited; /* replies that must come before that */
	uint32_t announcements;
	bool foresees_handles;
	struct slot session, *counters, *enablers;
	struct rule_set added; /* shallow copies of the rules that are new to the program */
	uint64_t added_key;
	VECTOR(uint32_t) obsolete; /* enablers */
	VECTOR(struct job) jobs;
};

static void fail_on(struct update *update, const char *subject, const char *step, int error)
{
	char *why = xasprintf("the process could not %s: %s", step, strerror(-error));

	troubles_add(&update->agent->troubles, ABI_TROUBLE_UNOBSERVED, subject, why);
	update->program->failure = update->program->failure ?: error;
	free(why);
}

/* Only the first is told: further commands fail for the same cause, or as a result. */
static void fail(struct update *update, const char *step, int error)
{
	if (!update->program->failure)
		fail_on(update, update->program->path, step, error);
}

/* Without a reply the program has gone, and the update is about to be freed. */
static void arrived(struct update *update, const struct tally_abi_reply *reply)
{
	if (reply && --update->awaited == 0)
		update->next_step(update);
}

static void ask(struct update *update, const struct tally_abi_command *command,
		tally_abi_done *done, void *context)
{
	int err = tally_abi_app_send(update->program->app, command, done, context);

	if (err)
		fail(update, "be sent a command", err);
	else
		update->awaited++;
}

/* Comes last in each step. */
static void then(struct update *update, void (*next_step)(struct update *))
{
	update->next_step = next_step;
	if (!update->awaited)
		next_step(update);
}

/* A session that is running already answers -EBUSY. */
static void obeyed(void *context, struct tally_abi_app *app, int result,
		   const struct tally_abi_reply *reply)
{
	struct update *update = context;

	(void)app;
	if (reply && result < 0 && result != -EBUSY)
		fail(update, "set up its counters", result);
	arrived(update, reply);
}

static void got_handle(void *context, struct tally_abi_app *app, int result,
		       const struct tally_abi_reply *reply)
{
	struct slot *slot = context;

	slot->handle = result > 0 ? (uint32_t)result : 0;
	obeyed(slot->update, app, result, reply);
}

static void send_plain(struct update *update, uint32_t handle, uint32_t type)
{
	ask(update, &(struct tally_abi_command){ .handle = handle, .type = type }, obeyed, update);
}

static struct tally_abi_command map_command(uint32_t handle, const struct shared_map *map,
					    uint32_t role)
{
	return (struct tally_abi_command){
		.handle = handle, .type = TALLY_ABI_MAP, .fd = map->fd, .map.role = role
	};
}

static void send_companion(struct update *update, uint32_t handle, const struct shared_map *map,
			   uint32_t role)
{
	struct tally_abi_command command = map_command(handle, map, role);

	if (map->view)
		ask(update, &command, obeyed, update);
}

static void finish(struct update *update)
{
	struct program *program = update->program;
	size_t count = update->ledger->rules.rules.count;

	ledger_release(program->ledger);
	program->ledger = ledger_hold(update->ledger);
	program->enablers = xreallocarray(program->enablers, count, sizeof(*program->enablers));
	for (size_t i = 0; i < count; i++)
		program->enablers[i] = update->enablers[i].handle;
	update_free(update);
	program->update = NULL;
	if (program->needs_update)
		update_begin(program);
}

static void patched(void *context, struct tally_abi_app *app, int result,
		    const struct tally_abi_reply *reply)
{
	const struct job *job = context;
	struct program *program = job->update->program;
	struct program_module *module = reply ? program_module(program, job->module) : NULL;

	(void)app;
	if (module && result == -EBUSY && !module->is_running) {
		/* The program gave up waiting for us, so the module must be patched live. */
		module->is_running = module->is_fresh = true;
		program->began_unobserved = program->needs_update = true;
	} else if (module && result < 0 && result != -ENOENT) {
		fail_on(job->update, job->file->path, "take its patches", result);
	}
	arrived(job->update, reply);
}

static void send_table(struct job *job)
{
	struct update *update = job->update;
	struct tally_abi_command command = { .handle = update->session.handle,
					     .type = TALLY_ABI_PATCH };
	const struct catalog_table *table = catalog_table(&update->agent->catalog, job->file,
							  job->plan, job->rules, &job->answers);

	if (!table) {
		troubles_add(&update->agent->troubles, ABI_TROUBLE_UNOBSERVED, job->file->path,
			     job->plan->failure);
	} else if (table->fd >= 0) {
		command.fd = table->fd;
		command.patch = (struct tally_abi_patch){ job->module, table->size };
		ask(update, &command, patched, job);
	}
}

static void send_patches(struct update *update)
{
	vector_each(enabler, &update->obsolete)
		send_plain(update, *enabler, TALLY_ABI_DISABLE);
	for (size_t i = 0; i < update->ledger->rules.rules.count; i++)
		if (update->enablers[i].is_wanted && update->enablers[i].handle)
			send_plain(update, update->enablers[i].handle, TALLY_ABI_ENABLE);
	vector_each(job, &update->jobs) {
		struct program_module *module = program_module(update->program, job->module);

		if (module && !job->is_deferred)
			send_table(job);
		/* Unless it has come again meanwhile. */
		if (module && job->is_deferred && !module->is_fresh)
			module->is_deferred = true;
	}
	send_plain(update, TALLY_ABI_ROOT, TALLY_ABI_PATCHES_END);
	for (uint32_t i = 0; i < update->announcements && agent_may_release(update->agent); i++)
		send_plain(update, TALLY_ABI_ROOT, TALLY_ABI_REGISTER_DONE);
	then(update, finish);
}

static void resolved(void *context, struct tally_abi_app *app, int result,
		     const struct tally_abi_reply *reply)
{
	struct job *job = context;

	(void)app;
	for (size_t i = 0; i < TALLY_ABI_MAX_RESOLVERS && job->answered < job->answers.count; i++) {
		struct plan_ifunc *ifunc = &job->answers.items[job->answered++];

		if (result == 0) {
			ifunc->implementation = reply->addresses[i];
			ifunc->answer = ifunc->implementation ? IFUNC_INSIDE : IFUNC_OUTSIDE;
		}
	}
	arrived(job->update, reply);
}

static void ask_resolvers(struct job *job)
{
	struct tally_abi_command command = { .type = TALLY_ABI_RESOLVE,
					     .resolve.module = job->module };
	size_t left = job->answers.count;

	vector_each(ifunc, &job->answers) {
		command.resolve.addresses[command.resolve.count++] = ifunc->resolver;
		if (--left == 0 || command.resolve.count == TALLY_ABI_MAX_RESOLVERS) {
			ask(job->update, &command, resolved, job);
			command.resolve.count = 0;
		}
	}
}

/* If the module cannot wait for its relocation, the plan skips what depends on that. */
static void deferred(void *context, struct tally_abi_app *app, int result,
		     const struct tally_abi_reply *reply)
{
	struct job *job = context;

	(void)app;
	job->is_deferred = result == 0;
	arrived(job->update, reply);
}

static unsigned plan_flags(const struct job *job)
{
	return (job->update->agent->role == AGENT_OF_COMMAND ? 0 : PLAN_EXTENSIBLE) |
	       (job->is_live ? PLAN_LIVE : 0);
}

static void plan_job(struct job *job)
{
	struct update *update = job->update;
	struct tally_abi_command defer = { .type = TALLY_ABI_DEFER, .defer.module = job->module };

	job->plan = catalog_plan(&update->agent->catalog, job->file, job->rules, job->key,
				 plan_flags(job));
	vector_each(question, &job->plan->ifuncs)
		vector_push(&job->answers, *question);
	if (job->is_relocated || job->is_live)
		ask_resolvers(job);
	else if (job->plan->needs_relocation)
		ask(update, &defer, deferred, job);
}

static void send_enabler(struct update *update, const struct rule *rule, struct slot *slot)
{
	struct tally_abi_command command = { .handle = update->counters[rule->leader].handle,
					     .type = TALLY_ABI_COUNTER_EVENT };

	command.event.instrumentation = TALLY_ABI_SITE;
	command.event.user_token = rule->token;
	command.event.dimension_count = 1;
	command.event.dimensions[0] = rule->key;
	if (command.handle)
		ask(update, &command, got_handle, slot);
}

static void plan_jobs(struct update *update)
{
	size_t awaited = update->awaited;

	vector_each(job, &update->jobs)
		plan_job(job);
	if (update->foresees_handles && update->awaited == awaited)
		send_patches(update);
	else
		then(update, send_patches);
}

/* What goes with a rule, once its map has a handle. */
static void send_rule(struct update *update, size_t index)
{
	const struct ledger *ledger = update->ledger;
	uint32_t counter = update->counters[index].handle;

	if (counter) {
		send_companion(update, counter, &ledger->maps[index].unfinished,
			       TALLY_ABI_MAP_UNFINISHED);
		send_companion(update, counter, &ledger->maps[index].unreadable,
			       TALLY_ABI_MAP_UNREADABLE);
	}
	if (update->enablers[index].is_wanted)
		send_enabler(update, &ledger->rules.rules.items[index], &update->enablers[index]);
}

static void send_rules(struct update *update)
{
	for (size_t i = 0; i < update->ledger->rules.rules.count; i++)
		send_rule(update, i);
	plan_jobs(update);
}

static void send_map(struct update *update, size_t index)
{
	struct tally_abi_command command =
		map_command(update->session.handle, &update->ledger->maps[index].values,
			    TALLY_ABI_MAP_ORDINARY);

	if (update->counters[index].is_wanted)
		ask(update, &command, got_handle, &update->counters[index]);
}

static void send_step_by_step(struct update *update)
{
	for (size_t i = 0; i < update->ledger->rules.rules.count; i++)
		send_map(update, i);
	then(update, send_rules);
}

/*
 * A program that has no objects gives out handles in order, so we need not wait to hear them. Each
 * map's rules follow it at once: if anything has failed before, they name a handle that is not yet
 * in use, and fail too.
 */
static void send_at_once(struct update *update)
{
	uint32_t last = update->session.handle;
	bool is_planned = true;

	for (size_t i = 0; i < update->ledger->rules.rules.count; i++) {
		if (update->counters[i].is_wanted)
			update->counters[i].handle = ++last;
		update->enablers[i].handle = ++last;
		send_map(update, i);
		send_rule(update, i);
	}
	vector_each(job, &update->jobs)
		is_planned &= catalog_has_plan(job->file, job->key, plan_flags(job));
	if (is_planned)
		plan_jobs(update);
	else
		then(update, plan_jobs);
}

static bool rules_follow_their_maps(const struct rule_set *set)
{
	const struct rule *rules = set->rules.items;

	for (size_t i = 1; i < set->rules.count; i++)
		if (rules[i].leader != i && rules[i].leader != rules[i - 1].leader)
			return false;
	return true;
}

static void send_session(struct update *update, bool is_first)
{
	uint32_t session = update->session.handle = TALLY_ABI_FIRST_SESSION;

	/* A program that waits for us hears that we are alive before we plan. */
	if (is_first || update->announcements)
		ask(update, &(struct tally_abi_command){ .type = TALLY_ABI_SESSION }, got_handle,
		    &update->session);
	if (is_first) {
		send_companion(update, session, &update->agent->troubles, TALLY_ABI_MAP_TROUBLES);
		send_plain(update, session, TALLY_ABI_ENABLE);
		if (update->agent->role != AGENT_OF_PROCESS)
			send_plain(update, TALLY_ABI_ROOT, TALLY_ABI_KEEP);
	}
}

/* Finds the rules that are new to the program, and those that it must drop. */
static void compare_rules(struct update *update, bool has_them_all)
{
	const struct program *program = update->program;
	const struct rule *rules = update->ledger->rules.rules.items;
	struct dictionary had = { 0 };

	for (size_t i = 0; program->ledger && i < program->ledger->rules.rules.count; i++)
		dictionary_add(&had, &program->ledger->rules.rules.items[i].token, sizeof(uint64_t),
			       NULL)
			->number = program->enablers[i];
	for (size_t i = 0; i < update->ledger->rules.rules.count; i++) {
		struct dictionary_entry *old =
			dictionary_find(&had, &rules[i].token, sizeof(uint64_t));
		uint32_t handle = old ? (uint32_t)old->number : 0;

		update->enablers[i] = (struct slot){ update, handle, !handle && !has_them_all };
		update->counters[i].update = update;
		update->counters[rules[i].leader].is_wanted |= update->enablers[i].is_wanted;
		if (update->enablers[i].is_wanted) {
			vector_push(&update->added.rules, rules[i]);
			update->added_key = ledger_extend_key(update->added_key, &rules[i]);
		}
		if (old)
			old->number = 0;
	}
	vector_each(entry, &had.entries)
		if (entry->number)
			vector_push(&update->obsolete, (uint32_t)entry->number);
	dictionary_free(&had);
}

static void add_job(struct update *update, struct program_module *module)
{
	struct job job = {
		.update = update,
		.module = module->id,
		.file = module->file,
		.rules = module->is_fresh ? &update->ledger->rules : &update->added,
		.key = module->is_fresh ? update->ledger->key : update->added_key,
		.is_live = module->is_running || !module->is_fresh,
		.is_relocated = module->is_relocated,
	};

	module->is_fresh = false;
	/* Even without rules, a module that has yet to run may need hooks. */
	if (job.is_live && !job.rules->rules.count)
		return;
	module->file->users++;
	vector_push(&update->jobs, job);
}

void update_begin(struct program *program)
{
	struct update *update = program->update = xcalloc(1, sizeof(*update));
	struct ledger *ledger = ledger_hold(program->agent->ledger);
	bool is_resumed = tally_abi_app_registration(program->app)->flags & TALLY_ABI_RESUMED;
	/* Where the rules are fixed, a program that comes back has only more modules to tell of. */
	bool has_them_all = program->agent->role == AGENT_OF_COMMAND && is_resumed;

	*update = (struct update){
		.program = program,
		.agent = program->agent,
		.ledger = ledger,
		.announcements = program->unanswered,
		.foresees_handles =
			!program->ledger && !is_resumed && rules_follow_their_maps(&ledger->rules),
		.session.update = update,
		.counters = xcalloc(ledger->rules.rules.count, sizeof(struct slot)),
		.enablers = xcalloc(ledger->rules.rules.count, sizeof(struct slot)),
	};
	program->unanswered = 0;
	program->needs_update = false;
	program->failure = 0;
	compare_rules(update, has_them_all);
	vector_each(module, &program->modules)
		if (module->is_announced && !module->is_deferred)
			add_job(update, module);
	send_session(update, !program->ledger && !has_them_all);
	if (update->foresees_handles)
		send_at_once(update);
	else
		send_step_by_step(update);
}

void update_free(struct update *update)
{
	if (!update)
		return;
	vector_each(job, &update->jobs) {
		catalog_plan_release(job->plan);
		catalog_unuse(&update->agent->catalog, job->file);
		vector_free(&job->answers);
	}
	vector_free(&update->jobs);
	vector_free(&update->obsolete);
	vector_free(&update->added.rules);
	ledger_release(update->ledger);
	free(update->counters);
	free(update->enablers);
	free(update);
}
