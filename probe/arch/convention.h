/* The calling convention, for where no debug information says more. Registers are DWARF's. */
#pragma once

#include <elf.h>
#include <stdint.h>

#define CONVENTION_REGISTER_ARGUMENTS 6
#define CONVENTION_RESULT_REGISTER 0

/* At a function's entry and exits, how far the caller's stack pointer is above the present one. */
#define CONVENTION_CALL_FRAME_SIZE 8
/* From the caller's stack pointer. Further arguments start at zero, a word each. */
#define CONVENTION_RETURN_ADDRESS_OFFSET (-8)

static inline unsigned convention_argument_register(unsigned position)
{
	static const uint8_t registers[CONVENTION_REGISTER_ARGUMENTS] = { 5, 4, 1, 2, 8, 9 };

	return registers[position];
}

/* Where the main program's thread-local variables start, from the thread pointer. */
static inline uint64_t convention_thread_block_offset(const Elf64_Phdr *tls)
{
	uint64_t alignment = tls->p_align ?: 1;

	return -(tls->p_memsz + (-(tls->p_vaddr + tls->p_memsz) & (alignment - 1)));
}
