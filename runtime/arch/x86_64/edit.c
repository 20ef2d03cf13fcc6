/* The changes that the runtime makes to code without the agent's help. */
#include <string.h>

#include "runtime/arch/x86_64/jump.h"
#include "runtime/patch/code.h"

#define TEST_EAX 0xa9

/*
 * A marker is a one-byte nop, which a tracer may have taken, and this one. Its last five bytes are
 * an operand that it ignores, so a jump can be written there at leisure. Changing its first byte
 * then makes a harmless `test` of the first five, which falls into that jump.
 */
static const uint8_t long_nop[] = { 0x66, 0x2e, 0x0f, 0x1f, 0x84, 0, 0, 0, 0, 0 };

bool arch_marker_is_intact(const uint8_t *marker)
{
	return memcmp(marker + 1, long_nop, sizeof(long_nop)) == 0;
}

void arch_marker_prepare(uint8_t *marker, uintptr_t stub)
{
	uint8_t *end = marker + ARCH_MARKER_SIZE;

	end[-ARCH_JUMP_SIZE] = X86_JUMP;
	arch_fix(end - sizeof(int32_t), (uintptr_t)end, stub);
}

void arch_marker_commit(uint8_t *marker, uintptr_t stub)
{
	(void)stub;
	__atomic_store_n(marker + 1, TEST_EAX, __ATOMIC_RELAXED);
}

/*
 * Turns each call of __tls_get_addr into a load, as a linker does in a program, by making it once.
 * The psABI fixes the bytes of both sequences.
 */
static void relax_thread_locals(uint8_t *code, size_t size)
{
	static const uint8_t lea[] = { 0x66, 0x48, 0x8d, 0x3d },
			     call[] = { 0x66, 0x66, 0x48, 0xe8 };
	/* mov %fs:0, %rax; lea offset(%rax), %rax */
	static const uint8_t load[] = {
		0x64, 0x48, 0x8b, 0x04, 0x25, 0, 0, 0, 0, 0x48, 0x8d, 0x80
	};
	struct {
		uint8_t opcode[4];
		int32_t distance;
	} steps[2];

	for (uint8_t *at = code; at + sizeof(steps) <= code + size; at++) {
		if (memcmp(at, lea, sizeof(lea)) != 0 ||
		    memcmp(at + sizeof(*steps), call, sizeof(call)) != 0)
			continue;
		memcpy(steps, at, sizeof(steps));

		uint8_t *(*address_of)(void *) =
			(uint8_t * (*)(void *))(at + sizeof(steps) + steps[1].distance);
		uint8_t *variable = address_of(at + sizeof(*steps) + steps[0].distance);

		memcpy(at, load, sizeof(load));
		arch_fix(at + sizeof(load), (uintptr_t)__builtin_thread_pointer(),
			 (uintptr_t)variable);
	}
}

void arch_relax_thread_locals(const struct module *module)
{
	if (code_unprotect(module) != 0)
		return;
	for_each_segment(segment, module)
		if (segment_is_code(segment))
			relax_thread_locals((uint8_t *)(module->bias + segment->p_vaddr),
					    segment->p_filesz);
	code_protect(module);
}
