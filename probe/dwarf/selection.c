#include "probe/dwarf/selection.h"

#include <errno.h>
#include <string.h>

#include "probe/dwarf/mentions.h"
#include "probe/dwarf/source.h"
#include "probe/elf/names.h"

/* Reading every unit costs about as much as searching the raw bytes of all so many times. */
#define SEARCHES_WORTH_AN_INDEX 32

static void add_host(struct selection *selection, struct instance *host)
{
	bool is_new;

	dictionary_add(&selection->host_entries, &host->entry, sizeof(host->entry), &is_new);
	if (is_new)
		vector_push(&selection->hosts, host);
}

static void add_source(struct selection *selection, struct source *source)
{
	dictionary_add(&selection->sources, &source, sizeof(source), NULL)->pointer = source;
}

bool selection_has_source(const struct selection *selection, const struct source *source)
{
	return dictionary_find(&selection->sources, &source, sizeof(source));
}

const char *selection_event(const struct selection *selection, const struct definition *function)
{
	const struct dictionary_entry *entry =
		dictionary_find(&selection->events, &function, sizeof(function));

	return entry ? entry->pointer : NULL;
}

/* A C function that asm() renames is known by both names. */
static const char *match_name(struct selection *selection, const struct name_matcher *matcher,
			      struct definition *function)
{
	const char *symbol = definition_symbol(selection->info, function);
	struct name_match match;

	if (!*symbol)
		return NULL;
	if (name_matcher_try(matcher, symbol, &selection->strings, &match) ||
	    (symbol != function->name && !symbol_is_mangled(symbol) &&
	     name_matcher_try(matcher, function->name, &selection->strings, &match)))
		return match.event;
	return NULL;
}

static bool select_function(struct selection *selection, const struct name_matcher *matcher,
			    struct definition *function)
{
	bool is_new;
	struct dictionary_entry *entry =
		dictionary_add(&selection->events, &function, sizeof(function), &is_new);
	const char *event = is_new ? match_name(selection, matcher, function) : NULL;
	struct source *source = event ? definition_source(selection->info, function) : NULL;

	if (!event ||
	    (selection->file && !(source && path_ends_with(source->path, selection->file))))
		return entry->pointer;
	entry->pointer = (void *)event;
	vector_push(&selection->functions, function);
	if (source)
		add_source(selection, source);
	return true;
}

static void select_in_units(struct selection *selection, const struct name_matcher *matcher)
{
	struct debug_info *info = selection->info;
	struct needle needle;

	needle_for_name(&needle, info, matcher->pattern->text, matcher->pattern->is_glob);
	vector_each(unit, &info->units) {
		if (!unit_may_define(unit, &needle))
			continue;
		unit_read_instances(info, unit);
		vector_each(host, &unit->hosts)
			vector_each(member, &(*host)->members)
				if (select_function(selection, matcher, (*member)->function))
					add_host(selection, *host);
	}
	needle_free(&needle);
}

static void index_definitions(struct debug_info *info)
{
	vector_each(unit, &info->units)
		if (unit->has_code)
			unit_read_instances(info, unit);
	function_index_reset(&info->by_name, info->definitions.entries.count);
	for (uint32_t i = (uint32_t)info->definitions.entries.count; i--;) {
		struct definition *function = info->definitions.entries.items[i].pointer;
		const char *symbol = definition_symbol(info, function);

		function_index_add_name(&info->by_name, symbol, i);
		if (symbol != function->name && !symbol_is_mangled(symbol))
			function_index_add_name(&info->by_name, function->name, i);
	}
}

/* Gives false, and selects nothing, if the index is of no use. */
static bool select_by_index(struct selection *selection, const struct name_matcher *matcher)
{
	struct debug_info *info = selection->info;
	struct function_walk walk;

	if (++info->name_searches <= SEARCHES_WORTH_AN_INDEX)
		return false;
	if (!info->by_name.lists)
		index_definitions(info);
	walk = function_index_named(&info->by_name, matcher);
	for (size_t i; walk.index && function_walk_next(&walk, &i);) {
		struct definition *function = info->definitions.entries.items[i].pointer;

		if (select_function(selection, matcher, function))
			for (struct instance *copy = function->instances; copy;
			     copy = copy->next_copy)
				add_host(selection, copy->host);
	}
	return walk.index;
}

