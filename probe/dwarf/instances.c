#include "probe/dwarf/instances.h"

#include <string.h>

#include "probe/elf/names.h"
#include "util/text.h"

struct walk {
	struct debug_info *info;
	struct unit *unit;
	bool types_hold_code;
};

static int compare_extents(const void *a, const void *b)
{
	return COMPARE(((const struct extent *)a)->start, ((const struct extent *)b)->start);
}

static int compare_hosts(const void *a, const void *b)
{
	return COMPARE((*(struct instance *const *)a)->entry,
		       (*(struct instance *const *)b)->entry);
}

/* The linker gives code that it has discarded the address 0, or one that cannot be. */
static bool is_code(const struct module *module, struct extent extent)
{
	const Elf64_Phdr *segment = module_segment_at(module, extent.start);

	return extent.start > 1 && extent.start <= extent.end && segment &&
	       (segment->p_flags & PF_X) &&
	       module_bytes(module, extent.start, extent.end - extent.start);
}

/* The first range is where a host starts, even if its cold part has lower addresses. */
static bool read_extents(const struct walk *walk, struct instance *instance)
{
	struct extent extent;
	ptrdiff_t next = 0;
	Dwarf_Addr base;

	while ((next = dwarf_ranges(&instance->die, next, &base, &extent.start, &extent.end)) > 0) {
		if (!extent.start && extent.end > walk->unit->discarded_size)
			walk->unit->discarded_size = extent.end;
		if (!is_code(walk->info->module, extent))
			continue;
		instance->entry = instance->entry ?: extent.start;
		if (extent.start < extent.end)
			vector_push(&instance->extents, extent);
	}
	if (next < 0)
		debug_damaged(walk->info, NULL);
	vector_sort(&instance->extents, compare_extents);
	return instance->extents.count || instance->parent;
}

static struct instance *add_instance(const struct walk *walk, Dwarf_Die *die,
				     struct instance *parent)
{
	struct instance found = { .die = *die, .unit = walk->unit, .parent = parent }, *instance;
	Dwarf_Addr entry;

	if (!read_extents(walk, &found))
		return NULL;
	instance = xcalloc(1, sizeof(*instance));
	*instance = found;
	instance->function = definition_of(walk->info, die);
	instance->next_copy = instance->function->instances;
	instance->function->instances = instance;
	instance->host = parent ? parent->host : instance;
	if (parent && dwarf_entrypc(die, &entry) == 0 && instance_extent(instance->host, entry))
		instance->entry = entry;
	vector_push(&instance->host->members, instance);
	if (!parent) {
		vector_push(&walk->unit->hosts, instance);
		instance->function->entry = instance->entry;
	}
	return instance;
}

static bool may_hold_code(const struct walk *walk, int tag, bool in_function)
{
	switch (tag) {
	case DW_TAG_namespace:
	case DW_TAG_module:
	case DW_TAG_lexical_block:
	case DW_TAG_try_block:
	case DW_TAG_catch_block:
		return true;
	case DW_TAG_class_type:
	case DW_TAG_structure_type:
	case DW_TAG_union_type:
	case DW_TAG_enumeration_type:
		return in_function || walk->types_hold_code;
	default:
		return false;
	}
}

static void walk_children(const struct walk *walk, Dwarf_Die *parent, struct instance *around,
			  bool in_function, unsigned depth)
{
	if (depth == DEBUG_MAX_DEPTH) {
		debug_damaged(walk->info,
			      "its entries nest more than " SPELL(DEBUG_MAX_DEPTH) " deep");
		return;
	}
	die_each_child(walk->info, child, parent) {
		int tag = dwarf_tag(&child);

		if (tag == DW_TAG_subprogram && !dwarf_hasattr(&child, DW_AT_declaration))
			walk_children(walk, &child, add_instance(walk, &child, NULL), true,
				      depth + 1);
		else if (tag == DW_TAG_inlined_subroutine && around)
			walk_children(walk, &child, add_instance(walk, &child, around), true,
				      depth + 1);
		else if (may_hold_code(walk, tag, in_function))
			walk_children(walk, &child, around, in_function, depth + 1);
		else if (tag == DW_TAG_invalid)
			debug_damaged(walk->info, "an entry is of no known kind");
	}
}

