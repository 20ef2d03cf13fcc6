#include "probe/compile/binder.h"

#include <errno.h>
#include <string.h>

#include "probe/compile/calls.h"
#include "probe/compile/frames.h"
#include "probe/compile/symbols.h"
#include "probe/compile/unmapping.h"
#include "probe/search/scope.h"

#define LIBSTDCXX_NAME "libstdc++.so.6"

/* Sites that share their programs: one site, or all the exits of one function. */
struct unit {
	struct site *sites;
	size_t count;
	const char *problem; /* why the programs can fail here, or NULL */
	bool needs_entry;
};

/* One rule on its way. */
struct job {
	struct binder *binder;
	const struct rule *rule;
	size_t index;
	struct rule_needs needs;
	VECTOR(struct site) found;
	VECTOR(struct unit) units;
	struct dictionary sound_events; /* those with a unit that has no problem */
	struct plan_verdict *verdict;
	bool guesses_width;
};

static int open_debug_info(void *owner, struct debug_info **info, struct error *error)
{
	struct search *search = owner;

	*info = search_debug_info(search);
	if (*info)
		return 0;
	if (search->debug_info_fault)
		return error_set(error, -ENOENT, "%s", search->debug_info_fault);
	return error_set(error, -ENOENT, "%s has no debug information (-g)",
			 module_file_name(search->module));
}

void binder_init(struct binder *binder, struct search *search, struct table_builder *table)
{
	*binder = (struct binder){
		.search = search,
		.module = { search->module, open_debug_info, .owner = search },
		.store.table = table,
	};
}

/* Whether the programs wait for the function's result, rather than run at the rule's place. */
static bool counts_at_exit(const struct job *job)
{
	return job->rule->place.kind == PLACE_RETURN || job->needs.result;
}

static enum site_kind kind_of(const struct job *job, const struct site *site)
{
	if (site->kind == POINT_EXIT)
		return counts_at_exit(job) ? SITE_EXIT : SITE_ENTRY;
	if (site->marker)
		return SITE_MARKER;
	if (site->tracepoint)
		return SITE_TRACEPOINT;
	if (site->inlined || debug_scope_is_inlined(&site->scope))
		return SITE_INLINED;
	return site->kind == POINT_ENTRY ? SITE_ENTRY : SITE_INSTRUCTION;
}

static bool only_returns(const struct unit *unit)
{
	for (size_t i = 0; i < unit->count; i++)
		if (unit->sites[i].exit.kind != EXIT_RETURN)
			return false;
	return true;
}

static void refuse(const struct unit *unit, const char *refusal)
{
	for (size_t i = 0; i < unit->count; i++)
		unit->sites[i].refusal = refusal;
}

static void note_outcome(struct job *job, struct unit *unit, const struct compile_report *report)
{
	struct search *search = job->binder->search;
	const char *event = search_event(search, unit->sites);
	struct error shown;

	job->guesses_width |= report->guesses_width;
	unit->needs_entry = report->needs_entry;
	if (report->outcome == COMPILE_DONE)
		dictionary_add(&job->sound_events, event, strlen(event), NULL);
	else
		unit->problem = arena_string(&search->strings, report->problem.text);
	if (report->outcome != COMPILE_MISTAKE) {
		job->verdict->makes_sense = true;
	} else if (!job->verdict->mistake) {
		rule_error(&shown, job->rule, report->span, "%s: %s", event, unit->problem);
		job->verdict->mistake = xstrdup(shown.text);
		job->verdict->is_settled =
			!job->rule->place.name.is_glob &&
			(site_is_event(unit->sites) || search->module->debug_info);
	}
}

