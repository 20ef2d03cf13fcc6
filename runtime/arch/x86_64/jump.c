/* Jumps for code that threads may be running. */
#include "runtime/arch/x86_64/jump.h"

#include <limits.h>
#include <string.h>

#define SHORT_JUMP 0xeb
#define IGNORED_PREFIX 0x2e

struct jump arch_jump(uintptr_t address, uintptr_t target)
{
	struct jump jump = { address, ARCH_JUMP_SIZE, { X86_JUMP } };

	if (!arch_fix(jump.bytes + 1, address + ARCH_JUMP_SIZE, target))
		jump.size = 0;
	return jump;
}

struct jump arch_call(uintptr_t address, uintptr_t target)
{
	struct jump call = arch_jump(address, target);

	call.bytes[0] = X86_CALL;
	return call;
}

struct jump x86_short_jump(uintptr_t address, uintptr_t target)
{
	intptr_t distance = (intptr_t)(target - address - X86_SHORT_JUMP_SIZE);

	return (struct jump){ address,
			      distance == (int8_t)distance ? X86_SHORT_JUMP_SIZE : 0,
			      { SHORT_JUMP, (uint8_t)distance } };
}

struct jump x86_far_jump(uintptr_t address, uintptr_t target)
{
	/* notrack jmp *0(%rip) */
	struct jump jump = { address, X86_FAR_JUMP_SIZE, { 0x3e, 0xff, 0x25 } };

	memcpy(jump.bytes + X86_FAR_JUMP_SIZE - sizeof(target), &target, sizeof(target));
	return jump;
}

/* The bytes that can be chosen are the low ones of the distance, and never its sign. */
uintptr_t x86_pun_targets(const struct pun *pun, size_t *count)
{
	uintptr_t field = pun->address + pun->prefixes + 1;
	int32_t distance;

	memcpy(&distance, (const void *)field, sizeof(distance));
	*count = (size_t)1 << CHAR_BIT * (pun->room - pun->prefixes - 1);
	return field + sizeof(distance) + ((uintptr_t)(intptr_t)distance & -*count);
}

struct jump x86_pun(const struct pun *pun, uintptr_t target)
{
	struct jump whole = arch_jump(pun->address + pun->prefixes, target);
	struct jump written = { .address = pun->address, .size = (uint8_t)pun->room };

	memset(written.bytes, IGNORED_PREFIX, pun->prefixes);
	memcpy(written.bytes + pun->prefixes, whole.bytes, pun->room - pun->prefixes);
	return written;
}

__attribute__((target("cx16"))) static void store(const struct jump *jump)
{
	unsigned __int128 *block = (void *)(jump->address & -(uintptr_t)X86_ATOMIC_BLOCK);
	unsigned __int128 old, changed;

	do {
		memcpy(&old, block, sizeof(old));
		changed = old;
		memcpy((char *)&changed + jump->address % X86_ATOMIC_BLOCK, jump->bytes,
		       jump->size);
	} while (!__sync_bool_compare_and_swap(block, old, changed));
}

int arch_write_jumps(struct module *module, const struct jump *jumps, size_t count)
{
	(void)module;
	for (size_t i = 0; i < count; i++)
		store(&jumps[i]);
	return 0;
}