void unit_read_instances(struct debug_info *info, struct unit *unit)
{
	struct walk walk = { info, unit, .types_hold_code = !unit_is_cplusplus(unit) };

	if (unit->instances_read)
		return;
	unit->instances_read = true;
	walk_children(&walk, &unit->die, NULL, false, 0);
	vector_sort(&unit->hosts, compare_hosts);
}

void instances_free(struct unit *unit)
{
	vector_each(host, &unit->hosts) {
		__auto_type members = (*host)->members;

		vector_each(member, &members) {
			vector_free(&(*member)->extents);
			free(*member);
		}
		vector_free(&members);
	}
	vector_free(&unit->hosts);
}

struct instance *host_at(struct debug_info *info, uint64_t address)
{
	struct unit *unit = unit_at(info, address);
	struct instance key = { .entry = address }, *wanted = &key, **found;

	if (!unit)
		return NULL;
	unit_read_instances(info, unit);
	if (!unit->hosts.count)
		return NULL;
	found = bsearch(&wanted, unit->hosts.items, unit->hosts.count, sizeof(*found),
			compare_hosts);
	if (found)
		return *found;
	vector_each(host, &unit->hosts)
		if (instance_extent(*host, address))
			return *host;
	return NULL;
}

static int compare_with_extent(const void *key, const void *item)
{
	const struct extent *extent = item;
	uint64_t address = *(const uint64_t *)key;

	return address < extent->start ? -1 : address >= extent->end;
}

const struct extent *instance_extent(const struct instance *instance, uint64_t address)
{
	if (!instance->extents.count)
		return NULL;
	return bsearch(&address, instance->extents.items, instance->extents.count,
		       sizeof(struct extent), compare_with_extent);
}

const struct row *instance_call(struct debug_info *info, struct instance *copy)
{
	if (!copy->call.source)
		copy->call = (struct row){
			.source = die_source(info, &copy->die, DW_AT_call_file),
			.line = (unsigned)die_number(&copy->die, DW_AT_call_line, 0),
			.column = (unsigned)die_number(&copy->die, DW_AT_call_column, 0),
		};
	return &copy->call;
}

const char *host_variant_symbol(struct debug_info *info, const struct instance *host)
{
	const char *symbol = unlisted_symbol_at(info, host->entry);

	return symbol && strchr(symbol, '.') ? symbol : NULL;
}

bool instance_is_part(struct debug_info *info, struct instance *instance)
{
	const struct definition *function = instance->function;
	const char *symbol;
	size_t length;

	/* When gcc inlines a part, it says that the call is where the function's name is. */
	if (instance->parent)
		return instance->parent->function == function &&
		       instance_call(info, instance)->line == function->line &&
		       instance->call.column == function->column;
	symbol = host_variant_symbol(info, instance);
	return symbol && symbol_role(symbol, &length) != SYMBOL_FUNCTION;
}

/* gcc's marks take no space, so they share addresses with other rows. */
static bool has_marks(struct debug_info *info, struct unit *unit)
{
	unit_read_rows(info, unit);
	for (size_t i = 1; i < unit->rows.count; i++) {
		const struct row *row = &unit->rows.items[i], *before = row - 1;

		if (row->address == before->address && before->is_statement && row->source &&
		    !row->is_statement)
			return true;
	}
	return false;
}

static bool has_optimization_switch(const char *producer)
{
	const char *last = NULL;

	for (const char *at = producer; (at = strstr(at, " -O")); at++)
		last = at;
	return last && last[strlen(" -O")] != '0';
}

enum code_style host_style(struct debug_info *info, struct instance *host)
{
	const char *producer = die_string(&host->unit->die, DW_AT_producer) ?: "";
	bool is_optimized;

	if (strncmp(producer, "GNU ", strlen("GNU ")) != 0) {
		/* LLVM describes calls only in optimised code, and not for every language. */
		is_optimized = die_flag(&host->die, DW_AT_call_all_calls) ||
			       die_flag(&host->die, DW_AT_GNU_all_call_sites) ||
			       !strstr(producer, "clang version");
		return is_optimized ? CODE_SCRAMBLED : CODE_PLAIN;
	}
	is_optimized = has_optimization_switch(producer);
	if (!is_optimized && strstr(producer, " -"))
		return CODE_PLAIN;
	if (has_marks(info, host->unit))
		return CODE_MARKED;
	return is_optimized ? CODE_SCRAMBLED : CODE_PLAIN;
}
