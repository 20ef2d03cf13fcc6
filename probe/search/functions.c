/* The sites of FUNC, FUNC@SRC, FUNC+OFF and FUNC%return. */
#include <fnmatch.h>
#include <inttypes.h>
#include <string.h>

#include "probe/dwarf/source.h"
#include "probe/search/query.h"
#include "probe/search/scope.h"

static struct site site_of(const struct function_match *match)
{
	return (struct site){
		.address = match->function.address,
		.kind = match->name.role == SYMBOL_COLD ? POINT_INSTRUCTION : POINT_ENTRY,
		.name = match->name.event,
		.symbol = match->function.name,
		.version = match->function.version,
		.file = match->function.file,
		.ifunc = match->function.ifunc,
		/* Every C++ module has weak copies of inline functions, which call no other. */
		.is_interposable =
			match->function.exported && !(match->function.binding == STB_WEAK &&
						      symbol_is_mangled(match->function.name)),
		.scope = debug_scope_at(match->function.address, match->name.role != SYMBOL_COLD),
		.refusal = match->refusal,
	};
}

static void add_offset(struct query *query, const struct function_match *match)
{
	const struct module_function *function = &match->function;
	uint64_t offset = query->place->number;
	struct site site = site_of(match);
	size_t length;

	symbol_role(function->name, &length);
	if (function->name[length] && !match->name.by_suffix) {
		query_miss(query, search_format(query->search,
						"an offset in the clone %s needs that full name",
						function->name));
	} else if (function->ifunc && offset) {
		query_miss(query,
			   search_format(query->search,
					 "%s is an ifunc, whose code depends on the processor",
					 match->name.event));
	} else if (function->size && offset >= function->size) {
		query_miss(query, search_format(query->search, "%s is only %" PRIu64 " bytes long",
						match->name.event, function->size));
	} else {
		site.address += offset;
		site.kind = offset ? POINT_INSTRUCTION : site.kind;
		site.scope = offset ? debug_scope_at(site.address, false) : site.scope;
		query_add_site(query, site);
	}
}

static void add_exits(struct query *query, const struct function_match *match)
{
	struct site site = site_of(match);
	function_exits_t exits = { 0 };

	if (!site.refusal && !query->search->module->is_go &&
	    !(site.ifunc && query->search->is_offline))
		site.refusal = find_function_exits(query->search->module, site.address, &exits);
	site.kind = POINT_EXIT;
	site.group = site.address;
	site.address = 0;
	if (!exits.count && !query_add_site(query, site)->refusal)
		query_note(query, site.name, "it never returns");
	vector_each(exit, &exits) {
		site.address = exit->address;
		site.exit = *exit;
		site.scope = debug_scope_at(exit->address, false);
		query_add_site(query, site);
	}
	vector_free(&exits);
}

static void add_function(struct query *query, const struct function_match *match)
{
	if (query->place->kind == PLACE_OFFSET)
		add_offset(query, match);
	else if (query->place->kind == PLACE_RETURN)
		add_exits(query, match);
	else
		query_add_site(query, site_of(match));
}

static void add_matches(struct query *query, const function_matches_t *matches)
{
	struct dictionary versioned = query_index_versions(matches);

	vector_each(match, matches) {
		const char *name = match->function.name;

		add_function(query, match);
		if (match->function.version && !match->refusal && !query->search->is_offline &&
		    query->place->kind != PLACE_OFFSET &&
		    dictionary_find(&versioned, name, strlen(name)))
			query_settle_version(query, matches, match);
	}
	dictionary_free(&versioned);
}

/* DWARF knows where any function is defined; the symbol table, only the file of a static one. */
static void keep_those_of_source(struct query *query, function_matches_t *matches,
				 const debug_site_list *sites)
{
	struct dictionary entries = { 0 };
	size_t kept = 0;
	bool added;

	vector_each(site, sites)
		if (site->kind == DEBUG_SITE_ENTRY)
			dictionary_add(&entries, &site->address, sizeof(site->address), &added);
	vector_each(match, matches) {
		const struct module_function *function = &match->function;

		if (dictionary_find(&entries, &function->address, sizeof(function->address)) ||
		    (function->file && path_ends_with(function->file, query->place->source)))
			matches->items[kept++] = *match;
	}
	if (matches->count && !kept)
		query_miss(query,
			   search_format(
				   query->search, "%s has %s, but no version of that name%s",
				   module_file_name(query->search->module),
				   matches->items[0].name.event,
				   query->debug_info
					   ? ", and another file defines it"
					   : ", and no debug information to tell its source file"));
	matches->count = kept;
	dictionary_free(&entries);
}

/* A fragment is no second call. Moves those that were split off the end of a function aside. */
static void set_fragments_aside(function_matches_t *matches, function_matches_t *parts)
{
	size_t kept = 0;

	vector_each(match, matches)
		if (match->name.role == SYMBOL_FUNCTION || match->name.by_suffix)
			matches->items[kept++] = *match;
		else if (match->name.role == SYMBOL_PART && !match->excluded)
			vector_push(parts, *match);
	matches->count = kept;
}

