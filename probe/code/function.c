#include "probe/code/function.h"

#include <string.h>

/* No epilogue is longer, with the arguments of a tail call loaded after it. */
#define EPILOGUE_LENGTH 24

/* As GCC, Clang and BOLT name them. */
static bool is_part_name(const char *name)
{
	return strstr(name, ".cold") || strstr(name, ".__part.") || strstr(name, ".warm");
}

bool region_is_cold_part(struct code_map *map, const struct region *region)
{
	const char *name = code_name_at(map, region->start);

	return name ? is_part_name(name) : !unwind_frame_is_empty(&map->unwind, region->start);
}

uint64_t plt_slot_at(struct code_map *map, uint64_t address)
{
	const struct code_span *span = code_span_at(map, address);
	uint64_t slot = span ? instructions_plt_slot(span->bytes + (address - span->start),
						     span->end - address, address)
			     : 0;

	return slot && !code_name_at(map, address) ? slot : 0;
}

bool runs_without_frame(struct code_map *map, const struct instruction *instruction)
{
	return (instruction->traits & TRAIT_FRAMELESS) ||
	       unwind_frame_is_empty(&map->unwind, instruction->address);
}

bool follows_epilogue(const struct region *region, const struct instruction *jump)
{
	for (const struct instruction *at = jump;
	     at > region->instructions.items && jump - at < EPILOGUE_LENGTH;) {
		struct effects effects;

		if ((--at)->flow != FLOW_NEXT)
			break;
		effects = region_effects(region, at);
		if (effects.moves_stack)
			return effects.releases_stack;
	}
	return false;
}

bool function_holds(const struct function *function, uint64_t address)
{
	vector_each(part, &function->parts)
		if (region_holds(*part, address))
			return true;
	return false;
}

static void add_part(struct function *function, struct region *part)
{
	vector_push(&function->parts, part);
	if (part->owner)
		function->shares_code = part->owner->shares_code = true;
	part->owner = function;
}

static bool jumps_into(const struct region *from, const struct region *to)
{
	vector_each(jump, &from->instructions) {
		uint64_t target = instruction_target(jump);

		if (instruction_jumps(jump) && target > to->start && target < to->declared_end)
			return true;
	}
	return false;
}

/* GCC writes a cold part's unwind entry right after the function's, and links it lower down. */
static struct region *likely_cold_part(struct code_map *map, const struct region *main)
{
	struct unwind_entry next;

	if (!unwind_entry_successor(&map->unwind, &main->unwind, &next) || next.start > main->start)
		return NULL;
	return code_region_at(map, next.start);
}

/*
 * A compiler sends what cannot happen to a label after the last instruction of a function, or of
 * its cold part. Unrelated code may start there.
 */
static bool is_end_label(const struct code_map *map, const struct region *region, uint64_t target)
{
	struct unwind_entry cold;

	return target == region->declared_end ||
	       (unwind_entry_successor(&map->unwind, &region->unwind, &cold) &&
		cold.start < region->start && target == cold.end);
}

bool jump_is_never_taken(struct code_map *map, const struct region *region,
			 const struct instruction *jump)
{
	uint64_t target = instruction_target(jump);

	return is_end_label(map, region, target) && !follows_epilogue(region, jump) &&
	       !(runs_without_frame(map, jump) && unwind_frame_is_empty(&map->unwind, target));
}

/*
 * A nameless region that is entered at its start with no frame, and never comes back, may as well
 * be a function: the jump is then a tail call, and counts come out the same.
 */
static void follow_jump(struct code_map *map, struct function *function, uint64_t target)
{
	struct region *main = function->parts.items[0], *other;
	const char *name = code_name_at(map, target);

	if (function_holds(function, target) || (name && !is_part_name(name)) ||
	    plt_slot_at(map, target) || !(other = code_region_at(map, target)))
		return;
	name = code_name_at(map, other->start);
	if (name && !is_part_name(name))
		function->shares_code |= !unwind_frame_is_empty(&map->unwind, target);
	else if (name || !unwind_frame_is_empty(&map->unwind, target) || jumps_into(other, main) ||
		 (target != other->start && other == likely_cold_part(map, main)))
		add_part(function, other);
}

/* A part may be reached only through a jump table or by an exception. */
static void add_unseen_part(struct code_map *map, struct function *function)
{
	struct region *main = function->parts.items[0];
	struct region *cold;
	const char *name;

	if (!main->indirect_jumps.count && !main->unwind.lsda)
		return;
	cold = likely_cold_part(map, main);
	name = cold ? code_name_at(map, cold->start) : NULL;
	if (cold && (!name || is_part_name(name)) &&
	    (main->table_leads_to_successor || region_is_cold_part(map, cold) ||
	     jumps_into(cold, main)))
		add_part(function, cold);
}

struct function *function_of(struct code_map *map, struct region *region)
{
	struct function *function = region->function;

	if (function)
		return function;
	function = region->function = xcalloc(1, sizeof(*function));
	add_part(function, region);
	add_unseen_part(map, function);
	for (size_t i = 0; i < function->parts.count; i++) {
		const struct region *part = function->parts.items[i];

		vector_each(jump, &part->instructions)
			if (instruction_jumps(jump) &&
			    !region_holds(part, instruction_target(jump)) &&
			    !jump_is_never_taken(map, part, jump))
				follow_jump(map, function, instruction_target(jump));
	}
	return function;
}

void function_free(struct function *function)
{
	if (function)
		vector_free(&function->parts);
	free(function);
}

static bool is_foreign_branch(const struct function *function, const struct reference_index *index,
			      const struct reference *reference)
{
	struct instruction *source;

	return !function_holds(function, reference->source) &&
	       reference_is_real(index, reference, &source) && source &&
	       !(instruction_jumps(source) &&
		 is_end_label(index->map, code_region_at(index->map, source->address),
			      reference->target));
}

static bool is_in_switch(const struct function *function, uint64_t slot)
{
	vector_each(part, &function->parts)
		vector_each(jump, &(*part)->indirect_jumps)
			if (slot >= jump->source.base && slot < jump->array_end)
				return true;
	return false;
}

/* Bytes that cannot be decoded are not this function's, and may well be a table of numbers. */
static bool takes_label(const struct reference_index *index, const struct reference *reference)
{
	struct instruction *source;

	return reference->kind == REFERENCE_POINTER ||
	       (reference_is_real(index, reference, &source) && source);
}

static void check_entrance(struct function *function, const struct region *part,
			   const struct reference_index *index, const struct reference *reference)
{
	const struct instruction *target = region_instruction_at(part, reference->target);

	if (!target || target->address == function->parts.items[0]->start ||
	    target->address >= part->declared_end)
		return;
	if (reference->kind == REFERENCE_SYMBOL)
		function->shares_code |= target->address != part->start;
	else if (reference->kind == REFERENCE_JUMP || reference->kind == REFERENCE_CALL)
		function->shares_code |= is_foreign_branch(function, index, reference);
	else if (reference->kind != REFERENCE_TABLE && !is_in_switch(function, reference->source))
		function->has_bare_label |=
			takes_label(index, reference) &&
			unwind_frame_is_empty(&index->map->unwind, target->address);
}

void function_check_entrances(struct function *function, const struct reference_index *references)
{
	references_t found = { 0 };

	if (function->entrances_checked)
		return;
	function->entrances_checked = true;
	vector_each(part, &function->parts) {
		found.count = 0;
		references_into(references, (*part)->start, (*part)->end, &found);
		vector_each(reference, &found)
			check_entrance(function, *part, references, reference);
	}
	vector_free(&found);
}