static int compile_unit(struct job *job, struct unit *unit, struct error *error)
{
	struct site *site = unit->sites;
	struct compile_report report;
	struct expression_site spot = {
		.module = &job->binder->module,
		.kind = kind_of(job, site),
		.scope = site->kind == POINT_EXIT ? debug_scope_at(site->group, true) : site->scope,
		.arguments = site->marker ? site->marker->arguments : NULL,
		.tracepoint = site->tracepoint,
	};

	/* A library's debug package is read for names, but not just to give a register its type. */
	spot.goes_by_convention =
		site_is_at_call(&spot) && !site->has_debug_info && !job->needs.names;

	/* A tracepoint that stays off costs nothing, and its arguments are not evaluated. */
	if (site->tracepoint && rule_never_passes(job->rule, &spot)) {
		job->verdict->makes_sense = true;
		site->address = 0;
		return 0;
	}
	compile_binding(&job->binder->store, job->rule, &spot, &site->binding, &report);
	if (report.outcome == COMPILE_DAMAGED)
		return error_set(error, -EBADMSG, "%s", report.problem.text);
	if (report.fields.count)
		site->fields = arena_copy(&job->binder->search->strings, &report.fields,
					  sizeof(report.fields));
	note_outcome(job, unit, &report);
	return 0;
}

/* Moves the sites that were just found out of the search, and divides them into units. */
static void take_units(struct job *job, size_t first)
{
	struct search *search = job->binder->search;
	struct unit *last = NULL;

	for (size_t i = first; i < search->sites.count; i++)
		vector_push(&job->found, search->sites.items[i]);
	search->sites.count = first;
	vector_each(site, &job->found) {
		if (!last || site->kind != POINT_EXIT || site->group != last->sites->group)
			last = vector_push(&job->units, (struct unit){ .sites = site });
		last->count++;
	}
}

/*
 * An event that can be evaluated nowhere is skipped. If only some of its sites have a problem,
 * counting their hits as unreadable says more than leaving them out.
 */
static void report_problem(struct job *job, const struct unit *unit)
{
	struct search *search = job->binder->search;
	const char *event = search_event(search, unit->sites);

	if (!dictionary_find(&job->sound_events, event, strlen(event)))
		refuse(unit, unit->problem);
	else
		search_note(search, job->index, event,
			    search_format(search, "some of its sites count as unreadable: %s",
					  unit->problem));
}

static void add_plain_sites(struct job *job, const struct unit *unit)
{
	struct abi_binding binding = unit->sites->binding;

	if (job->rule->action == RULE_TIME_TO) {
		binding.action = ABI_ACTION_TIME;
		binding.span = ABI_THREAD_SPAN;
	}
	for (size_t i = 0; i < unit->count; i++)
		vector_push(&job->binder->search->sites, unit->sites[i])->binding = binding;
}

static void add_unit(struct job *job, const struct unit *unit)
{
	bool is_timed = job->rule->action == RULE_TIME;
	bool needs_span =
		is_timed || unit->needs_entry || (job->needs.result && !only_returns(unit));

	if (unit->problem)
		report_problem(job, unit);
	if (needs_span && job->rule->action == RULE_TIME_TO && !unit->sites->refusal)
		refuse(unit, unit->needs_entry
				     ? "'time to' cannot use a function's arguments at its return"
				     : "'time to' cannot wait for the result of a tail call");
	if (!needs_span || unit->sites->refusal) {
		add_plain_sites(job, unit);
		return;
	}
	call_span_add(job->binder->search,
		      &(struct call_span){
			      .exits = unit->sites,
			      .exit_count = unit->count,
			      .number = job->binder->span_count++,
			      .opening = counts_at_exit(job) ? ABI_ACTION_BEGIN : ABI_ACTION_TIME,
			      .follows_tail_calls = is_timed || job->needs.result,
		      });
}

static void note_guess(struct job *job)
{
	struct search *search = job->binder->search;
	struct span place = job->rule->place.span;

	search_note(
		search, job->index,
		search_format(search, "%.*s", (int)(place.end - place.start),
			      job->rule->text + place.start),
		"with no debug information, the sign test allows for an int, so 2^31 to 2^32-1 are negative; a cast to (int) or (long) settles it");
}