/* How many functions, clones apart, each event stands for. */
static struct dictionary count_namesakes(const function_matches_t *matches)
{
	struct dictionary events = { 0 };
	bool added;

	vector_each(match, matches) {
		const struct module_function *function = &match->function;

		dictionary_add(&events, match->name.event, strlen(match->name.event), &added)
			->number +=
			strcmp(function->name, match->name.event) == 0 && !function->version;
	}
	return events;
}

static void note_namesakes(struct query *query, const struct dictionary *events)
{
	vector_each(event, &events->entries)
		if (event->number > 1)
			query_note(
				query, arena_string(&query->search->strings, event->key),
				search_format(
					query->search,
					"%" PRIu64
					" functions have this name and are added up; FUNC@FILE picks one",
					event->number));
}

/* A compiler splits a function so as to inline its first part, which only DWARF can show. */
static void report_parts(struct query *query, const function_matches_t *parts,
			 const debug_site_list *sites, const struct dictionary *events)
{
	struct dictionary covered = { 0 };
	bool added;

	vector_each(site, sites)
		dictionary_add(&covered, site->event, strlen(site->event), &added);
	vector_each(part, parts) {
		struct site site = site_of(part);

		dictionary_add(&covered, site.name, strlen(site.name), &added);
		site.refusal =
			"its start exists only inlined, which takes debug information (-g) to find";
		if (added && !dictionary_find(events, site.name, strlen(site.name)))
			query_add_site(query, site);
		else if (added)
			query_note(
				query, site.name,
				"it is partly inlined, and without debug information (-g) those calls are missed");
	}
	dictionary_free(&covered);
}

/*
 * The C library's headers wrap its functions in inline ones of the same names, as for
 * _FORTIFY_SOURCE. The call that such a wrapper makes is counted in the library. A cross compiler
 * has the headers in /usr/TARGET/include, or in a sysroot.
 */
static bool is_libc_wrapper(const struct debug_site *copy)
{
	return copy->file && fnmatch("*/usr/*include/*bits/*", copy->file, 0) == 0 &&
	       !strstr(copy->file, "/c++/");
}

static void add_inlined_copies(struct query *query, const debug_site_list *sites)
{
	bool needs_return = query->place->kind == PLACE_RETURN;

	vector_each(copy, sites)
		if (copy->kind == DEBUG_SITE_INLINED && !is_libc_wrapper(copy))
			query_add_debug_site(query, copy,
					     needs_return ? "an inlined copy has no return" : NULL);
}

/* Such a name has no inlined copies to find, so `-e malloc` need not read a program's DWARF. */
static bool names_libc_import(const struct query *query)
{
	const struct pattern *name = &query->place->name;

	vector_each(import, &query->search->module->imports)
		if (!name->is_glob && import->library && strcmp(import->library, LIBC_NAME) == 0 &&
		    strcmp(import->name, name->text) == 0)
			return true;
	return false;
}

static int find_debug_sites(struct query *query, bool has_symbol, debug_site_list *sites)
{
	bool by_source = query->place->source && !query->by_version;

	if (by_source && has_symbol)
		query_open_debug_info(query, true);
	if (!query->debug_info || query->by_version ||
	    (query->place->kind == PLACE_OFFSET && !by_source) ||
	    (!has_symbol && names_libc_import(query)))
		return 0;
	return query_debug_sites(query, sites);
}

static void add_functions(struct query *query, function_matches_t *matches,
			  const debug_site_list *sites)
{
	function_matches_t parts = { 0 };

	set_fragments_aside(matches, &parts);
	query_merge_aliases(query, matches);
	add_matches(query, matches);

	struct dictionary events = count_namesakes(matches);

	note_namesakes(query, &events);
	if (parts.count && query->place->kind != PLACE_OFFSET)
		report_parts(query, &parts, sites, &events);
	if (matches->count && query->search->debug_info_fault)
		query_note(query, matches->items[0].name.event,
			   search_format(query->search, "inlined copies are not counted: %s",
					 query->search->debug_info_fault));
	dictionary_free(&events);
	vector_free(&parts);
}

int query_functions(struct query *query)
{
	function_matches_t matches = { 0 };
	debug_site_list sites = { 0 };
	int err = query_read_symbols(query);

	if (!err) {
		query_match_symbols(query, &matches);
		err = find_debug_sites(query, matches.count, &sites);
	}
	if (!err) {
		if (query->place->source && !query->by_version)
			keep_those_of_source(query, &matches, &sites);
		add_functions(query, &matches, &sites);
		if (query->place->kind != PLACE_OFFSET)
			add_inlined_copies(query, &sites);
	}
	vector_free(&sites);
	vector_free(&matches);
	return err;
}
