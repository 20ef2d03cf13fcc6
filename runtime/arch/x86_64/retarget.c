/* Finding the calls of one function. Every start does this to the loader, so it must be quick. */
#include "libcounter/guest.h"
#include "runtime/arch/x86_64/jump.h"

#define EACH_BYTE(byte) (UINT64_C(0x0101010101010101) * (uint8_t)(byte))

/*
 * Whether a branch to `target` may start in the eight bytes at `code`, going by its opcode and the
 * top of its distance's low byte. That top is the same for all eight, given where `code` lies.
 */
static bool may_branch_to(const uint8_t *code, uintptr_t target)
{
	uintptr_t distance = target - (uintptr_t)code - ARCH_JUMP_SIZE;
	uint64_t opcodes, lows;

	__builtin_memcpy(&opcodes, code, sizeof(opcodes));
	__builtin_memcpy(&lows, code + 1, sizeof(lows));
	return zero_bytes(((opcodes ^ EACH_BYTE(X86_CALL)) & ~EACH_BYTE(X86_CALL ^ X86_JUMP)) |
			  ((lows ^ EACH_BYTE(distance)) & ~EACH_BYTE(7)));
}

/*
 * Nothing is decoded: other bytes pass for such a call only if four of them happen to hold the
 * exact distance to the function, a chance of one in 2^39 at each place.
 */
size_t arch_retarget_calls(uint8_t *code, size_t size, uintptr_t from, uintptr_t to)
{
	size_t count = 0;

	for (uint8_t *end = code + size; code + ARCH_JUMP_SIZE <= end; code++) {
		uintptr_t next;
		int32_t distance;

		if ((from - (uintptr_t)code - ARCH_JUMP_SIZE) % 8 == 7)
			while (code + 8 + ARCH_JUMP_SIZE <= end && !may_branch_to(code, from))
				code += 8;
		next = (uintptr_t)code + ARCH_JUMP_SIZE;
		__builtin_memcpy(&distance, code + 1, sizeof(distance));
		if (distance == (intptr_t)(from - next) && (*code == X86_CALL || *code == X86_JUMP))
			count += arch_fix(code + 1, next, to);
	}
	return count;
}
