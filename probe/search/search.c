#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "probe/search/query.h"
#include "probe/search/scope.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

/* A key must stay under the ABI's 4096 bytes, even if its template has the name several times. */
#define MAX_NAME_LENGTH 900

const char *search_format(struct search *search, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	size_t size = (size_t)vsnprintf(NULL, 0, format, arguments) + 1;
	va_end(arguments);

	char *text = arena_alloc(&search->strings, size);

	va_start(arguments, format);
	vsnprintf(text, size, format, arguments);
	va_end(arguments);
	return text;
}

const char *search_event(struct search *search, const struct site *site)
{
	return site_is_event(site) ? search_format(search, "%s:%s", site->provider, site->name)
				   : site->name;
}

const char *search_shorten(struct search *search, const char *name)
{
	size_t length = strlen(name);

	if (length <= MAX_NAME_LENGTH)
		return name;
	return search_format(search, "%.*s...%016llx", MAX_NAME_LENGTH - 19, name,
			     (unsigned long long)XXH3_64bits(name, length));
}

struct site *search_add_site(struct search *search, struct site site)
{
	site.provider = search_shorten(search, site.provider ?: module_file_name(search->module));
	site.name = search_shorten(search, site.name);
	if (search->module->is_go)
		site.refusal = "it is in a Go program, whose code cannot be patched safely";
	return vector_push(&search->sites, site);
}

struct site *query_add_site(struct query *query, struct site site)
{
	site.rule = query->index;
	site.has_debug_info = query->debug_info;
	return search_add_site(query->search, site);
}

void search_note(struct search *search, size_t rule, const char *event, const char *text)
{
	char *key = xasprintf("%zu %s\n%s", rule, event, text);
	bool added;

	dictionary_add(&search->noted, key, strlen(key), &added);
	if (added)
		vector_push(&search->notes, (struct remark){ rule, event, text });
	free(key);
}

void query_note(struct query *query, const char *event, const char *text)
{
	search_note(query->search, query->index, event, text);
}

void query_miss(struct query *query, const char *text)
{
	vector_push(&query->search->misses, text);
}

bool query_excludes(struct query *query, const char *symbol)
{
	struct name_match match;

	vector_each(exclusion, &query->exclusions)
		if (name_matcher_try(exclusion, symbol, &query->search->strings, &match))
			return true;
	return false;
}

static void query_init(struct query *query)
{
	if (query->place->name.text)
		name_matcher_init(&query->name, &query->place->name);
	vector_each(exclusion, &query->rule->exclusions)
		name_matcher_init(vector_push(&query->exclusions, (struct name_matcher){ 0 }),
				  exclusion);
}

static void query_free(struct query *query)
{
	name_matcher_free(&query->name);
	vector_each(exclusion, &query->exclusions)
		name_matcher_free(exclusion);
	vector_free(&query->exclusions);
}

static bool is_in_scope(const struct search *search, const struct rule *rule,
			const struct place *place)
{
	if (rule->imports.entries.count)
		return !search->is_main;
	if (search->globs_reach_libraries && !place->module.text)
		return true;
	return place_covers(place, search->module, search->is_main);
}

int search_place(struct search *search, const struct rule *rule, size_t index,
		 const struct place *place, struct error *error)
{
	struct query query = {
		.search = search, .rule = rule, .index = index, .place = place, .error = error
	};
	int err;

	if (!is_in_scope(search, rule, place))
		return 0;
	query_init(&query);
	if (place->kind == PLACE_MARKER)
		err = query_markers(&query);
	else if (place->kind == PLACE_TRACEPOINT)
		err = query_tracepoints(&query);
	else if (place->kind == PLACE_LINE || place->kind == PLACE_PATTERN)
		err = query_lines(&query);
	else
		err = query_functions(&query);
	query_free(&query);
	return err;
}

int search_needs_ifuncs(struct search *search, const struct rule *rule, const struct place *place,
			bool *needs, struct error *error)
{
	struct query query = { .search = search, .rule = rule, .place = place };
	struct name_match match;

	if (*needs || !place_is_function(place) || !is_in_scope(search, rule, place))
		return 0;
	query.error = error;
	query_init(&query);

	int err = query_read_symbols(&query);
	struct function_walk walk = module_functions_named(search->module, &query.name);

	for (size_t i; !*needs && function_walk_next(&walk, &i);) {
		const struct module_function *function = &search->module->functions.items[i];

		*needs = function->ifunc && query_match_symbol(&query, function, &match);
	}
	query_free(&query);
	return err;
}

/* A linker that folds identical functions leaves a note for each. */
static bool repeats_previous(const markers_t *markers, const struct marker *marker)
{
	return marker > markers->items && marker[-1].address == marker->address &&
	       strcmp(marker[-1].name, marker->name) == 0 &&
	       strcmp(marker[-1].provider, marker->provider) == 0;
}

