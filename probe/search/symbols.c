/* From a place's name to functions: versions, ifuncs and aliases. */
#include <string.h>

#include "probe/elf/vdso.h"
#include "probe/search/query.h"
#include "probe/search/scope.h"

#define MAX_ALIASES_NAMED 4

int query_read_symbols(struct query *query)
{
	struct module *module = query->search->module;
	int err = module_read_symbols(module, query->error);

	if (err || query->rule->imports.entries.count)
		return err;
	query_open_debug_info(query, false);
	if (query->debug_info && debug_info_is_separate(query->debug_info))
		return module_add_debug_symbols(module, debug_info_elf(query->debug_info),
						query->error);
	return 0;
}

static bool is_imported(const struct rule *rule, const struct module_function *function)
{
	return function->exported &&
	       dictionary_find(&rule->imports, function->name, strlen(function->name));
}

bool query_match_symbol(struct query *query, const struct module_function *function,
			struct name_match *match)
{
	const struct module *module = query->search->module;

	if (query->rule->imports.entries.count && !is_imported(query->rule, function))
		return false;
	/* Another query may have added the symbols of a debug file that this one may not read. */
	return name_matcher_try(&query->name, function->name, &query->search->strings, match) &&
	       (function->exported || query->debug_info || module_section(module, ".symtab")) &&
	       (!module_is_vdso(module) || vdso_stands_in_for(function->name));
}

static bool has_version(const struct place *place, const struct module_function *function)
{
	return place->source && function->version &&
	       strcmp(function->version, place->source) == 0 &&
	       !(place->default_version && function->hidden_version);
}

void query_match_symbols(struct query *query, function_matches_t *matches)
{
	struct module *module = query->search->module;
	struct function_walk walk = module_functions_named(module, &query->name);
	const struct place *place = query->place;
	struct name_match name;
	size_t kept = 0;

	query->by_version = place->default_version;
	for (size_t i; function_walk_next(&walk, &i);) {
		const struct module_function *function = &module->functions.items[i];

		if (!query_match_symbol(query, function, &name))
			continue;
		vector_push(matches, (struct function_match){
					     .function = *function,
					     .name = name,
					     .excluded = query_excludes(query, function->name),
				     });
		query->by_version |= has_version(place, function);
	}
	vector_each(match, matches)
		if (!query->by_version || has_version(place, &match->function))
			matches->items[kept++] = *match;
	matches->count = kept;
}

static int compare_resolvers(const void *key, const void *item)
{
	return COMPARE(*(const uint64_t *)key, ((const struct plan_ifunc *)item)->resolver);
}

static const char is_outside[] =
	"it is an ifunc whose implementation is outside its module, as in the kernel's vDSO";

/* Moves an ifunc to its implementation. Gives NULL, or why that cannot be done. */
static const char *resolve_ifunc(const struct search *search, struct module_function *function)
{
	if (!function->ifunc || search->is_offline)
		return NULL;

	const struct plan_ifunc *ifunc =
		search->ifunc_count
			? bsearch(&function->address, search->ifuncs, search->ifunc_count,
				  sizeof(*ifunc), compare_resolvers)
			: NULL;

	if (!ifunc || ifunc->answer == IFUNC_UNKNOWN)
		return "it is an ifunc, and its resolver could not be asked for the implementation";
	if (ifunc->answer == IFUNC_OUTSIDE)
		return is_outside;
	function->address = ifunc->implementation;
	function->size = 0;
	return NULL;
}

static bool is_counted_in_vdso(const struct query *query, const struct function_match *match)
{
	return match->refusal == is_outside && query->search->module->is_libc &&
	       vdso_stands_in_for(match->function.name) && !query->place->source &&
	       (query->rule->imports.entries.count || place_covers_vdso(query->place));
}

size_t function_privacy(const struct module_function *function)
{
	size_t underscores = symbol_is_mangled(function->name) ? 0 : strspn(function->name, "_");
	size_t rank = function->binding == STB_LOCAL;

	rank = 2 * rank + !function->exported;
	rank = 2 * rank + function->hidden_version;
	return 4 * rank + (underscores < 3 ? underscores : 3);
}

static int compare_matches(const void *left, const void *right)
{
	const struct function_match *a = left, *b = right;

	return COMPARE(a->function.address, b->function.address)
		       ?: COMPARE(!!a->refusal, !!b->refusal)
		       ?: COMPARE(function_privacy(&a->function), function_privacy(&b->function))
		       ?: COMPARE(a->excluded, b->excluded)
		       ?: COMPARE(strlen(a->name.event), strlen(b->name.event))
		       ?: strcmp(a->name.event, b->name.event);
}

static int compare_match_address(const void *key, const void *item)
{
	return COMPARE(*(const uint64_t *)key,
		       ((const struct function_match *)item)->function.address);
}

