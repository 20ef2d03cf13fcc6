#include "probe/dwarf/definition.h"

#include <string.h>

#define ANONYMOUS_NAMESPACE "_GLOBAL__N_1"

static void follow_all(struct debug_info *info, Dwarf_Die *die, unsigned name)
{
	Dwarf_Attribute link;

	for (unsigned steps = 0; dwarf_attr(die, name, &link); steps++) {
		Dwarf_Die next;

		if (steps == DEBUG_MAX_DEPTH || !dwarf_formref_die(&link, &next)) {
			debug_damaged(info, "a function's origin cannot be found");
			return;
		}
		*die = next;
	}
}

struct definition *definition_of(struct debug_info *info, Dwarf_Die *instance)
{
	Dwarf_Die die = *instance;
	struct dictionary_entry *entry;
	struct definition *function;

	follow_all(info, &die, DW_AT_abstract_origin);
	entry = dictionary_add(&info->definitions, &die.addr, sizeof(die.addr), NULL);
	if (entry->pointer)
		return entry->pointer;
	function = entry->pointer = debug_keep(info, xcalloc(1, sizeof(*function)));
	function->die = die;
	function->name = die_string(&die, DW_AT_name) ?: "";
	function->line = (unsigned)die_number(&die, DW_AT_decl_line, 0);
	function->column = (unsigned)die_number(&die, DW_AT_decl_column, 0);
	return function;
}

struct source *definition_source(struct debug_info *info, struct definition *function)
{
	if (!function->source)
		function->source = die_source(info, &function->die, DW_AT_decl_file);
	return function->source;
}

bool unit_is_cplusplus(struct unit *unit)
{
	switch (dwarf_srclang(&unit->die)) {
	case DW_LANG_C_plus_plus:
	case DW_LANG_C_plus_plus_03:
	case DW_LANG_C_plus_plus_11:
	case DW_LANG_C_plus_plus_14:
		return true;
	default:
		return false;
	}
}

/* Gives each function in a namespace or class the mangled names of what is around it. */
static void read_prefixes(struct debug_info *info, struct unit *unit, Dwarf_Die *parent,
			  char *prefix, unsigned depth)
{
	die_each_child(info, child, parent) {
		int tag = dwarf_tag(&child);
		const char *name;

		if (tag == DW_TAG_subprogram && depth)
			dictionary_add(&unit->prefixes, &child.addr, sizeof(child.addr), NULL)
				->pointer = prefix;
		if (depth == DEBUG_MAX_DEPTH ||
		    (tag != DW_TAG_namespace && tag != DW_TAG_class_type &&
		     tag != DW_TAG_structure_type && tag != DW_TAG_union_type))
			continue;
		name = die_string(&child, DW_AT_name) ?: ANONYMOUS_NAMESPACE;
		read_prefixes(info, unit, &child,
			      debug_keep(info, xasprintf("%s%zu%s", prefix, strlen(name), name)),
			      depth + 1);
	}
}

/* gcc gives no linkage name to a function that other files cannot call. */
static const char *make_symbol(struct debug_info *info, const struct definition *function)
{
	Dwarf_Die declaration = function->die;
	const struct dictionary_entry *prefix;
	struct unit *unit;

	follow_all(info, &declaration, DW_AT_specification);
	unit = unit_of(info, declaration.cu);
	if (!unit || !unit_is_cplusplus(unit) || !*function->name ||
	    die_flag(&declaration, DW_AT_external))
		return function->name;
	if (!unit->prefixes_read)
		read_prefixes(info, unit, &unit->die, "", 0);
	unit->prefixes_read = true;
	prefix = dictionary_find(&unit->prefixes, &declaration.addr, sizeof(declaration.addr));
	return debug_keep(info, xasprintf("_ZN%s%zu%sEv", prefix ? (char *)prefix->pointer : "",
					  strlen(function->name), function->name));
}

const char *definition_symbol(struct debug_info *info, struct definition *function)
{
	if (!function->symbol)
		function->symbol = die_string(&function->die, DW_AT_linkage_name) ?:
				   die_string(&function->die, DW_AT_MIPS_linkage_name) ?:
				   make_symbol(info, function);
	return function->symbol;
}
