/*
 * Where an indirect jump gets its destination from. Compilers write a switch as
 *
 *	cmp w0, #last; b.hi default
 *	adrp x1, table; add x1, x1, :lo12:table
 *	ldrb w0, [x1, w0, uxtw]; adr x1, label; add x0, x1, w0, sxtb #2; br x0
 */
#include "probe/arch/aarch64/word.h"

/* How far a value is followed back. A table's address may have been hoisted out of a loop. */
#define SLICE_LENGTH 32
#define HOISTED_LENGTH 1024

#define CONDITION_CS 2
#define CONDITION_HI 8
#define CONDITION_NEGATED 1

/* A place in a walk back through the code. */
struct slice {
	const struct instruction *first;
	const struct instruction *at;
	const uint8_t *bytes; /* of `at` */
};

static bool step_back(struct slice *slice)
{
	if (slice->at == slice->first)
		return false;
	slice->at--;
	slice->bytes -= WORD_SIZE;
	return true;
}

static bool step_back_in_line(struct slice *slice)
{
	return step_back(slice) && instruction_goes_on(slice->at) && !instruction_calls(slice->at);
}

static bool writes(const struct slice *slice, unsigned number)
{
	return registers_written(word_at(slice->bytes)) & REGISTER(number);
}

/* Steps back through straight-line code, to what last wrote a register. */
static bool find_writer(struct slice *slice, unsigned number)
{
	for (unsigned steps = 0; steps < SLICE_LENGTH && step_back_in_line(slice); steps++)
		if (writes(slice, number))
			return true;
	return false;
}

/* The address that the nearest writer before this place puts in a register, or zero. */
static uint64_t address_in(struct slice slice, unsigned number, unsigned reach)
{
	while (reach-- && step_back(&slice))
		if (writes(&slice, number))
			return slice.at->traits & TRAIT_TAKES_ADDRESS ? instruction_target(slice.at)
								      : 0;
	return 0;
}

/*
 * Steps back to the B.cond that guards a place, which may be one that jumps to its block. Gives the
 * condition on which the place is not reached, or -1.
 */
static int find_guard(struct slice *slice)
{
	unsigned steps = 0, negated = 0;
	uint64_t block = slice->at->address;

	while (steps++ < SLICE_LENGTH && step_back_in_line(slice) && slice->at->flow != FLOW_BRANCH)
		block = slice->at->traits & TRAIT_FILLER ? block : slice->at->address;
	if (slice->at->flow != FLOW_BRANCH) {
		negated = CONDITION_NEGATED;
		while (steps++ < HOISTED_LENGTH && step_back(slice) &&
		       !(slice->at->flow == FLOW_BRANCH && instruction_target(slice->at) == block))
			continue;
		if (instruction_target(slice->at) != block)
			return -1;
	}
	return is_b_cond(word_at(slice->bytes)) ? (int)(bits(word_at(slice->bytes), 3, 0) ^ negated)
						: -1;
}

/* How many values the check before a table's load lets through, or zero. */
static uint32_t count_cases(struct slice slice)
{
	int condition = find_guard(&slice);

	if (condition != CONDITION_HI && condition != CONDITION_CS)
		return 0;
	for (unsigned steps = 0; steps < SLICE_LENGTH && step_back_in_line(&slice); steps++) {
		uint32_t word = word_at(slice.bytes);

		if (matches(word, 0x7fc0001f, 0x7100001f)) /* CMP with an immediate */
			return bits(word, 21, 10) + (condition == CONDITION_HI);
		if (instruction_effects(slice.at, slice.bytes).flags_written)
			break;
	}
	return 0;
}

/* LDR, LDRB, LDRSW and the like, at a register's offset. */
static bool is_indexed_load(uint32_t word)
{
	return matches(word, 0x3f200c00, 0x38200800) && bits(word, 23, 22);
}

static struct jump_source source_of_sum(const struct slice *sum, unsigned label, unsigned offset)
{
	struct jump_source source = { .origin = JUMP_COMPUTED,
				      .base = address_in(*sum, label, SLICE_LENGTH) };
	uint32_t add = word_at(sum->bytes), load;
	bool extends = bit(add, 21);
	struct slice slice = *sum;

