/* Branches, and the changes that the runtime makes to code without the agent's help. */
#include <string.h>

#include "runtime/arch/aarch64/instructions.h"
#include "runtime/arch/arch.h"

bool arch_fix(uint8_t *field, uintptr_t origin, uintptr_t target)
{
	uint32_t instruction;

	memcpy(&instruction, field, sizeof(instruction));
	instruction = aimed(instruction, origin, target);
	memcpy(field, &instruction, sizeof(instruction));
	return instruction;
}

static struct jump branch(uint32_t opcode, uintptr_t address, uintptr_t target)
{
	uint32_t instruction = aimed(opcode, address, target);
	struct jump jump = { .address = address, .size = instruction ? sizeof(instruction) : 0 };

	memcpy(jump.bytes, &instruction, sizeof(instruction));
	return jump;
}

struct jump arch_jump(uintptr_t address, uintptr_t target)
{
	return branch(B, address, target);
}

struct jump arch_call(uintptr_t address, uintptr_t target)
{
	return branch(BL, address, target);
}

/* A marker is a nop that a tracer may have taken, and this one. */
static uint32_t *own_nop(const uint8_t *marker)
{
	return (uint32_t *)marker + 1;
}

bool arch_marker_is_intact(const uint8_t *marker)
{
	return *own_nop(marker) == NOP;
}

/* The first step is only that every processor sees the stub. */
void arch_marker_prepare(uint8_t *marker, uintptr_t stub)
{
	(void)marker, (void)stub;
}

void arch_marker_commit(uint8_t *marker, uintptr_t stub)
{
	store_instruction(own_nop(marker), aimed(B, (uintptr_t)own_nop(marker), stub));
}

/* A constant passes for such a call only by a chance of one in 2^31. */
size_t arch_retarget_calls(uint8_t *code, size_t size, uintptr_t from, uintptr_t to)
{
	size_t count = 0;

	for (uint32_t *at = (uint32_t *)code; (uint8_t *)(at + 1) <= code + size; at++) {
		uint32_t opcode = *at & BL;

		if (is_branch(*at) && *at == aimed(opcode, (uintptr_t)at, from)) {
			store_instruction(at, aimed(opcode, (uintptr_t)at, to));
			count++;
		}
	}
	return count;
}

/* The descriptor of such a variable leads to a function that only loads its offset. */
void arch_relax_thread_locals(const struct module *module)
{
	(void)module;
}
