#include "probe/plan.h"

#include <errno.h>
#include <string.h>
#include <sys/syscall.h>

#include "probe/compile/binder.h"
#include "probe/patch/system_calls.h"
#include "probe/search/search.h"

/* The system calls around which the runtime must act. */
static const struct hook {
	const char *name;
	uint32_t number;
} hooks[] = {
#ifdef SYS_vfork
	{ "vfork", SYS_vfork },
#endif
	{ "clone", SYS_clone },	  { "clone3", SYS_clone3 },
	{ "execve", SYS_execve }, { "execveat", SYS_execveat },
};

static int compare_ifuncs(const void *left, const void *right)
{
	return COMPARE(((const struct plan_ifunc *)left)->resolver,
		       ((const struct plan_ifunc *)right)->resolver);
}

/* All of them, and not just those that matched: others may share their implementations. */
static void list_ifuncs(struct plan *plan, const struct module *module)
{
	size_t kept = 0;

	vector_each(function, &module->functions)
		if (function->ifunc)
			vector_push(&plan->ifuncs,
				    (struct plan_ifunc){ .resolver = function->address });
	vector_sort(&plan->ifuncs, compare_ifuncs);
	vector_each(ifunc, &plan->ifuncs)
		if (!kept || ifunc->resolver != plan->ifuncs.items[kept - 1].resolver)
			plan->ifuncs.items[kept++] = *ifunc;
	plan->ifuncs.count = kept;
}

int plan_start(struct plan *plan, struct module *module, const struct rule_set *rules,
	       unsigned flags, struct error *error)
{
	bool needs_ifuncs = false;
	int err = 0;

	*plan = (struct plan){
		.matches = xcalloc(rules->rules.count, sizeof(*plan->matches)),
		.taken = xcalloc(rules->rules.count, sizeof(*plan->taken)),
		.verdicts = xcalloc(rules->rules.count, sizeof(*plan->verdicts)),
		.rules = rules,
		.flags = flags,
		.search = xcalloc(1, sizeof(*plan->search)),
	};
	*plan->search = (struct search){
		.module = module,
		.is_main = flags & PLAN_MAIN,
		.may_take_back = !(flags & (PLAN_LIVE | PLAN_EXTENSIBLE)),
	};
	vector_each(rule, &rules->rules) {
		err = err
			      ?: search_needs_ifuncs(plan->search, rule, &rule->place,
						     &needs_ifuncs, error);
		if (!err && rule->action == RULE_TIME_TO)
			err = search_needs_ifuncs(plan->search, rule, &rule->end, &needs_ifuncs,
						  error);
	}
	if (needs_ifuncs)
		list_ifuncs(plan, module);
	return err;
}

static struct plan_remark remark(size_t rule, const char *event, const char *text)
{
	return (struct plan_remark){ rule, xstrdup(event), xstrdup(text) };
}

/* libc's syscall() takes its number from its caller, so it may exec, or unmap memory. */
static void watch_syscall_function(struct search *search)
{
	vector_each(function, &search->module->functions) {
		if (!function->exported || strcmp(function->name, "syscall") != 0)
			continue;
		vector_push(&search->sites, (struct site){
						    .address = function->address,
						    .kind = POINT_ENTRY,
						    .provider = "",
						    .name = function->name,
						    .binding.action = ABI_ACTION_WATCH_SYSCALL,
						    .is_auxiliary = true,
					    });
		return;
	}
}

static int request_hooks(struct search *search, point_requests_t *requests, struct error *error)
{
	struct module *module = search->module;
	uint32_t numbers[ARRAY_SIZE(hooks)];
	system_call_sites_t sites = { 0 };

	if (!module->is_libc)
		return 0;
	for (size_t i = 0; i < ARRAY_SIZE(hooks); i++)
		numbers[i] = hooks[i].number;

	int err = module_read_symbols(module, error)
			  ?: find_system_calls(module, numbers, ARRAY_SIZE(hooks), &sites, error);

	watch_syscall_function(search);
	for (uint32_t i = 0; i < ARRAY_SIZE(hooks); i++)
		vector_each(site, &sites)
			if (site->number == hooks[i].number)
				vector_push(requests, (struct point_request){
							      .address = site->address,
							      .kind = POINT_SYSCALL,
							      .tag = i,
						      });
	vector_free(&sites);
	return err;
}

