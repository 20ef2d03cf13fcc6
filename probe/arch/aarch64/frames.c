/*
 * Up to version 14, LLVM describes a function's frame once, after the prologue. It then seems to be
 * there at every tail call. So the frame is followed through the code instead.
 */
#include "probe/arch/aarch64/word.h"
#include "probe/arch/region.h"

enum state {
	STATE_BARE = 1,
	STATE_FRAMED = 2,
	STATE_CALLED = 4, /* and x30 has yet to be loaded again, so no release is the epilogue's */
};

struct visit {
	struct instruction *instruction;
	enum state state;
};

struct tracer {
	struct region *region;
	uint8_t *seen; /* for each instruction, the states that reach it */
	VECTOR(struct visit) pending;
};

static enum state state_after(const struct region *region, struct visit visit)
{
	uint32_t word = word_at(region_bytes(region, visit.instruction->address));
	uint32_t written = registers_written(word);

	if (instruction_calls(visit.instruction))
		return STATE_CALLED;
	if (visit.state == STATE_CALLED && !(is_load_or_store(word) && (written & REGISTER(LR))))
		return STATE_CALLED;
	if (written & REGISTER(SP))
		return region_effects(region, visit.instruction).releases_stack ? STATE_BARE
										: STATE_FRAMED;
	return visit.state == STATE_BARE ? STATE_BARE : STATE_FRAMED;
}

static void reach(struct tracer *tracer, struct instruction *instruction, enum state state)
{
	uint8_t *seen = instruction
				? &tracer->seen[instruction - tracer->region->instructions.items]
				: NULL;

	if (!seen || (*seen & state))
		return;
	*seen |= (uint8_t)state;
	if (state == STATE_BARE)
		instruction->traits |= TRAIT_FRAMELESS;
	vector_push(&tracer->pending, (struct visit){ instruction, state });
}

static void trace_from(struct tracer *tracer, struct instruction *start, enum state state)
{
	const struct region *region = tracer->region;

	for (reach(tracer, start, state); tracer->pending.count;) {
		struct visit visit = tracer->pending.items[--tracer->pending.count];
		struct instruction *at = visit.instruction;

		state = state_after(region, visit);
		if (instruction_goes_on(at) && instruction_end(at) < region->end)
			reach(tracer, at + 1, state);
		if (instruction_jumps(at))
			reach(tracer, region_instruction_at(region, instruction_target(at)), state);
	}
}

static bool switches_are_frameless(const struct region *region)
{
	vector_each(jump, &region->indirect_jumps)
		if (jump->uses_table &&
		    !(region_instruction_at(region, jump->address)->traits & TRAIT_FRAMELESS))
			return false;
	return true;
}

/* Only for these jumps does anybody ask. */
static bool has_doubtful_jump(const struct region *region)
{
	vector_each(jump, &region->indirect_jumps)
		if (!jump->uses_table)
			return true;
	vector_each(at, &region->instructions)
		if (instruction_jumps(at) && !region_holds(region, instruction_target(at)))
			return true;
	return false;
}

void region_trace_frames(struct code_map *map, struct region *region)
{
	struct tracer tracer = { .region = region };
	enum state elsewhere = STATE_FRAMED;
	bool cases_are_bare;

	if (!has_doubtful_jump(region) || !unwind_frame_is_empty(&map->unwind, region->start))
		return;
	tracer.seen = xcalloc(region->instructions.count, sizeof(*tracer.seen));
	trace_from(&tracer, region->instructions.items, STATE_BARE);
	cases_are_bare = switches_are_frameless(region);
	vector_each(at, &region->instructions) {
		if (at->pin == PIN_TABLE && cases_are_bare)
			trace_from(&tracer, at, STATE_BARE);
		if (instruction_calls(at))
			elsewhere = STATE_CALLED;
	}
	vector_each(at, &region->instructions)
		if (!tracer.seen[at - region->instructions.items])
			trace_from(&tracer, at, elsewhere);
	vector_free(&tracer.pending);
	free(tracer.seen);
}
