#include "abi/bytecode.h"

#include <errno.h>
#include <stdbool.h>
#include <string.h>

#include "abi/arch/registers.h"

/* How many places jumps may be heading for at once. */
#define MAX_OPEN_TARGETS 64

enum operand {
	OPERAND_NONE,
	OPERAND_WORD,
	OPERAND_TEXT,
	OPERAND_TARGET,
	OPERAND_BITS,
	OPERAND_BYTES,
	OPERAND_REGISTER,
	OPERAND_ARRAY,
};

struct shape {
	bool known;
	uint8_t operand; /* enum operand */
	uint8_t pops;
	uint8_t pushes; /* on the way to the next instruction */
};

static const struct shape shapes[UINT8_MAX + 1] = {
	[ABI_OP_RETURN] = { true, OPERAND_NONE, 1, 0 },
	[ABI_OP_MULTIPLY... ABI_OP_EQUAL_STRING] = { true, OPERAND_NONE, 2, 1 },
	[ABI_OP_NEGATE... ABI_OP_NOT] = { true, OPERAND_NONE, 1, 1 },
	[ABI_OP_AND... ABI_OP_OR] = { true, OPERAND_TARGET, 1, 0 },
	[ABI_OP_LOAD_STRING] = { true, OPERAND_TEXT, 0, 1 },
	[ABI_OP_LOAD_NUMBER] = { true, OPERAND_WORD, 0, 1 },
	[ABI_OP_DIVIDE_UNSIGNED... ABI_OP_GREATER_UNSIGNED] = { true, OPERAND_NONE, 2, 1 },
	[ABI_OP_EXTEND_SIGNED... ABI_OP_EXTEND_UNSIGNED] = { true, OPERAND_BITS, 1, 1 },
	[ABI_OP_JUMP] = { true, OPERAND_TARGET, 0, 0 },
	[ABI_OP_JUMP_IF_ZERO] = { true, OPERAND_TARGET, 1, 0 },
	[ABI_OP_MATCH_STRING] = { true, OPERAND_TEXT, 1, 1 },
	[ABI_OP_DEREFERENCE] = { true, OPERAND_BYTES, 1, 1 },
	[ABI_OP_LOAD_REGISTER... ABI_OP_LOAD_ENTRY_REGISTER] = { true, OPERAND_REGISTER, 0, 1 },
	[ABI_OP_LOAD_ADDRESS] = { true, OPERAND_WORD, 0, 1 },
	[ABI_OP_LOAD_THREAD_POINTER... ABI_OP_LOAD_ELAPSED] = { true, OPERAND_NONE, 0, 1 },
	[ABI_OP_SYMBOL_NAME] = { true, OPERAND_NONE, 1, 1 },
	[ABI_OP_USER_CALLER] = { true, OPERAND_NONE, 3, 1 },
	[ABI_OP_ARRAY_TEXT] = { true, OPERAND_ARRAY, 1, 1 },
	[ABI_OP_FAIL] = { true, OPERAND_NONE, 0, 1 },
};

/* Jumps go forward, so one pass sees every way into an instruction before the instruction. */
struct checker {
	bool reachable; /* from the previous instruction */
	uint8_t depth;
	size_t open_count;
	struct target {
		uint16_t offset;
		uint8_t depth;
	} open[MAX_OPEN_TARGETS];
};

size_t abi_bytecode_length(const uint8_t *code, size_t size)
{
	const uint8_t *end;

	switch (shapes[code[0]].operand) {
	case OPERAND_NONE:
		return 1;
	case OPERAND_WORD:
		return 1 + sizeof(uint64_t);
	case OPERAND_TARGET:
	case OPERAND_ARRAY:
		return 1 + sizeof(uint16_t);
	case OPERAND_TEXT:
		end = memchr(code, 0, size);
		return end ? (size_t)(end - code) + 1 : size + 1;
	default:
		return 2;
	}
}

static bool operand_in_range(const uint8_t *instruction)
{
	switch (shapes[instruction[0]].operand) {
	case OPERAND_BITS:
		return instruction[1] >= 1 && instruction[1] <= 64;
	case OPERAND_BYTES:
		return instruction[1] == 1 || instruction[1] == 2 || instruction[1] == 4 ||
		       instruction[1] == 8;
	case OPERAND_REGISTER:
		return instruction[1] < ABI_REGISTER_COUNT;
	case OPERAND_ARRAY:
		return instruction[2] < ABI_BYTECODE_BUFFERS;
	default:
		return true;
	}
}

static struct target *find_target(struct checker *checker, size_t offset)
{
	for (size_t i = 0; i < checker->open_count; i++)
		if (checker->open[i].offset == offset)
			return &checker->open[i];
	return NULL;
}

/* A target that is behind, or inside an instruction, is never closed. */
static bool open_target(struct checker *checker, const uint8_t *jump)
{
	bool keeps_top = jump[0] == ABI_OP_AND || jump[0] == ABI_OP_OR;
	struct target target = { .depth = (uint8_t)(checker->depth + keeps_top) };

	memcpy(&target.offset, jump + 1, sizeof(target.offset));

	const struct target *known = find_target(checker, target.offset);

	if (known)
		return known->depth == target.depth;
	if (checker->open_count == MAX_OPEN_TARGETS)
		return false;
	checker->open[checker->open_count++] = target;
	return true;
}

/* Whether control reaches the offset, with one depth whichever way it comes. */
static bool arrive(struct checker *checker, size_t offset)
{
	struct target *target = find_target(checker, offset);

	if (!target)
		return checker->reachable;
	if (checker->reachable && checker->depth != target->depth)
		return false;
	checker->depth = target->depth;
	*target = checker->open[--checker->open_count];
	return true;
}

static bool step(struct checker *checker, const uint8_t *instruction)
{
	const struct shape *shape = &shapes[instruction[0]];

	if (!shape->known || !operand_in_range(instruction) || checker->depth < shape->pops)
		return false;
	checker->depth = (uint8_t)(checker->depth - shape->pops + shape->pushes);
	checker->reachable = instruction[0] != ABI_OP_RETURN && instruction[0] != ABI_OP_JUMP;
	if (instruction[0] == ABI_OP_RETURN)
		return checker->depth == 0;
	if (shape->operand == OPERAND_TARGET)
		return open_target(checker, instruction);
	return checker->depth <= ABI_BYTECODE_MAX_DEPTH;
}

int abi_bytecode_check(const uint8_t *code, size_t size)
{
	struct checker checker = { .reachable = true };

	for (size_t at = 0, length; at < size; at += length) {
		length = abi_bytecode_length(code + at, size - at);
		if (length > size - at || !arrive(&checker, at) || !step(&checker, code + at))
			return -EINVAL;
	}
	return checker.reachable || checker.open_count ? -EINVAL : 0;
}