static void report_hooks(struct plan *plan, const point_requests_t *requests)
{
	struct search *search = plan->search;

	if (!search->module->is_libc)
		return;
	for (uint32_t i = 0; i < ARRAY_SIZE(hooks); i++) {
		const char *refusal = NULL;
		bool found = false;

		vector_each(request, requests) {
			found |= request->tag == i;
			refusal = refusal ?: request->tag == i ? request->refusal : NULL;
		}
		/* On some processors only later releases of glibc use clone3. */
		if (found ? !refusal : hooks[i].number == SYS_clone3)
			continue;
		vector_push(
			&plan->skipped,
			remark(PLAN_NO_RULE, hooks[i].name,
			       search_format(
				       search,
				       "this system call cannot be followed, so child processes may be miscounted: %s",
				       refusal ?: "it was not found in the C library")));
	}
}

static void report_skipped(struct plan *plan)
{
	struct search *search = plan->search;
	site_groups_t events = { 0 };
	bool any = false;

	vector_each(site, &search->sites)
		any |= site->refusal != NULL;
	if (any)
		search_group_sites(search, &events);
	vector_each(event, &events) {
		const struct site *site = event->first;

		if (!event->refused)
			continue;
		if (!search->module->is_go) {
			vector_push(&plan->skipped, remark(site->rule, search_event(search, site),
							   site_group_refusal(search, event)));
		} else if (event == events.items || event[-1].first->rule != site->rule) {
			/* Once for each rule is enough, as the reason is the module's. */
			const struct rule *rule = &plan->rules->rules.items[site->rule];
			struct span span = rule->place.span;

			vector_push(
				&plan->skipped,
				remark(site->rule,
				       search_format(search, "%.*s", (int)(span.end - span.start),
						     rule->text + span.start),
				       site->refusal));
		}
	}
	vector_free(&events);
}

static bool keeps_modules_apart(const struct rule *rule)
{
	for (uint32_t i = 0; i < rule->key.token_count; i++)
		if (rule->key.tokens[i].type == TALLY_ABI_TOKEN_PROVIDER_NAME)
			return true;
	return false;
}

static void report_exports(struct plan *plan)
{
	vector_each(site, &plan->search->sites)
		if (site->is_interposable && !site->is_auxiliary && site_is_counted(site) &&
		    !keeps_modules_apart(&plan->rules->rules.items[site->rule]))
			vector_push(&plan->exports, remark(site->rule, site->name, site->provider));
}

static uint32_t intern(struct table_builder *table, struct dictionary *strings, const char *text)
{
	bool added;
	struct dictionary_entry *entry = dictionary_add(strings, text, strlen(text), &added);

	if (added)
		entry->number = table_builder_add_string(table, text);
	return (uint32_t)entry->number;
}

/* What one rule does at one site. */
static struct abi_binding bind_site(const struct plan *plan, const struct site *site,
				    struct table_builder *table, struct dictionary *strings)
{
	struct abi_binding binding = site->binding;

	if (binding.action != ABI_ACTION_WATCH_SYSCALL)
		binding.token = plan->rules->rules.items[site->rule].token;
	binding.provider = intern(table, strings, site->provider);
	binding.name = intern(table, strings, site->name);
	binding.weight = site->takes_back ? -1 : 1;
	binding.semaphore = site->marker ? site->marker->semaphore : 0;
	return binding;
}

static void bind_tracepoint(struct plan *plan, const struct site *site, struct table_builder *table,
			    struct dictionary *strings)
{
	vector_push(&table->tracepoints,
		    (struct abi_tracepoint){
			    .probe = site->tracepoint->probe,
			    .binding = (uint32_t)table->bindings.count,
			    .signature = intern(table, strings, site->tracepoint->signature),
			    .fields = site->fields ? *site->fields : (struct abi_fields){ 0 },
		    });
	vector_push(&table->bindings, bind_site(plan, site, table, strings));
	plan->has_tracepoints = true;
}

