/*
 * Against errata 843419 and 835769, a linker moves an instruction out of line: it leaves a B to a
 * *veneer*, which is that instruction and a B back. Neither is a jump of the program's.
 */
#pragma once

#include "probe/arch/aarch64/word.h"
#include "probe/arch/scan.h"

/* Where a B at an address leads, or zero if there is none. */
static inline uint64_t jump_target_at(const struct code_span *code, uint64_t address)
{
	uint32_t word;

	if (address < code->start || address >= code->end || code->end - address < WORD_SIZE)
		return 0;
	word = word_at(code->bytes + (address - code->start));
	return is_b(word) ? address + (uint64_t)distance_in(word, FIELD_IMM26) : 0;
}

static inline bool jumps_to_veneer(const struct code_span *code, uint64_t address)
{
	uint64_t veneer = jump_target_at(code, address);
	uint32_t moved;

	if (veneer < code->start || jump_target_at(code, veneer + WORD_SIZE) != address + WORD_SIZE)
		return false;
	moved = word_at(code->bytes + (veneer - code->start));
	return is_load_or_store(moved) || matches(moved, 0xff000000, 0x9b000000); /* MADD */
}

/* Whether a B leads back from one. */
static inline bool leaves_veneer(const struct code_span *code, uint64_t address, uint64_t target)
{
	return jump_target_at(code, target - WORD_SIZE) == address - WORD_SIZE &&
	       jumps_to_veneer(code, target - WORD_SIZE);
}
