#include "probe/arch/x86_64/encode.h"

#include <string.h>

#define PREFIX_REX_B 0x41
#define OPCODE_TWO_BYTES 0x0f
#define OPCODE_PUSH 0x50 /* plus the register */
#define OPCODE_JCC 0x80
#define OPCODE_INT3 0xcc
#define OPCODE_CALL 0xe8
#define OPCODE_JMP 0xe9
#define OPCODE_SHORT_JMP 0xeb
#define OPCODE_GROUP_5 0xff
#define MODRM_CALL_TO_JMP 0x30 /* turns /2 into /4 */
#define CONDITION 0x0f
#define CONDITION_NEGATED 0x01

#define APPEND(code, ...) \
	append(code, (const uint8_t[]){ __VA_ARGS__ }, sizeof((const uint8_t[]){ __VA_ARGS__ }))

static void append(struct encoding *code, const uint8_t *bytes, size_t size)
{
	memcpy(code->bytes + code->size, bytes, size);
	code->size = (uint8_t)(code->size + size);
}

static void append_field(struct encoding *code)
{
	code->field = code->size;
	APPEND(code, 0, 0, 0, 0);
	code->origin = code->size;
}

static void append_jump(struct encoding *code)
{
	APPEND(code, OPCODE_JMP);
	append_field(code);
}

struct encoding encode_jump(void)
{
	struct encoding code = { 0 };

	append_jump(&code);
	return code;
}

struct encoding encode_short_jump(uint64_t address, uint64_t target)
{
	struct encoding code = { 0 };

	APPEND(&code, OPCODE_SHORT_JMP, (uint8_t)(target - address - MACHINE_SHORT_JUMP_SIZE));
	return code;
}

struct encoding encode_traps(size_t size)
{
	struct encoding code = { .size = (uint8_t)size };

	memset(code.bytes, OPCODE_INT3, size);
	return code;
}

static struct encoding copy(const struct instruction *instruction, const uint8_t *bytes)
{
	struct encoding code = { .field = instruction->field };

	append(&code, bytes, instruction->length);
	code.origin = code.field ? code.size : 0;
	return code;
}

struct encoding encode_redirected(const struct instruction *branch, const uint8_t *bytes,
				  uint64_t target)
{
	struct encoding code = copy(branch, bytes);

	if (branch->traits & TRAIT_SHORT) {
		code.bytes[code.field] = (uint8_t)(target - instruction_end(branch));
		code.field = code.origin = 0;
	}
	return code;
}

/* jrcxz and the loop instructions have neither a long form nor an opposite. */
static bool counts(const struct instruction *branch, const uint8_t *bytes)
{
	return bytes[branch->field - 1] >> 4 == 0xe;
}

static struct encoding long_branch(const struct instruction *branch, const uint8_t *bytes,
				   bool opposite)
{
	struct encoding code = { 0 };
	uint8_t condition = bytes[branch->field - 1] & CONDITION;

	if (counts(branch, bytes)) {
		append(&code, bytes, branch->field);
		if (opposite)
			APPEND(&code, MACHINE_JUMP_SIZE);
		else
			APPEND(&code, MACHINE_SHORT_JUMP_SIZE, OPCODE_SHORT_JMP, MACHINE_JUMP_SIZE);
		append_jump(&code);
	} else {
		condition ^= opposite ? CONDITION_NEGATED : 0;
		APPEND(&code, OPCODE_TWO_BYTES, OPCODE_JCC | condition);
		append_field(&code);
	}
	return code;
}

struct encoding encode_opposite_branch(const struct instruction *branch, const uint8_t *bytes)
{
	return long_branch(branch, bytes, true);
}

struct encoding encode_moved(const struct instruction *instruction, const uint8_t *bytes)
{
	struct encoding code = copy(instruction, bytes);
	uint8_t *opcode;

	switch (instruction->flow) {
	case FLOW_CALL:
	case FLOW_JUMP:
		return encode_jump();
	case FLOW_BRANCH:
		return long_branch(instruction, bytes, false);
	case FLOW_INDIRECT_CALL:
		opcode = memchr(code.bytes, OPCODE_GROUP_5,
				code.size); /* no prefix has that value */
		opcode[1] ^= MODRM_CALL_TO_JMP;
		return code;
	default:
		return code;
	}
}

struct encoding encode_padded_call(size_t size)
{
	static const uint8_t nops[][4] = {
		{ 0x90 }, { 0x66, 0x90 }, { 0x0f, 0x1f, 0x00 }, { 0x0f, 0x1f, 0x40, 0x00 }
	};
	struct encoding code = { 0 };

	for (size_t left = size - MACHINE_JUMP_SIZE, length; left; left -= length) {
		length = left < sizeof(nops[0]) ? left : sizeof(nops[0]);
		append(&code, nops[length - 1], length);
	}
	APPEND(&code, OPCODE_CALL);
	append_field(&code);
	return code;
}

struct encoding encode_drop_word(void)
{
	struct encoding code = { 0 };

	APPEND(&code, 0x48, 0x8d, 0x64, 0x24, 0x08); /* lea 8(%rsp),%rsp */
	return code;
}

struct encoding encode_push_return_address(void)
{
	struct encoding code = { 0 };

	APPEND(&code, 0x50, 0x50);	 /* push %rax, twice */
	APPEND(&code, 0x48, 0x8d, 0x05); /* lea ADDRESS(%rip),%rax */
	append_field(&code);
	APPEND(&code, 0x48, 0x89, 0x44, 0x24, 0x08); /* mov %rax,8(%rsp) */
	APPEND(&code, 0x58);			     /* pop %rax */
	return code;
}

bool instruction_saves_register(const struct instruction *instruction, const uint8_t *bytes)
{
	size_t prefixes = bytes[0] == PREFIX_REX_B;

	return instruction->length == prefixes + 1 && bytes[prefixes] >> 3 == OPCODE_PUSH >> 3;
}
