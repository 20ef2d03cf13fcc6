/* The ways of jumping from where there is no room for a whole jump. */
#pragma once

#include "runtime/arch/arch.h"

#define X86_CALL 0xe8
#define X86_JUMP 0xe9

#define X86_SHORT_JUMP_SIZE 2
#define X86_FAR_JUMP_SIZE ARCH_LONGEST_JUMP
#define X86_ATOMIC_BLOCK 16 /* the least that any processor fetches at once */

/* The first has a size of zero if the target is out of its reach. */
struct jump x86_short_jump(uintptr_t address, uintptr_t target);
struct jump x86_far_jump(uintptr_t address, uintptr_t target);

/*
 * A *pun* is a jump of which only the first `room` bytes are written: the rest of its distance is
 * whatever follows. It has fewer prefixes than that, and is ARCH_JUMP_SIZE bytes long without them.
 */
struct pun {
	uintptr_t address;
	size_t room, prefixes;
};

/* Where it can lead: to `count` addresses, a power of two, from the one given. */
uintptr_t x86_pun_targets(const struct pun *pun, size_t *count);
struct jump x86_pun(const struct pun *pun, uintptr_t target);

/* How many bytes from an address on can be changed in one step. */
static inline size_t x86_atomic_room(uintptr_t address)
{
	return X86_ATOMIC_BLOCK - address % X86_ATOMIC_BLOCK;
}
