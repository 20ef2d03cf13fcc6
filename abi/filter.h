/*
 * Turning a FILTER command into a program of abi/bytecode.h, for markers.
 *
 * The program finds the field `argN` in register N. An argument that is compared with a string is
 * taken for the address of one.
 */
#pragma once

#include <tally/abi.h>

#define ABI_UNKNOWN_FIELD UINT32_MAX

struct abi_linked_filter {
	/* It accepts no hit of a marker with fewer arguments. May be ABI_UNKNOWN_FIELD. */
	uint32_t argument_count;
	uint32_t size;
	uint8_t code[UINT16_MAX];
};

/* The code is checked. Gives -ENOSYS for what cannot be evaluated, and -EINVAL for nonsense. */
int abi_filter_link(const struct tally_abi_filter *filter, struct abi_linked_filter *linked);
