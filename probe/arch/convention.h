/*
 * The calling convention, for where no debug information says more. Registers are DWARF's. Each
 * processor defines:
 *
 * CONVENTION_REGISTER_ARGUMENTS, convention_argument_register(position)
 *	Further arguments start at the caller's stack pointer, a word each.
 * CONVENTION_RESULT_REGISTER, convention_returns_in(number)
 *	Any other register that leads to a result does so only at the function's entry.
 * CONVENTION_CALL_FRAME_SIZE
 *	At a function's entry and exits, how far the caller's stack pointer is above its own.
 * CONVENTION_RETURN_ADDRESS_OFFSET
 *	Where the return address is then, from the caller's stack pointer; or zero if in a register.
 * CONVENTION_RETURN_ADDRESS_REGISTER
 *	That register, or else only a column of the unwind tables.
 * convention_return_address_bits()
 *	How many low bits of a return address are the address.
 * convention_thread_block_offset(tls)
 *	Where the main program's thread-local variables start, from the thread pointer.
 */
#pragma once

#if defined(__x86_64__)
#include "probe/arch/x86_64/convention.h"
#elif defined(__aarch64__)
#include "probe/arch/aarch64/convention.h"
#endif