const struct function_match *function_match_at(const function_matches_t *matches, uint64_t address)
{
	return bsearch(&address, matches->items, matches->count, sizeof(*matches->items),
		       compare_match_address);
}

/* Nobody needs telling that `open` is also `__open` and `open64`. */
static bool is_worth_naming(const struct rule *rule, const struct module_function *alias,
			    const struct module_function *chosen)
{
	size_t length = strlen(chosen->name);

	if (strncmp(alias->name, chosen->name, length) == 0 &&
	    (!alias->name[length] || (chosen->version && strcmp(alias->name + length, "64") == 0)))
		return false;
	if (rule->imports.entries.count && !alias->ifunc &&
	    !dictionary_find(&rule->imports, alias->name, strlen(alias->name)))
		return false;
	symbol_role(alias->name, &length);
	return !alias->name[length] &&
	       (function_privacy(alias) <= function_privacy(chosen) ||
		(!chosen->exported && (alias->name[0] != '_' || symbol_is_mangled(alias->name))));
}

struct alias_list {
	const char *names[MAX_ALIASES_NAMED];
	size_t count;
	bool more;
};

static void add_alias(struct search *search, struct alias_list *list,
		      const struct function_match *chosen, const char *symbol)
{
	if (list->more)
		return;

	char *name = symbol_source_name(symbol, false);
	char *own = symbol_source_name(chosen->function.name, false);
	bool known = strcmp(name, own) == 0;

	for (size_t i = 0; i < list->count; i++)
		known |= strcmp(list->names[i], name) == 0;
	if (!known && list->count == MAX_ALIASES_NAMED)
		list->more = true;
	else if (!known)
		list->names[list->count++] = arena_string(&search->strings, name);
	free(own);
	free(name);
}

static void note_alias_list(struct query *query, const char *event, const struct alias_list *list)
{
	const char *names = list->names[0];

	for (size_t i = 1; i < list->count; i++)
		names = search_format(query->search, "%s%s%s", names,
				      i + 1 < list->count || list->more ? ", " : " and ",
				      list->names[i]);
	query_note(query, event,
		   search_format(query->search,
				 "shares its code with %s%s, so the count includes those calls",
				 names, list->more ? " and others" : ""));
}

static struct function_walk functions_at(struct search *search, uint64_t address)
{
	struct function_index *index = &search->by_address;
	size_t count = search->module->functions.count;

	if (!index->lists || index->function_count != count) {
		function_index_reset(index, count);
		while (count--) {
			struct module_function function = search->module->functions.items[count];

			if (!resolve_ifunc(search, &function))
				function_index_add(index, function.address, (uint32_t)count);
		}
	}
	return function_index_at(index, address);
}

static void note_aliases(struct query *query, const struct function_match *chosen)
{
	struct function_walk walk = functions_at(query->search, chosen->function.address);
	struct alias_list list = { 0 };

	for (size_t i; function_walk_next(&walk, &i);) {
		struct module_function alias = query->search->module->functions.items[i];

		resolve_ifunc(query->search, &alias);
		if (alias.address == chosen->function.address &&
		    is_worth_naming(query->rule, &alias, &chosen->function))
			add_alias(query->search, &list, chosen, alias.name);
	}
	if (list.count)
		note_alias_list(query, chosen->name.event, &list);
}

/*
 * A constructor or destructor may have one body for whole objects and another for base classes,
 * and the first may call the second. Then they get two names, so that neither counts twice.
 */
static void mark_base_variants(struct search *search, function_matches_t *matches)
{
	struct dictionary symbols = { 0 };
	bool added;

	vector_each(match, matches)
		if (symbol_is_mangled(match->function.name))
			dictionary_add(&symbols, match->function.name, strlen(match->function.name),
				       &added);
	vector_each(match, matches) {
		char *complete = symbol_of_complete_variant(match->function.name);

		if (complete && dictionary_find(&symbols, complete, strlen(complete)))
			match->name.event = search_format(search, "%s [base]", match->name.event);
		free(complete);
	}
	dictionary_free(&symbols);
}

void query_merge_aliases(struct query *query, function_matches_t *matches)
{
	struct function_match best = { 0 };
	size_t kept = 0;

	vector_each(match, matches)
		match->refusal = resolve_ifunc(query->search, &match->function);
	vector_sort(matches, compare_matches);
	/* To exclude a function's most public name is to exclude the function. */
	vector_each(match, matches) {
		if (match != matches->items && match->function.address == best.function.address &&
		    !match->refusal == !best.refusal)
			continue;
		best = *match;
		if (!best.excluded && !is_counted_in_vdso(query, &best))
			matches->items[kept++] = best;
	}
	matches->count = kept;
	mark_base_variants(query->search, matches);
	vector_each(match, matches)
		if (!match->refusal)
			note_aliases(query, match);
}
