#include "agent/visit.h"

#include <errno.h>
#include <unistd.h>

#define SESSION_HANDLE 1

struct visitor_module {
	struct visit *visit;
	struct catalog_file *file;
	uint32_t id;
	int fd; /* kept only while its table waits for answers */
	ifuncs_t answers;
	size_t answered;
	bool is_deferred;
};

struct visit {
	struct catalog *catalog;
	struct tally_abi_app *app;
	char *program;
	VECTOR(struct visitor_module *) modules;
	uint32_t last_handle;
	size_t awaited; /* replies, and the end of the notices, that must come before patching */
	int failure;	/* of the set-up */
};

static void unobserved(const struct visit *visit, const char *what, const char *why)
{
	ledger_trouble(visit->catalog->ledger, ABI_TROUBLE_UNOBSERVED, what, why, 1);
}

static void unobserved_by_error(const struct visit *visit, const char *what, const char *step,
				int error)
{
	char *why = xasprintf("the process could not %s: %s", step, strerror(-error));

	unobserved(visit, what, why);
	free(why);
}

static void patched(void *context, struct tally_abi_app *app, int result,
		    const struct tally_abi_reply *reply)
{
	const struct visitor_module *module = context;

	(void)app;
	if (reply && result < 0)
		unobserved_by_error(module->visit, module->file->path, "take its patches", result);
}

static void send_patches(struct visitor_module *module)
{
	struct visit *visit = module->visit;
	const struct catalog_table *table =
		catalog_table(visit->catalog, module->file, module->fd, &module->answers);
	struct tally_abi_command command = { .handle = SESSION_HANDLE, .type = TALLY_ABI_PATCH };
	int err = 0;

	if (!table) {
		unobserved(visit, module->file->path, module->file->failure);
	} else if (table->fd >= 0) {
		command.fd = table->fd;
		command.patch = (struct tally_abi_patch){ module->id, table->size };
		err = tally_abi_app_send(visit->app, &command, patched, module);
	}
	if (err)
		unobserved_by_error(visit, module->file->path, "be sent its patches", err);
}

static void finish(struct visit *visit)
{
	struct tally_abi_command done = { .type = TALLY_ABI_REGISTER_DONE };

	if (visit->failure) {
		unobserved_by_error(visit, visit->program, "set up its counters", visit->failure);
		/* It will not get as far as saying that it has arrived, and is told of already. */
		ledger_trouble(visit->catalog->ledger, ABI_TROUBLE_EXEC, visit->program, "", -1);
	} else {
		vector_each(module, &visit->modules)
			if (!(*module)->is_deferred)
				send_patches(*module);
		if (visit->last_handle)
			tally_abi_app_send(visit->app,
					   &(struct tally_abi_command){ .type = TALLY_ABI_KEEP },
					   NULL, NULL);
	}
	catalog_settle(visit->catalog);
	if (catalog_holds_first(visit->catalog))
		return;
	visit->catalog->has_released = true;
	tally_abi_app_send(visit->app, &done, NULL, NULL);
}

static void arrived(struct visit *visit)
{
	if (--visit->awaited == 0)
		finish(visit);
}

static void ask(struct visit *visit, const struct tally_abi_command *command, tally_abi_done *done,
		void *context)
{
	int err = tally_abi_app_send(visit->app, command, done, context);

	if (!err)
		visit->awaited++;
	else if (!visit->failure)
		visit->failure = err;
}

static void set_up(void *context, struct tally_abi_app *app, int result,
		   const struct tally_abi_reply *reply)
{
	struct visit *visit = context;

	(void)app;
	if (result < 0 && !visit->failure)
		visit->failure = result;
	if (reply)
		arrived(visit);
}

static void send_plain(struct visit *visit, uint32_t handle, uint32_t type)
{
	ask(visit, &(struct tally_abi_command){ .handle = handle, .type = type }, set_up, visit);
}

static void send_map(struct visit *visit, uint32_t handle, const struct shared_map *map,
		     uint32_t role)
{
	struct tally_abi_command command = {
		.handle = handle, .type = TALLY_ABI_MAP, .fd = map->fd, .map.role = role
	};

	if (map->view)
		ask(visit, &command, set_up, visit);
}

/* Gives the counter's handle. */
static uint32_t send_rule_maps(struct visit *visit, const struct rule_maps *maps)
{
	uint32_t counter = ++visit->last_handle;

	send_map(visit, SESSION_HANDLE, &maps->values, TALLY_ABI_MAP_ORDINARY);
	send_map(visit, counter, &maps->unfinished, TALLY_ABI_MAP_UNFINISHED);
	send_map(visit, counter, &maps->unreadable, TALLY_ABI_MAP_UNREADABLE);
	return counter;
}

static void send_enabler(struct visit *visit, uint32_t counter, const struct rule *rule,
			 size_t token)
{
	struct tally_abi_command command = { .handle = counter, .type = TALLY_ABI_COUNTER_EVENT };

	command.event.instrumentation = TALLY_ABI_SITE;
	command.event.user_token = token;
	command.event.dimension_count = 1;
	command.event.dimensions[0] = rule->key;
	ask(visit, &command, set_up, visit);
	send_plain(visit, ++visit->last_handle, TALLY_ABI_ENABLE);
}