static void bind_sites(struct plan *plan, struct table_builder *table)
{
	const struct search *search = plan->search;
	struct dictionary strings = { 0 };

	vector_each(site, &search->sites)
		if (site_is_counted(site) && !site->tracepoint)
			table->points.items[site->point].bindings.count++;
	vector_each(point, &table->points) {
		point->bindings.first = (uint32_t)table->bindings.count;
		for (; point->bindings.count; point->bindings.count--)
			vector_push(&table->bindings, (struct abi_binding){ 0 });
	}
	vector_each(site, &search->sites) {
		if (!site_is_counted(site))
			continue;
		plan->taken[site->rule] += !site->is_auxiliary;
		if (site->tracepoint) {
			bind_tracepoint(plan, site, table, &strings);
			continue;
		}

		struct abi_range *range = &table->points.items[site->point].bindings;

		table->bindings.items[range->first + range->count++] =
			bind_site(plan, site, table, &strings);
	}
	dictionary_free(&strings);
}

static void encode_table(struct plan *plan, struct table_builder *builder)
{
	struct abi_table table = table_builder_view(builder);

	plan->table_size = abi_table_encoded_size(&table);
	plan->table = xcalloc(plan->table_size, 1);
	abi_table_encode(&table, plan->table);
}

static bool is_empty(const struct table_builder *table)
{
	return !table->patches.count && !table->tracepoints.count && !table->symbols.count &&
	       !table->frames.count && !(table->flags & ~(ABI_TABLE_LIVE | ABI_TABLE_EXTENSIBLE));
}

static int make_table(struct plan *plan, struct binder *binder, struct error *error)
{
	struct search *search = plan->search;
	struct table_builder *table = binder->store.table;
	point_requests_t requests = { 0 };
	int err = request_hooks(search, &requests, error);

	err = err ?: binder_add_extras(binder, &requests, error);
	err = err ?: search_plan_sites(search, requests.items, requests.count, table, error);
	if (!err) {
		report_hooks(plan, &requests);
		binder_settle(binder, &requests);
		bind_sites(plan, table);
	}
	if (!err && !is_empty(table))
		encode_table(plan, table);
	vector_free(&requests);
	return err;
}

int plan_finish(struct plan *plan, struct error *error)
{
	struct search *search = plan->search;
	struct table_builder table = {
		.flags = (plan->flags & PLAN_LIVE ? ABI_TABLE_LIVE : 0) |
			 (plan->flags & (PLAN_LIVE | PLAN_EXTENSIBLE) ? ABI_TABLE_EXTENSIBLE : 0),
	};
	struct binder binder;
	int err = 0;

	search->ifuncs = plan->ifuncs.items;
	search->ifunc_count = plan->ifuncs.count;
	binder_init(&binder, search, &table);
	for (size_t i = 0; !err && i < plan->rules->rules.count; i++)
		err = binder_add_rule(&binder, plan, i, error);
	err = err ?: make_table(plan, &binder, error);
	binder_free(&binder);
	table_builder_free(&table);
	if (err)
		return err;
	vector_each(note, &search->notes)
		vector_push(&plan->notes, remark(note->rule, note->event, note->text));
	report_skipped(plan);
	report_exports(plan);
	return 0;
}

static void free_remarks(plan_remarks_t *remarks)
{
	vector_each(item, remarks) {
		free(item->event);
		free(item->text);
	}
	vector_free(remarks);
}

void plan_free(struct plan *plan)
{
	if (plan->search)
		search_free(plan->search);
	free(plan->search);
	free_remarks(&plan->skipped);
	free_remarks(&plan->notes);
	free_remarks(&plan->exports);
	vector_free(&plan->ifuncs);
	for (size_t i = 0; plan->verdicts && i < plan->rules->rules.count; i++)
		free(plan->verdicts[i].mistake);
	free(plan->verdicts);
	free(plan->matches);
	free(plan->taken);
	free(plan->table);
	*plan = (struct plan){ 0 };
}

int plan_add_import_rule(struct rule_set *rules, struct module *program, struct error *error)
{
	bool added;
	int err = module_read_symbols(program, error);

	if (!err && !program->imports.count)
		return error_set(error, -ENOENT,
				 "%s imports no functions; name what to count with -e",
				 program->path);
	err = err ?: rule_set_add(rules, "calls=*", error);
	if (err)
		return err;
	vector_each(import, &program->imports)
		dictionary_add(&rules->rules.items[rules->rules.count - 1].imports, import->name,
			       strlen(import->name), &added);
	return 0;
}
