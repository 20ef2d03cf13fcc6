/*
 * What the program may still need at a point: the flags, and x16 and x17.
 *
 * The calling convention frees them at calls and returns, but assembly need not follow it, and TLS
 * descriptors keep nearly everything. It is relied on only for exported functions, since the PLT
 * and the loader's lazy binding destroy all three on the way to those.
 */
#include "probe/arch/aarch64/layout.h"
#include "probe/arch/aarch64/word.h"
#include "probe/code/function.h"
#include "probe/code/pins.h"

#define LOOK_AHEAD 48

#define SCRATCH (REGISTER(X16) | REGISTER(X17))
#define FLAGS REGISTER(SP) /* a bit that no register takes */

static bool leads_to_plt(struct code_map *map, const struct instruction *instruction)
{
	return instruction->field == FIELD_IMM26 &&
	       plt_slot_at(map, instruction_target(instruction));
}

/* Those of some registers that may be read before they are written. */
static uint32_t live_at(struct code_map *map, uint64_t address, uint32_t unknown, unsigned *budget)
{
	struct instruction instruction;
	const uint8_t *bytes;
	uint32_t live = 0;

	while (unknown && *budget && code_decode(map, address, &instruction, &bytes)) {
		struct effects effects = instruction_effects(&instruction, bytes);

		--*budget;
		live |= unknown &
			(registers_read(word_at(bytes)) | (effects.flags_read ? FLAGS : 0));
		unknown &= ~(live | registers_replaced(word_at(bytes)) |
			     (effects.flags_written ? FLAGS : 0));
		if (leads_to_plt(map, &instruction))
			return live;
		if (instruction.flow == FLOW_BRANCH)
			live |= live_at(map, instruction_target(&instruction), unknown, budget);
		else if (instruction.flow != FLOW_NEXT && instruction.flow != FLOW_JUMP)
			break;
		address = instruction.flow == FLOW_JUMP ? instruction_target(&instruction)
							: instruction_end(&instruction);
	}
	return live | unknown;
}

static bool is_exported(struct layout *layout, uint64_t address)
{
	addresses_t *exports = &layout->exports;

	if (!exports->count) {
		vector_push(exports, UINT64_MAX);
		vector_each(function, &layout->map->module->functions)
			if (function->exported)
				vector_push(exports, function->address);
		vector_sort(exports, compare_addresses);
	}
	return bsearch(&address, exports->items, exports->count, sizeof(address),
		       compare_addresses);
}

uint32_t layout_liveness(struct layout *layout, const struct patch_site *site)
{
	bool is_entry = site->kind == POINT_ENTRY && site->address == site->region->start &&
			!region_is_cold_part(layout->map, site->region);
	bool is_return = site->kind == POINT_EXIT && site->instruction->flow == FLOW_RETURN;
	unsigned budget = LOOK_AHEAD;
	uint32_t live = 0;

	if (!(is_entry || is_return) || !is_exported(layout, site->region->start))
		live = live_at(layout->map, site->instruction->address, SCRATCH | FLAGS, &budget);
	/* Anywhere else, a binding may read a variable from them. */
	if (!is_entry && site->kind != POINT_EXIT)
		live |= SCRATCH;
	return (live & FLAGS ? ABI_POINT_FLAGS_LIVE : 0) |
	       (live & SCRATCH ? 0 : ABI_POINT_SCRATCH_DEAD);
}