static void select_functions(struct selection *selection, const struct pattern *pattern)
{
	struct name_matcher matcher;

	name_matcher_init(&matcher, pattern);
	if (!select_by_index(selection, &matcher))
		select_in_units(selection, &matcher);
	name_matcher_free(&matcher);
}

static struct instance *host_of_symbol(struct debug_info *info, const struct pattern *name)
{
	struct instance *host = NULL;
	struct name_matcher matcher;
	struct function_walk walk;

	name_matcher_init(&matcher, name);
	walk = module_functions_named(info->module, &matcher);
	for (size_t i; !host && function_walk_next(&walk, &i);) {
		const struct module_function *symbol = &info->module->functions.items[i];

		if (!symbol->ifunc && strcmp(symbol->name, name->text) == 0)
			host = host_at(info, symbol->address);
	}
	name_matcher_free(&matcher);
	return host;
}

/* A library may export a function under another name than its source gives it. */
static void select_alias(struct selection *selection, const struct pattern *name)
{
	struct instance *host = host_of_symbol(selection->info, name);
	struct pattern alias = { 0 };

	if (!host)
		return;
	alias.text = alias.prefix = (char *)definition_symbol(selection->info, host->function);
	dictionary_free(&selection->events);
	select_functions(selection, &alias);
}

static bool select_rows(struct selection *selection, struct unit *unit)
{
	const struct source *last = NULL;
	bool found = false;

	unit_read_rows(selection->info, unit);
	vector_each(row, &unit->rows) {
		if (row->source && row->source != last &&
		    path_ends_with(row->source->path, selection->file)) {
			add_source(selection, row->source);
			found = true;
		}
		last = row->source;
	}
	return found;
}

static void select_file(struct selection *selection)
{
	struct debug_info *info = selection->info;
	struct needle needle;

	needle_for_file(&needle, info, path_base(selection->file));
	vector_each(unit, &info->units) {
		if (!unit_may_use_file(unit, &needle) || !select_rows(selection, unit))
			continue;
		unit_read_instances(info, unit);
		vector_each(host, &unit->hosts)
			add_host(selection, *host);
	}
	needle_free(&needle);
}

/* A relative path may be both one file's whole name and the end of another's. */
static int settle_file(struct selection *selection, struct error *error)
{
	unsigned listed = 0;

	if (!selection->file || selection->sources.entries.count == 1)
		return 0;
	error_set(error, -EINVAL, "%s is the name of several files", selection->place->file);
	vector_each(entry, &selection->sources.entries) {
		struct source *source = entry->pointer;

		error_list_item(error, &listed, "; give more of its path:", source->path);
		if (strcmp(source->path, selection->file) == 0) {
			vector_each(function, &selection->functions)
				if ((*function)->source != source)
					dictionary_find(&selection->events, function,
							sizeof(*function))
						->pointer = NULL;
			dictionary_free(&selection->sources);
			add_source(selection, source);
			return 0;
		}
	}
	return -EINVAL;
}

/* What the user calls `../lib/a.c` is some file that ends in `lib/a.c`. */
static char *normalize_tail(const char *file)
{
	char *path = path_normalize(file), *tail = path;

	while (strncmp(tail, "../", strlen("../")) == 0)
		tail += strlen("../");
	return memmove(path, tail, strlen(tail) + 1);
}

int selection_make(struct selection *selection, struct debug_info *info,
		   const struct debug_place *place, bool for_lines, struct error *error)
{
	const struct pattern *function = place->function;
	int result = units_load(info, error);

	*selection = (struct selection){ .info = info, .place = place };
	if (result)
		return result;
	selection->file = place->file ? normalize_tail(place->file) : NULL;
	if (function)
		select_functions(selection, function);
	else if (selection->file)
		select_file(selection);
	if (function && !function->is_glob && for_lines && !selection->functions.count)
		select_alias(selection, function);
	if (function ? selection->functions.count : selection->sources.entries.count)
		return settle_file(selection, error);
	return error_set(error, -ENOENT, "%s has no code from %s%s%s", info->module->path,
			 function ? function->text : "", function && place->file ? " in " : "",
			 place->file ?: "");
}

void selection_free(struct selection *selection)
{
	free(selection->file);
	vector_free(&selection->hosts);
	vector_free(&selection->functions);
	dictionary_free(&selection->host_entries);
	dictionary_free(&selection->events);
	dictionary_free(&selection->sources);
	arena_free(&selection->strings);
}
