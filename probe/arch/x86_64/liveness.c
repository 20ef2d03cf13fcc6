/* What the program may still need at a point: the flags and the red zone. */
#include "probe/arch/x86_64/layout.h"
#include "probe/code/function.h"

/* How many instructions are looked at before the answer is left to the calling convention. */
#define LOOK_AHEAD 48

struct look {
	const struct code_map *map;
	unsigned budget;
	bool unless_seen; /* the answer when the code does not give one */
};

static bool next(struct look *look, uint64_t address, struct instruction *instruction,
		 struct effects *effects)
{
	const uint8_t *bytes;

	if (!look->budget || !code_decode(look->map, address, instruction, &bytes))
		return false;
	look->budget--;
	*effects = instruction_effects(instruction, bytes);
	return true;
}

static uint64_t successor(const struct instruction *instruction)
{
	return instruction->flow == FLOW_JUMP ? instruction_target(instruction)
					      : instruction_end(instruction);
}

/* Whether some path from an address reads one of the flags before writing it. */
static bool flags_are_read(struct look *look, uint64_t address, unsigned flags)
{
	struct instruction instruction;
	struct effects effects;

	for (; next(look, address, &instruction, &effects); address = successor(&instruction)) {
		if (effects.flags_read & flags)
			return true;
		flags &= ~effects.flags_written;
		if (!flags || instruction.flow == FLOW_STOP)
			return false;
		if (instruction.flow == FLOW_BRANCH &&
		    flags_are_read(look, instruction_target(&instruction), flags))
			return true;
		/* Assembly may pass flags to a callee, and back. */
		if (instruction_calls(&instruction) || instruction.flow == FLOW_RETURN ||
		    instruction.flow == FLOW_INDIRECT_JUMP)
			break;
	}
	return look->unless_seen;
}

/* Whether code that was jumped to finds something below the stack pointer. */
static bool red_zone_is_read(const struct code_map *map, uint64_t address)
{
	struct look look = { .map = map, .budget = LOOK_AHEAD / 4 };
	struct instruction instruction;
	struct effects effects;

	for (; next(&look, address, &instruction, &effects); address = successor(&instruction)) {
		if (effects.reads_red_zone)
			return true;
		if (effects.writes_red_zone || effects.moves_stack || instruction.flow > FLOW_JUMP)
			break;
	}
	return false;
}

/* Whether the flags were last set on purpose, with nothing in the function left to test them. */
static bool returns_flags(const struct region *region, const struct instruction *exit)
{
	for (const struct instruction *at = exit;
	     at > region->instructions.items && exit - at < LOOK_AHEAD / 4;) {
		struct effects effects;

		if ((--at)->flow != FLOW_NEXT)
			break;
		effects = region_effects(region, at);
		if (effects.flags_read || effects.flags_written)
			return effects.only_sets_flags;
	}
	return false;
}

static uint32_t as_flags(bool flags, bool red_zone)
{
	return (flags ? ABI_POINT_FLAGS_LIVE : 0) | (red_zone ? ABI_POINT_RED_ZONE_LIVE : 0);
}

/* The calling convention keeps nothing at an entry, but assembly need not follow it. */
static uint32_t liveness_at_entry(const struct code_map *map, uint64_t address)
{
	struct look look = { .map = map, .budget = LOOK_AHEAD };

	return as_flags(flags_are_read(&look, address, ALL_FLAGS), red_zone_is_read(map, address));
}

uint32_t layout_liveness(struct layout *layout, const struct patch_site *site)
{
	struct code_map *map = layout->map;
	const struct instruction *instruction = site->instruction;
	struct look look = { map, LOOK_AHEAD, .unless_seen = site->kind != POINT_MARKER };

	if (site->kind == POINT_EXIT)
		return instruction_jumps(instruction)
			       ? liveness_at_entry(map, instruction_target(instruction))
			       : as_flags(returns_flags(site->region, instruction), false);
	if (site->kind == POINT_ENTRY && site->address == site->region->start &&
	    !region_is_cold_part(map, site->region))
		return liveness_at_entry(map, instruction->address);
	return as_flags(flags_are_read(&look, instruction->address, ALL_FLAGS), true);
}
