#pragma once

#include <stdint.h>
#include <sys/mman.h>

#define ABI_REGISTER_COUNT 32
#define ABI_REGISTER_FRAME_POINTER 29
#define ABI_REGISTER_STACK_POINTER 31

/* The protection of memory whose loads check the tags of pointers. */
#define ABI_PROT_TAGGED PROT_MTE

/* Takes off the signature of pointer authentication, whose width only the processor knows. */
static inline uint64_t abi_plain_return_address(uint64_t word)
{
	register uint64_t link __asm__("x30") = word;

	__asm__("hint #7" : "+r"(link)); /* xpaclri, or a nop where nothing is signed */
	return link;
}

/* Loads ignore the top byte, so allocators and sanitizers keep tags there. */
static inline uint64_t abi_plain_data_address(uint64_t pointer)
{
	return pointer << 8 >> 8;
}
