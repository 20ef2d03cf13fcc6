#pragma once

#include <stdint.h>

#define ABI_REGISTER_COUNT 16
#define ABI_REGISTER_FRAME_POINTER 6
#define ABI_REGISTER_STACK_POINTER 7

#define ABI_PROT_TAGGED 0

/* The address that a return address stands for. */
static inline uint64_t abi_plain_return_address(uint64_t word)
{
	return word;
}

/* The address that a pointer to data stands for. */
static inline uint64_t abi_plain_data_address(uint64_t pointer)
{
	return pointer;
}
