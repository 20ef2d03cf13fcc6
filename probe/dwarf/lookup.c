#include "probe/dwarf/lookup.h"

#include <inttypes.h>
#include <string.h>

#include "probe/dwarf/mentions.h"

struct search {
	struct debug_info *info;
	struct lookup *lookup;
	bool follows_imports;
	struct dictionary imported;
};

static bool search_children(struct search *search, Dwarf_Die *parent, const char *name,
			    unsigned depth);

static bool search_import(struct search *search, Dwarf_Die *import, const char *name,
			  unsigned depth)
{
	Dwarf_Die unit;
	bool is_new;

	if (!search->follows_imports || !die_follow(import, DW_AT_import, &unit))
		return false;
	dictionary_add(&search->imported, &unit.addr, sizeof(unit.addr), &is_new);
	return is_new && search_children(search, &unit, name, depth);
}

/* A definition outside its namespace or class stands for the declaration inside. */
static bool is_named(Dwarf_Die *die, const char *own, const char *name)
{
	const char *last = strrchr(name, ':');

	return strcmp(own, name) == 0 ||
	       (last && dwarf_hasattr(die, DW_AT_specification) && strcmp(own, last + 1) == 0);
}

/* The pass after the one for exact names: `name` may lie in something nested. */
static bool search_inside(struct search *search, Dwarf_Die *die, const char *name, unsigned depth)
{
	int tag = dwarf_tag(die);
	const char *own;
	size_t length;

	if (tag == DW_TAG_imported_unit)
		return search_import(search, die, name, depth);
	if (tag != DW_TAG_namespace && tag != DW_TAG_enumeration_type &&
	    tag != DW_TAG_structure_type && tag != DW_TAG_class_type)
		return false;
	own = die_string(die, DW_AT_name) ?: "";
	length = strlen(own);
	if (length && strncmp(name, own, length) == 0 && strncmp(name + length, "::", 2) == 0)
		return search_children(search, die, name + length + 2, depth);
	return (tag == DW_TAG_namespace || tag == DW_TAG_enumeration_type) &&
	       search_children(search, die, name, depth);
}

static bool search_children(struct search *search, Dwarf_Die *parent, const char *name,
			    unsigned depth)
{
	struct lookup *lookup = search->lookup;

	if (depth == DEBUG_MAX_DEPTH)
		return false;
	die_each_child(search->info, child, parent) {
		const char *own = die_string(&child, DW_AT_name);

		if (own && is_named(&child, own, name) && lookup->accepts(&child, lookup->wanted)) {
			lookup->found = child;
			lookup->parent = *parent;
			return true;
		}
	}
	die_each_child(search->info, child, parent)
		if (search_inside(search, &child, name, depth + 1))
			return true;
	return false;
}

static bool search_scope(struct debug_info *info, Dwarf_Die *scope, struct lookup *lookup)
{
	struct search search = { info, lookup, .follows_imports = true };
	bool found = search_children(&search, scope, lookup->name, 0);

	dictionary_free(&search.imported);
	return found;
}

static bool search_module(struct debug_info *info, struct lookup *lookup)
{
	struct search search = { info, lookup, .follows_imports = false };
	struct needle needle;
	bool found = false;

	needle_for_name(&needle, info, lookup->name, false);
	vector_each(unit, &info->units) {
		found = unit_may_name(unit, &needle) &&
			search_children(&search, &unit->die, lookup->name, 0);
		if (found)
			break;
	}
	needle_free(&needle);
	return found;
}

/* Each site of a rule asks for the same names. A NULL scope is the whole module. */
static bool search_once(struct debug_info *info, Dwarf_Die *scope, struct lookup *lookup)
{
	char *key = xasprintf("%p %" PRIxPTR " %d %s", scope ? scope->addr : NULL,
			      (uintptr_t)lookup->accepts, lookup->wanted, lookup->name);
	bool is_new;
	struct dictionary_entry *entry = dictionary_add(&info->lookups, key, strlen(key), &is_new);
	Dwarf_Die *answer = entry->pointer;

	free(key);
	if (is_new && (scope ? search_scope(info, scope, lookup) : search_module(info, lookup))) {
		answer = entry->pointer = debug_keep(info, xcalloc(2, sizeof(*answer)));
		answer[0] = lookup->found;
		answer[1] = lookup->parent;
	} else if (answer) {
		lookup->found = answer[0];
		lookup->parent = answer[1];
	}
	return answer;
}

bool lookup_in(struct debug_info *info, Dwarf_Die *scope, struct lookup *lookup)
{
	return search_once(info, scope, lookup);
}

bool lookup_in_module(struct debug_info *info, struct lookup *lookup)
{
	return search_once(info, NULL, lookup);
}