static void send_session(struct visit *visit)
{
	const struct ledger *ledger = visit->catalog->ledger;
	size_t count = ledger->rules->rules.count;
	uint32_t *counters = xcalloc(count, sizeof(*counters));

	send_plain(visit, TALLY_ABI_ROOT, TALLY_ABI_SESSION);
	visit->last_handle = SESSION_HANDLE;
	send_map(visit, SESSION_HANDLE, &ledger->troubles, TALLY_ABI_MAP_TROUBLES);
	for (size_t i = 0; i < count; i++) {
		const struct rule *rule = &ledger->rules->rules.items[i];

		if (rule->leader == i)
			counters[i] = send_rule_maps(visit, &ledger->maps[i]);
		send_enabler(visit, counters[rule->leader], rule, i);
	}
	send_plain(visit, SESSION_HANDLE, TALLY_ABI_ENABLE);
	free(counters);
}

struct visit *visit_begin(struct catalog *catalog, struct tally_abi_app *app)
{
	struct visit *visit = xcalloc(1, sizeof(*visit));

	*visit = (struct visit){
		.catalog = catalog, .app = app, .program = xstrdup(""), .awaited = 1
	};
	if (!(tally_abi_app_registration(app)->flags & TALLY_ABI_RESUMED))
		send_session(visit);
	return visit;
}

static void resolved(void *context, struct tally_abi_app *app, int result,
		     const struct tally_abi_reply *reply)
{
	struct visitor_module *module = context;

	(void)app;
	if (!reply)
		return;
	for (size_t i = 0; i < TALLY_ABI_MAX_RESOLVERS && module->answered < module->answers.count;
	     i++) {
		struct plan_ifunc *ifunc = &module->answers.items[module->answered++];

		if (result == 0) {
			ifunc->implementation = reply->addresses[i];
			ifunc->answer = ifunc->implementation ? IFUNC_INSIDE : IFUNC_OUTSIDE;
		}
	}
	arrived(module->visit);
}

static void ask_resolvers(struct visitor_module *module)
{
	struct tally_abi_command command = { .type = TALLY_ABI_RESOLVE,
					     .resolve.module = module->id };
	size_t left = module->answers.count;

	vector_each(ifunc, &module->answers) {
		command.resolve.addresses[command.resolve.count++] = ifunc->resolver;
		if (--left == 0 || command.resolve.count == TALLY_ABI_MAX_RESOLVERS) {
			ask(module->visit, &command, resolved, module);
			command.resolve.count = 0;
		}
	}
}

/* If the module cannot wait for its relocation, the plan skips what depends on that. */
static void deferred(void *context, struct tally_abi_app *app, int result,
		     const struct tally_abi_reply *reply)
{
	struct visitor_module *module = context;

	(void)app;
	module->is_deferred = result == 0;
	if (reply)
		arrived(module->visit);
}

static void add_module(struct visit *visit, struct tally_abi_notice *notice)
{
	struct visitor_module *module = xcalloc(1, sizeof(*module));
	struct tally_abi_command defer = { .type = TALLY_ABI_DEFER,
					   .defer.module = notice->module };

	*module = (struct visitor_module){ .visit = visit, .id = notice->module, .fd = -1 };
	module->file = catalog_add(visit->catalog, notice->fd, notice->name,
				   notice->flags & TALLY_ABI_MODULE_MAIN);
	vector_push(&visit->modules, module);
	vector_each(question, &module->file->ifuncs)
		vector_push(&module->answers, *question);
	if (module->answers.count) {
		module->fd = notice->fd;
		notice->fd = -1;
	}
	if (notice->flags & TALLY_ABI_MODULE_RELOCATED)
		ask_resolvers(module);
	else if (module->file->needs_relocation)
		ask(visit, &defer, deferred, module);
}

void visit_notice(struct visit *visit, struct tally_abi_notice *notice)
{
	if (!visit->awaited)
		return;
	if (notice->type == TALLY_ABI_PROGRAM) {
		free(visit->program);
		visit->program = xstrdup(notice->name);
	} else if (notice->type == TALLY_ABI_MODULES_END) {
		arrived(visit);
	} else if (notice->fd == -EMFILE) {
		unobserved(visit, notice->name, "tally had no descriptor to spare for it");
	} else if (notice->fd < 0) {
		unobserved(visit, notice->name,
			   "the process could not open the file that it was loaded from");
	} else {
		add_module(visit, notice);
	}
}

void visit_free(struct visit *visit)
{
	vector_each(module, &visit->modules) {
		if ((*module)->fd >= 0)
			close((*module)->fd);
		vector_free(&(*module)->answers);
		free(*module);
	}
	vector_free(&visit->modules);
	free(visit->program);
	free(visit);
}