	if (!source.base || !find_writer(&slice, offset) || !is_indexed_load(word_at(slice.bytes)))
		return source;
	load = word_at(slice.bytes);
	source.origin = JUMP_OFFSET_TABLE;
	source.offsets = (struct offset_table){
		.address = address_in(slice, rn(load), HOISTED_LENGTH),
		.count = count_cases(slice),
		.entry_size = (uint8_t)(1 << bits(load, 31, 30)),
		.scale = (uint8_t)(1 << bits(add, 12, 10)),
		.is_signed = bit(load, 23) || (extends && bit(add, 15)),
	};
	return source;
}

static struct jump_source source_of_load(const struct slice *slice)
{
	uint32_t word = word_at(slice->bytes);
	uint64_t array = is_indexed_load(word) ? address_in(*slice, rn(word), HOISTED_LENGTH) : 0;

	/* Anything may have been put on the stack. */
	if (!slice->at->field && rn(word) == SP)
		return (struct jump_source){ .origin = JUMP_UNKNOWN };
	if (array)
		return (struct jump_source){ .origin = JUMP_POINTER_ARRAY, .base = array };
	if (is_indexed_load(word))
		return (struct jump_source){ .origin = JUMP_INDEXED_POINTER, .base = rn(word) };
	return (struct jump_source){ .origin = JUMP_POINTER };
}

static struct jump_source source_of_result(const struct slice *slice)
{
	uint32_t word = word_at(slice->bytes);
	struct jump_source source = { .origin = JUMP_UNKNOWN };

	if (is_load_or_store(word))
		return source_of_load(slice);
	if (slice->at->traits & TRAIT_TAKES_ADDRESS) {
		source.origin = JUMP_POINTER;
	} else if (matches(word, 0xff000000, 0x8b000000)) { /* ADD of registers */
		source = source_of_sum(slice, rn(word), rm(word));
		if (!source.base)
			source = source_of_sum(slice, rm(word), rn(word));
	} else if (matches(word, 0xff000000, 0xcb000000)) { /* SUB */
		source.origin = JUMP_COMPUTED;
		source.base = address_in(*slice, rn(word), SLICE_LENGTH);
	}
	return source;
}

struct jump_source instruction_jump_source(const struct instruction *first,
					   const struct instruction *jump, const uint8_t *bytes)
{
	struct slice slice = { first, jump, bytes };

	for (unsigned wanted = rn(word_at(bytes)); find_writer(&slice, wanted);
	     wanted = rm(word_at(slice.bytes)))
		if (!matches(word_at(slice.bytes), 0xffe0ffe0, 0xaa0003e0)) /* MOV */
			return source_of_result(&slice);
	return (struct jump_source){ .origin = JUMP_UNKNOWN };
}

/* Whether control can reach those after `start`, up to `last`, other than through it. */
static bool is_entered_after(const struct instruction *first, size_t count,
			     const struct instruction *start, const struct instruction *last)
{
	for (const struct instruction *at = first; at < first + count; at++)
		if ((at > start && at <= last && at->pin) ||
		    (instruction_jumps(at) && instruction_target(at) > start->address &&
		     instruction_target(at) <= last->address))
			return true;
	return false;
}

/* ADRP xA, slot; LDR xB, [xA, slot]; BR or BLR xB */
uint64_t instruction_slot(const struct instruction *first, size_t count,
			  const struct instruction *instruction, const uint8_t *bytes)
{
	struct slice slice = { first, instruction, bytes };
	uint32_t load;
	uint64_t page;

	if (!find_writer(&slice, rn(word_at(bytes))))
		return 0;
	load = word_at(slice.bytes);
	if (!matches(load, 0xffc00000, 0xf9400000) || !find_writer(&slice, rn(load)))
		return 0;
	page = page_in(word_at(slice.bytes), slice.at->address);
	return page && !is_entered_after(first, count, slice.at, instruction)
		       ? page + bits(load, 21, 10) * sizeof(uint64_t)
		       : 0;
}

uint64_t instructions_constant_in(const struct instruction *first, size_t count,
				  const uint8_t *bytes, uint64_t register_number)
{
	uint64_t constant = 0;

	for (const struct instruction *at = first; at < first + count; at++, bytes += WORD_SIZE) {
		if (!(registers_written(word_at(bytes)) & REGISTER(register_number)) ||
		    is_adrp(word_at(bytes)))
			continue;
		if (!(at->traits & TRAIT_TAKES_ADDRESS) ||
		    (constant && constant != instruction_target(at)))
			return 0;
		constant = instruction_target(at);
	}
	return constant;
}
