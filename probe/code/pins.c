#include "probe/code/pins.h"

#include <limits.h>
#include <string.h>

#define MOST_UNCOUNTED_CASES 256

int compare_addresses(const void *a, const void *b)
{
	return COMPARE(*(const uint64_t *)a, *(const uint64_t *)b);
}

static void pin(struct instruction *instruction, enum pin reason)
{
	if (instruction && (!instruction->pin || reason == PIN_TABLE))
		instruction->pin = reason & 7;
}

static bool is_label(const struct region *region, uint64_t address)
{
	return address > region->start && address < region->declared_end;
}

static void pin_landing_pads(struct code_map *map, struct region *region)
{
	addresses_t pads = { 0 };

	if (!unwind_landing_pads(&map->unwind, &region->unwind, &pads))
		vector_each(instruction, &region->instructions)
			pin(instruction, PIN_LANDING_PAD);
	vector_each(pad, &pads)
		pin(region_instruction_over(region, *pad), PIN_LANDING_PAD);
	vector_free(&pads);
}

bool read_relative_entry(const struct module *module, uint64_t table, uint64_t slot,
			 uint64_t *target)
{
	int32_t entry;
	const void *bytes = module_bytes(module, slot, sizeof(entry));

	if (!bytes)
		return false;
	memcpy(&entry, bytes, sizeof(entry));
	*target = table + (uint64_t)entry;
	return true;
}

/* Takes an address for a case of a switch, unless it cannot be one. */
static bool pin_case(struct code_map *map, struct region *region, uint64_t target)
{
	struct instruction *instruction = region_instruction_at(region, target);
	struct unwind_entry cold;

	if (target == region->start) {
		region->table_leads_to_start = true;
	} else if (instruction) {
		pin(instruction, PIN_TABLE);
	} else if (target != region->declared_end) { /* where cases that cannot happen go */
		if (!unwind_entry_successor(&map->unwind, &region->unwind, &cold) ||
		    target < cold.start || target > cold.end || cold.start > region->start)
			return false;
		region->table_leads_to_successor = true;
	}
	return true;
}

/* Nothing says how long a table is, so this may take some entries of the next one too. */
static bool pin_relative_tables(struct code_map *map, struct region *region, addresses_t *tables)
{
	bool found = false;

	vector_sort(tables, compare_addresses);
	for (size_t i = 0; i < tables->count; i++) {
		uint64_t table = tables->items[i], target;
		uint64_t end = i + 1 < tables->count ? tables->items[i + 1] : UINT64_MAX;

		for (uint64_t slot = table;
		     slot < end && read_relative_entry(map->module, table, slot, &target) &&
		     target != table && pin_case(map, region, target);
		     slot += sizeof(int32_t))
			found = true;
	}
	region->has_table |= found;
	return found;
}

bool read_pointer(const struct module *module, uint64_t slot, uint64_t *target)
{
	const void *bytes = module_bytes(module, slot, sizeof(*target));

	if (bytes)
		memcpy(target, bytes, sizeof(*target));
	return bytes;
}

/* An array of pointers is a switch if it leads into the region, and otherwise holds functions. */
static void pin_absolute_table(struct code_map *map, struct region *region,
			       struct indirect_jump *jump)
{
	uint64_t slot = jump->source.base, target;

	for (; read_pointer(map->module, slot, &target) && pin_case(map, region, target);
	     slot += sizeof(target))
		jump->uses_table |= is_label(region, target);
	jump->array_end = jump->uses_table ? slot : 0;
	region->has_table |= jump->uses_table;
	region->table_leads_to_start &= region->has_table;
	region->table_leads_to_successor &= region->has_table;
}

static bool read_offset(const struct module *module, const struct jump_source *source,
			uint64_t index, uint64_t *target)
{
	const struct offset_table *table = &source->offsets;
	const void *bytes =
		module_bytes(module, table->address + index * table->entry_size, table->entry_size);
	uint64_t entry = 0, sign = (uint64_t)table->is_signed << (CHAR_BIT * table->entry_size - 1);

	if (!bytes)
		return false;
	memcpy(&entry, bytes, table->entry_size);
	*target = source->base + ((entry ^ sign) - sign) * table->scale;
	return true;
}

/* Whether a small entry that may lie past the end of its table still looks like a case. */
static bool could_be_case(const struct region *region, uint64_t target)
{
	const struct instruction *instruction = region_instruction_at(region, target);
	const struct instruction *before =
		instruction ? region_work_before(region, instruction) : NULL;

	return !before || !instruction_goes_on(before) || instruction_calls(before);
}

static void pin_offset_table(struct code_map *map, struct region *region,
			     struct indirect_jump *jump)
{
	const struct offset_table *table = &jump->source.offsets;
	uint64_t count = table->count ?: MOST_UNCOUNTED_CASES, target;

	jump->uses_table = region->has_table = true;
	for (uint64_t i = 0;
	     table->address && i < count && read_offset(map->module, &jump->source, i, &target);
	     i++)
		if ((table->count || could_be_case(region, target)) &&
		    !pin_case(map, region, target))
			break;
}

