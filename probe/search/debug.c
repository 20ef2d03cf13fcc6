/* The part of a search that needs debug information: source lines and inlined copies. */
#include <errno.h>
#include <string.h>

#include "probe/search/query.h"

#define SYSTEM_DEBUG_DIRECTORY "/usr/lib/debug/"

struct debug_info *search_debug_info(struct search *search)
{
	struct module *module = search->module;
	struct debug_paths paths = {
		.debug = getenv("TALLY_DEBUG_PATH"),
		.source = getenv("TALLY_SOURCE_PATH"),
	};
	struct error error;

	if (module->debug_info || search->debug_info_sought)
		return module->debug_info;
	search->debug_info_sought = true;
	module->close_debug_info = debug_info_close;

	int err = debug_info_open(module, &paths, &module->debug_info, &error);

	if (err && err != -ENOENT)
		search->debug_info_fault = arena_string(&search->strings, error.text);
	return module->debug_info;
}

/*
 * The debug files of a distribution's libraries are slow to read, and their private names would
 * join those of the user's program only on machines that happen to have them.
 */
bool search_may_read_debug_info(struct search *search, const struct place *place)
{
	struct debug_info *info = search_debug_info(search);

	return info && (search->is_main || place->module.text ||
			strncmp(debug_info_path(info), SYSTEM_DEBUG_DIRECTORY,
				strlen(SYSTEM_DEBUG_DIRECTORY)) != 0);
}

void query_open_debug_info(struct query *query, bool wanted)
{
	if (wanted || search_may_read_debug_info(query->search, query->place))
		query->debug_info = search_debug_info(query->search);
}

struct debug_place place_for_debug_info(const struct place *place)
{
	return (struct debug_place){
		.function = place->name.text ? &place->name : NULL,
		.file = place->source,
		.pattern = place->line_pattern,
		.line = place->kind == PLACE_LINE ? (unsigned)place->number : 0,
	};
}

int query_debug_sites(struct query *query, debug_site_list *sites)
{
	struct debug_place place = place_for_debug_info(query->place);
	int err = debug_find_sites(query->debug_info, &place, sites, query->error);

	if (err == -EINVAL)
		return rule_error(query->error, query->rule, query->place->span, "%s",
				  query->error->text);
	if (err == -ENODATA)
		query_miss(query, arena_string(&query->search->strings, query->error->text));
	return err == -ENOENT || err == -ENODATA ? 0 : err;
}

struct site site_from_debug_info(const struct debug_site *site)
{
	return (struct site){
		.address = site->address,
		.kind = site->calls_only ? POINT_ENTRY : POINT_INSTRUCTION,
		.name = site->event,
		.symbol = site->symbol,
		.file = site->file,
		.line = site->line,
		.inlined = site->kind == DEBUG_SITE_INLINED,
		.scope = site->scope,
	};
}

void query_add_debug_site(struct query *query, const struct debug_site *found, const char *refusal)
{
	struct site site = site_from_debug_info(found);

	if (query_excludes(query, site.symbol) || query_excludes(query, site.name))
		return;
	if (found->note && !refusal)
		query_note(query, site.name, found->note);
	site.refusal = refusal;
	query_add_site(query, site);
}

static bool exports_function(struct query *query)
{
	struct module *module = query->search->module;
	struct function_walk walk = module_functions_named(module, &query->name);
	struct name_match match;

	for (size_t i; function_walk_next(&walk, &i);)
		if (module->functions.items[i].exported &&
		    query_match_symbol(query, &module->functions.items[i], &match))
			return true;
	return false;
}

int query_lines(struct query *query)
{
	debug_site_list sites = { 0 };
	int err = query_read_symbols(query);

	if (!err && query->place->name.text && !query->debug_info)
		query_open_debug_info(query, exports_function(query));
	if (!err && query->debug_info)
		err = query_debug_sites(query, &sites);
	vector_each(site, &sites)
		query_add_debug_site(query, site, NULL);
	vector_free(&sites);
	return err;
}