int query_markers(struct query *query)
{
	struct search *search = query->search;

	if (!search->markers_read) {
		int err = markers_read(search->module, &search->markers, query->error);

		if (err)
			return err;
		search->markers_read = true;
	}
	vector_each(marker, &search->markers) {
		if (!rule_wants_event(query->rule, query->place, marker->provider, marker->name) ||
		    repeats_previous(&search->markers, marker))
			continue;
		query_add_site(
			query,
			(struct site){
				.address = marker->address,
				.kind = POINT_MARKER,
				.provider = marker->provider,
				.name = marker->name,
				.marker = marker,
				.scope = debug_scope_at(marker->address, false),
				.refusal = marker_semaphore_is_sound(search->module, marker)
						   ? NULL
						   : "its semaphore is not in writable memory",
			});
	}
	return 0;
}

int query_tracepoints(struct query *query)
{
	struct search *search = query->search;

	if (!search->tracepoints_read)
		providers_read(search->module, &search->tracepoints);
	search->tracepoints_read = true;
	vector_each(tracepoint, &search->tracepoints)
		if (rule_wants_event(query->rule, query->place, tracepoint->provider,
				     tracepoint->name))
			query_add_site(query, (struct site){
						      .address = tracepoint->address,
						      .provider = tracepoint->provider,
						      .name = tracepoint->name,
						      .tracepoint = tracepoint,
						      .refusal = tracepoint->refusal,
					      });
	return 0;
}

static void spread_refusals(struct site *sites, size_t count)
{
	for (size_t first = 0, end; first < count; first = end) {
		const char *refusal = NULL;

		end = first + 1;
		while (end < count && sites[first].group &&
		       sites[end].group == sites[first].group &&
		       sites[end].rule == sites[first].rule)
			end++;
		for (size_t i = first; i < end; i++)
			refusal = refusal ?: sites[i].refusal;
		for (size_t i = first; i < end; i++)
			sites[i].refusal = refusal;
	}
}

int search_plan_sites(struct search *search, struct point_request *hooks, size_t hook_count,
		      struct table_builder *table, struct error *error)
{
	VECTOR(struct point_request) requests = { 0 };
	int err = 0;

	for (size_t i = 0; i < hook_count; i++)
		vector_push(&requests, hooks[i]);
	vector_each(site, &search->sites)
		if (site_is_counted(site) && !site->tracepoint &&
		    !(site->ifunc && search->is_offline))
			vector_push(&requests,
				    (struct point_request){
					    .address = site->address,
					    .kind = site->kind,
					    .tag = (uint32_t)(site - search->sites.items),
				    });
	if (requests.count)
		err = plan_patches(search->module, requests.items, requests.count, table, error);
	for (size_t i = 0; !err && i < requests.count; i++) {
		const struct point_request *answer = &requests.items[i];

		if (i < hook_count) {
			hooks[i] = *answer;
		} else {
			search->sites.items[answer->tag].point = answer->point;
			search->sites.items[answer->tag].refusal = answer->refusal;
		}
	}
	spread_refusals(search->sites.items, search->sites.count);
	vector_free(&requests);
	return err;
}

void site_group_add(struct site_group *group, const struct site *site)
{
	group->first = group->first ?: site;
	group->count++;
	group->inlined += site->inlined;
	group->refused += site->refusal != NULL;
	group->refusal = group->refusal ?: site->refusal;
}

void search_group_sites(struct search *search, site_groups_t *groups)
{
	struct dictionary events = { 0 };
	bool added;

	vector_each(site, &search->sites) {
		if (site->is_auxiliary)
			continue;

		char *key = xasprintf("%zu %s:%s", site->rule, site->provider, site->name);
		struct dictionary_entry *event = dictionary_add(&events, key, strlen(key), &added);

		if (added) {
			event->number = groups->count;
			vector_push(groups, (struct site_group){ 0 });
		}
		site->event = (uint32_t)event->number;
		site_group_add(&groups->items[site->event], site);
		free(key);
	}
	dictionary_free(&events);
}

const char *site_group_refusal(struct search *search, const struct site_group *group)
{
	if (!group->refused || group->refused == group->count)
		return group->refusal;
	return search_format(search, "%zu of its %zu sites, so the count may be too low: %s",
			     group->refused, group->count, group->refusal);
}

void search_free(struct search *search)
{
	vector_free(&search->sites);
	vector_free(&search->notes);
	vector_free(&search->misses);
	vector_free(&search->markers);
	tracepoints_free(&search->tracepoints);
	dictionary_free(&search->noted);
	function_index_free(&search->by_address);
	arena_free(&search->strings);
}
