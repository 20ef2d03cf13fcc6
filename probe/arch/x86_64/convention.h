/* probe/arch/convention.h for the System V ABI of x86-64. */
#pragma once

#include <elf.h>
#include <stdbool.h>
#include <stdint.h>

#define CONVENTION_REGISTER_ARGUMENTS 6
#define CONVENTION_RESULT_REGISTER 0
#define CONVENTION_CALL_FRAME_SIZE 8
#define CONVENTION_RETURN_ADDRESS_OFFSET (-8)
#define CONVENTION_RETURN_ADDRESS_REGISTER 16

static inline unsigned convention_argument_register(unsigned position)
{
	static const uint8_t registers[CONVENTION_REGISTER_ARGUMENTS] = { 5, 4, 1, 2, 8, 9 };

	return registers[position];
}

static inline bool convention_returns_in(uint64_t number)
{
	return number <= 1; /* rax and rdx */
}

static inline unsigned convention_return_address_bits(void)
{
	return 64;
}

/* They end at the thread pointer. */
static inline uint64_t convention_thread_block_offset(const Elf64_Phdr *tls)
{
	uint64_t alignment = tls->p_align ?: 1;

	return -(tls->p_memsz + (-(tls->p_vaddr + tls->p_memsz) & (alignment - 1)));
}
