/* probe/arch/convention.h for AAPCS64. */
#pragma once

#include <elf.h>
#include <stdbool.h>
#include <stdint.h>

#include "abi/arch/registers.h"

#define CONVENTION_REGISTER_ARGUMENTS 8
#define CONVENTION_RESULT_REGISTER 0
#define CONVENTION_CALL_FRAME_SIZE 0
#define CONVENTION_RETURN_ADDRESS_OFFSET 0
#define CONVENTION_RETURN_ADDRESS_REGISTER 30

static inline unsigned convention_argument_register(unsigned position)
{
	return position;
}

static inline bool convention_returns_in(uint64_t number)
{
	return number <= 1;
}

/* The kernel gives every process the same width of signature. Bit 55 is clear in user space. */
static inline unsigned convention_return_address_bits(void)
{
	const uint64_t all = ~(UINT64_C(1) << 55), kept = abi_plain_return_address(all);

	return kept == all ? 64 : (unsigned)__builtin_ctzll(~kept);
}

/* They follow a control block of two words. */
static inline uint64_t convention_thread_block_offset(const Elf64_Phdr *tls)
{
	const uint64_t control_block = 16, alignment = tls->p_align ?: 1;

	return control_block + ((tls->p_vaddr - control_block) & (alignment - 1));
}
