#include "probe/dwarf/definition.h"

#include <gelf.h>
#include <string.h>

#include "probe/elf/names.h"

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

static bool is_unlisted(const GElf_Sym *symbol, const char *name)
{
	if (GELF_ST_TYPE(symbol->st_info) != STT_FUNC || !name || strstr(name, ".localalias"))
		return false;
	return strchr(name, '.') ||
	       (GELF_ST_BIND(symbol->st_info) == STB_LOCAL && symbol_is_mangled(name));
}

static void read_symbols(struct debug_info *info, Elf_Scn *section, const GElf_Shdr *header)
{
	Elf_Data *data = elf_getdata(section, NULL);
	GElf_Sym symbol;

	for (int i = 0; gelf_getsym(data, i, &symbol); i++) {
		char *name = elf_strptr(info->elf, header->sh_link, symbol.st_name);

		if (is_unlisted(&symbol, name))
			dictionary_add(&info->symbols, &symbol.st_value, sizeof(uint64_t), NULL)
				->pointer = name;
	}
}

const char *unlisted_symbol_at(struct debug_info *info, uint64_t address)
{
	const struct dictionary_entry *entry;
	Elf_Scn *section = NULL;
	GElf_Shdr header;

	while (!info->symbols_read && (section = elf_nextscn(info->elf, section)))
		if (gelf_getshdr(section, &header) && header.sh_type == SHT_SYMTAB)
			read_symbols(info, section, &header);
	info->symbols_read = true;
	entry = dictionary_find(&info->symbols, &address, sizeof(address));
	return entry ? entry->pointer : NULL;
}

/* Functions with the same code may share an address, so the symbol must hold the right name. */
static const char *own_symbol(struct debug_info *info, const struct definition *function)
{
	const char *symbol = function->entry ? unlisted_symbol_at(info, function->entry) : NULL;
	const char *name = function->name + (function->name[0] == '~');
	size_t length;

	if (!symbol || (strncmp(name, "operator", strlen("operator")) != 0 &&
			!memmem(symbol, strlen(symbol), name, strcspn(name, "<"))))
		return NULL;
	symbol_role(symbol, &length);
	return debug_keep(info, xstrndup(symbol, length));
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
	const char *symbol;
	struct unit *unit;

	follow_all(info, &declaration, DW_AT_specification);
	unit = unit_of(info, declaration.cu);
	if (!unit || !unit_is_cplusplus(unit) || !*function->name ||
	    die_flag(&declaration, DW_AT_external))
		return function->name;
	symbol = own_symbol(info, function);
	if (symbol)
		return symbol;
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
