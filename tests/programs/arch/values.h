/*
 * What the tests of values and of joining cannot say in C. Each processor defines:
 *
 * own_system_call(number, address, size)
 *	Without libc.
 * tagged(pointer), untagged(pointer)
 *	With and without whatever bits loads ignore.
 * registers_survive(end)
 *	Keeps values in every kind of register until `*end` is set, and gives whether they lasted.
 * KEEP_AT_EDGES(value), SUM_OF_EDGES(sum)
 *	In a leaf, keep a value twice where compilers seldom would, and add the two.
 * next_instruction(context)
 *	Where a signal handler is going to return to.
 * FLAGS_FUNCTION
 *	The body of `long flags(name, a, b)`. After one instruction, the flags of a comparison are
 *live.
 */
#pragma once

#if defined(__x86_64__)
#include "x86_64/values.h"
#elif defined(__aarch64__)
#include "aarch64/values.h"
#endif