static void add_indirect_jump(struct code_map *map, struct region *region,
			      const struct instruction *instruction)
{
	struct indirect_jump jump = {
		.address = instruction->address,
		.source = instruction_jump_source(region->instructions.items, instruction,
						  region_bytes(region, instruction->address)),
	};

	if (jump.source.origin == JUMP_POINTER_ARRAY)
		pin_absolute_table(map, region, &jump);
	else if (jump.source.origin == JUMP_OFFSET_TABLE)
		pin_offset_table(map, region, &jump);
	vector_push(&region->indirect_jumps, jump);
}

static bool has_wild_frame(const struct region *region, struct frame frame)
{
	vector_each(known, &region->wild_frames)
		if (memcmp(known, &frame, sizeof(frame)) == 0)
			return true;
	return false;
}

/* What a region has that a jump's destination could be worked out from. */
struct bases {
	bool table;
	bool label;
	bool start;
};

/*
 * A sum needs a base. If the region has a table and no address of its own to start from, the base
 * is the table. Otherwise the jump may go anywhere, as in code that indexes blocks of equal size.
 */
static bool is_wild(enum jump_origin origin, struct bases bases)
{
	switch (origin) {
	case JUMP_RELATIVE_TABLE:
		return !bases.table;
	case JUMP_COMPUTED:
		return !bases.table || bases.label || bases.start;
	case JUMP_UNKNOWN:
		return bases.label;
	default:
		return false;
	}
}

static void classify_jump(struct code_map *map, struct region *region, struct indirect_jump *jump,
			  struct bases bases)
{
	enum jump_origin origin = jump->source.origin;
	struct frame frame;

	bases.label |= origin == JUMP_COMPUTED && is_label(region, jump->source.base);
	jump->uses_table |= origin == JUMP_RELATIVE_TABLE ||
			    (origin == JUMP_COMPUTED && (bases.label || !is_wild(origin, bases)));
	if (!is_wild(origin, bases))
		return;
	frame = unwind_frame_at(&map->unwind, jump->address);
	if (!has_wild_frame(region, frame))
		vector_push(&region->wild_frames, frame);
}

static void pin_indirect_targets(struct code_map *map, struct region *region)
{
	struct bases bases = { 0 };
	addresses_t tables = { 0 };

	vector_each(instruction, &region->instructions) {
		uint64_t target = instruction_target(instruction);

		if (!instruction->field || !(instruction->traits & TRAIT_TAKES_ADDRESS))
			continue;
		bases.start |= target == region->start;
		bases.label |= is_label(region, target);
		vector_push(&tables, target);
	}
	bases.table = pin_relative_tables(map, region, &tables);
	vector_free(&tables);
	vector_each(jump, &region->indirect_jumps)
		classify_jump(map, region, jump, bases);
}

/* With split stacks, a callee may also come back to just after a return that follows the call. */
static void pin_return_addresses(struct region *region, struct instruction *call)
{
	struct instruction *end = region->instructions.items + region->instructions.count;

	if (call + 1 < end)
		pin(call + 1, PIN_RETURN_ADDRESS);
	if (call + 2 < end && call[1].flow == FLOW_RETURN && !(call[2].traits & TRAIT_FILLER))
		pin(call + 2, PIN_RETURN_ADDRESS);
}

/* An instruction that is also read as data must stay as it is. */
static void pin_operand(struct region *region, const struct instruction *instruction)
{
	struct instruction *used = region_instruction_over(region, instruction_target(instruction));

	pin(used, PIN_ADDRESS);
	if (used && !(instruction->traits & (TRAIT_TAKES_ADDRESS | TRAIT_FILLER)))
		used->traits |= TRAIT_FIXED;
}

void pin_region(struct code_map *map, struct region *region)
{
	pin(region->instructions.items, PIN_START);
	vector_each(instruction, &region->instructions) {
		if (instruction_calls(instruction))
			pin_return_addresses(region, instruction);
		if (instruction->flow == FLOW_INDIRECT_JUMP)
			add_indirect_jump(map, region, instruction);
		if (instruction->field &&
		    (instruction->flow == FLOW_NEXT || (instruction->traits & TRAIT_FIXED)))
			pin_operand(region, instruction);
	}
	if (region->unwind.lsda)
		pin_landing_pads(map, region);
	if (region->indirect_jumps.count)
		pin_indirect_targets(map, region);
}

enum pin pin_of(struct code_map *map, const struct region *region,
		const struct instruction *instruction)
{
	if (instruction->pin || !region->wild_frames.count ||
	    (instruction->address >= region->declared_end && (instruction->traits & TRAIT_FILLER)))
		return instruction->pin;
	/* A jump lands where the frame is as the jump left it, which rules out most of a prologue.
	 */
	return has_wild_frame(region, unwind_frame_at(&map->unwind, instruction->address))
		       ? PIN_UNKNOWN
		       : PIN_NONE;
}