static int bind_found_sites(struct job *job, size_t first, struct error *error)
{
	int err = 0;

	take_units(job, first);
	vector_each(unit, &job->units)
		if (!err && !unit->sites->refusal)
			err = compile_unit(job, unit, error);
	vector_each(unit, &job->units)
		if (!err)
			add_unit(job, unit);
	if (job->guesses_width)
		note_guess(job);
	vector_free(&job->found);
	vector_free(&job->units);
	dictionary_free(&job->sound_events);
	return err;
}

/* The ends come before the beginnings, so that a place can end one span and begin the next. */
static int add_ends(struct job *job, struct error *error)
{
	struct search *search = job->binder->search;
	size_t first = search->sites.count;
	struct rule unfiltered = *job->rule;

	unfiltered.exclusions.count = 0;

	int err = search_place(search, &unfiltered, job->index, &unfiltered.end, error);

	job->verdict->end_matched = search->sites.count > first;
	for (size_t i = first; i < search->sites.count; i++)
		search->sites.items[i].binding =
			(struct abi_binding){ .action = ABI_ACTION_END, .span = ABI_THREAD_SPAN };
	return err;
}

/* The end of a span that nothing begins never counts, but makes the series that shows the zero. */
static void stand_in_for_missing_exits(struct binder *binder, size_t first)
{
	for (size_t i = first; i < binder->search->sites.count; i++) {
		struct site *site = &binder->search->sites.items[i];

		if (site->kind != POINT_EXIT || site->address || site->refusal)
			continue;
		site->address = site->group;
		site->kind = POINT_ENTRY;
		site->binding = (struct abi_binding){ .action = ABI_ACTION_END,
						      .span = binder->span_count++ };
	}
}

static void merge_needs(struct rule_needs *all, struct rule_needs needs)
{
	all->symbols |= needs.symbols;
	all->frames |= needs.frames;
	all->reads_memory |= needs.reads_memory;
	all->follows_pointers |= needs.follows_pointers;
}

int binder_add_rule(struct binder *binder, struct plan *plan, size_t index, struct error *error)
{
	const struct rule *rule = &plan->rules->rules.items[index];
	struct job job = { binder, rule, index, rule_needs(rule),
			   .verdict = &plan->verdicts[index] };
	struct search *search = binder->search;
	struct place place = rule->place;
	int err = rule->action == RULE_TIME_TO ? add_ends(&job, error) : 0;
	size_t first = search->sites.count;

	merge_needs(&binder->needs, job.needs);
	if (rule->action == RULE_TIME || job.needs.result)
		place.kind = PLACE_RETURN;
	err = err ?: search_place(search, rule, index, &place, error);
	plan->matches[index] = search->sites.count - first;
	if (!err && !rule_is_plain(rule))
		err = bind_found_sites(&job, first, error);
	if (rule->action != RULE_TIME_TO)
		stand_in_for_missing_exits(binder, first);
	return err;
}

static bool is_looked_past(const struct module *module)
{
	return module->is_libc || (module->soname && strcmp(module->soname, LIBSTDCXX_NAME) == 0);
}

int binder_add_extras(struct binder *binder, point_requests_t *requests, struct error *error)
{
	struct table_builder *table = binder->store.table;
	int err = 0;

	if (binder->needs.frames && is_looked_past(binder->search->module))
		frames_add_all(binder->search->module, table);
	if (binder->needs.symbols)
		err = symbols_add_all(binder->search, table, error);
	if (!err && binder->needs.reads_memory)
		err = unmapping_request_hooks(binder->search, binder->needs.follows_pointers,
					      requests, table, error);
	return err;
}

void binder_settle(struct binder *binder, const point_requests_t *requests)
{
	call_spans_settle(binder->search);
	unmapping_settle(binder->search, requests, binder->store.table);
}

void binder_free(struct binder *binder)
{
	site_module_free(&binder->module);
	program_store_free(&binder->store);
}
