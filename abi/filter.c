#include "abi/filter.h"

#include <errno.h>
#include <stdbool.h>
#include <string.h>

#include "abi/upstream_bytecode.h"

#define CONTEXT_PREFIX "$ctx."
#define MAX_OPEN_JUMPS 64
#define MAX_PATTERN 255 /* no more of a string is read */
#define WORD_BITS 64

enum type {
	TYPE_NUMBER = 1,
	TYPE_STRING = 2,
	TYPE_ARGUMENT = TYPE_NUMBER | TYPE_STRING,
	TYPE_PATTERN = 4, /* it gets no code until it is compared */
};

struct value {
	enum type type;
	bool is_shift_count; /* a constant that shifts are defined for */
	const uint8_t *pattern;
	size_t length;
};

struct linker {
	const struct tally_abi_filter *filter;
	const uint8_t *bytes;
	size_t at;
	struct abi_linked_filter *out;
	int error;

	struct value stack[ABI_BYTECODE_MAX_DEPTH];
	size_t depth;
	struct jump {
		uint16_t target;  /* in the filter */
		uint32_t operand; /* in the program */
	} jumps[MAX_OPEN_JUMPS];
	size_t jump_count;
};

static bool require(struct linker *linker, bool holds, int error)
{
	if (!holds && !linker->error)
		linker->error = error;
	return !linker->error;
}

static void take(struct linker *linker, void *operand, size_t size)
{
	if (require(linker, size <= linker->filter->relocations - linker->at, -EINVAL)) {
		memcpy(operand, linker->bytes + linker->at, size);
		linker->at += size;
	}
}

static void emit(struct linker *linker, const void *bytes, size_t size)
{
	struct abi_linked_filter *out = linker->out;

	if (require(linker, size <= sizeof(out->code) - out->size, -E2BIG)) {
		memcpy(out->code + out->size, bytes, size);
		out->size += (uint32_t)size;
	}
}

static void emit_byte(struct linker *linker, uint8_t byte)
{
	emit(linker, &byte, 1);
}

static void emit_number(struct linker *linker, uint64_t number)
{
	emit_byte(linker, ABI_OP_LOAD_NUMBER);
	emit(linker, &number, sizeof(number));
}

static void push(struct linker *linker, struct value value)
{
	if (require(linker, linker->depth < ABI_BYTECODE_MAX_DEPTH, -E2BIG))
		linker->stack[linker->depth++] = value;
}

static struct value pop(struct linker *linker)
{
	return require(linker, linker->depth > 0, -EINVAL) ? linker->stack[--linker->depth]
							   : (struct value){ 0 };
}

static struct value pop_number(struct linker *linker)
{
	struct value value = pop(linker);

	require(linker, value.type & TYPE_NUMBER, -ENOSYS);
	return value;
}

static void emit_result(struct linker *linker, uint8_t opcode, enum type type)
{
	emit_byte(linker, opcode);
	push(linker, (struct value){ .type = type });
}

/* The text at an offset among the relocations. */
static const char *name_at(struct linker *linker, size_t offset)
{
	size_t start = linker->filter->relocations + offset, size = linker->filter->size;
	bool is_whole = start < size && memchr(linker->bytes + start, '\0', size - start);

	return require(linker, is_whole, -EINVAL) ? (const char *)linker->bytes + start : "";
}

/* The name that belongs to the instruction whose opcode has just been taken. */
static const char *relocated_name(struct linker *linker)
{
	size_t instruction = linker->at - 1;
	uint16_t owner;

	take(linker, &owner, sizeof(owner));
	for (size_t offset = 0;;) {
		const char *name = name_at(linker, offset + sizeof(owner));

		if (linker->error)
			return name;
		memcpy(&owner, name - sizeof(owner), sizeof(owner));
		if (owner == instruction)
			return name;
		offset += sizeof(owner) + strlen(name) + 1;
	}
}

static void load_field(struct linker *linker, const char *name)
{
	size_t prefix = strlen("arg");
	bool is_argument = strncmp(name, "arg", prefix) == 0 && name[prefix] >= '0' &&
			   name[prefix] <= '9' && !name[prefix + 1];
	uint8_t number = is_argument ? (uint8_t)(name[prefix] - '0') : 0;
	uint32_t needed = is_argument ? number + 1u : ABI_UNKNOWN_FIELD;

	if (needed > linker->out->argument_count)
		linker->out->argument_count = needed;
	emit_result(linker, ABI_OP_LOAD_REGISTER, TYPE_ARGUMENT);
	emit_byte(linker, number);
}

static void load_context(struct linker *linker, const char *name)
{
	if (strncmp(name, CONTEXT_PREFIX, strlen(CONTEXT_PREFIX)) == 0)
		name += strlen(CONTEXT_PREFIX);
	if (strcmp(name, "vpid") == 0)
		emit_result(linker, ABI_OP_LOAD_PID, TYPE_NUMBER);
	else if (strcmp(name, "vtid") == 0)
		emit_result(linker, ABI_OP_LOAD_TID, TYPE_NUMBER);
	else if (strcmp(name, "cpu_id") == 0)
		emit_result(linker, ABI_OP_LOAD_CPU, TYPE_NUMBER);
	else if (require(linker, strcmp(name, "procname") == 0, -ENOSYS))
		emit_result(linker, ABI_OP_LOAD_COMM, TYPE_STRING);
}

/* The name after a root. Indexes and members would come between it and the load. */
static const char *rooted_name(struct linker *linker)
{
	struct __attribute__((packed)) {
		uint8_t symbol;
		uint16_t name;
		uint8_t load;
	} path = { 0 };

	take(linker, &path, sizeof(path));
	require(linker, path.symbol == UPSTREAM_OP_SYMBOL && path.load == UPSTREAM_OP_LOAD_OBJECT,
		-ENOSYS);
	return name_at(linker, path.name);
}

static void load_number(struct linker *linker)
{
	uint64_t number = 0;

	take(linker, &number, sizeof(number));
	emit_number(linker, number);
	push(linker, (struct value){ .type = TYPE_NUMBER, .is_shift_count = number < WORD_BITS });
}

static void load_pattern(struct linker *linker, bool ends_at_star)
{
	const uint8_t *text = linker->bytes + linker->at;
	const uint8_t *end = memchr(text, '\0', linker->filter->relocations - linker->at);
	size_t length = 0;

	if (!require(linker, end, -EINVAL))
		return;
	linker->at += (size_t)(end - text) + 1;
	while (text[length] && !linker->error) {
		uint8_t byte = text[length++];

		if (byte == '*' && ends_at_star)
			break;
		if (byte == '\\' &&
		    require(linker, text[length] == '\\' || text[length] == '*', -ENOSYS))
			length++;
	}
	require(linker, length <= MAX_PATTERN, -ENOSYS);
	push(linker, (struct value){ .type = TYPE_PATTERN, .pattern = text, .length = length });
}

static void compare(struct linker *linker, uint8_t opcode)
{
	struct value right = pop(linker), left = pop(linker);
	const struct value *pattern = left.pattern ? &left : &right;
	const struct value *subject = left.pattern ? &right : &left;

	if (left.type & right.type & TYPE_NUMBER) {
		emit_result(linker, opcode, TYPE_NUMBER);
		return;
	}
	require(linker, opcode == ABI_OP_EQUAL || opcode == ABI_OP_NOT_EQUAL, -ENOSYS);
	require(linker, subject->type & TYPE_STRING && pattern->type != TYPE_NUMBER, -ENOSYS);
	emit_result(linker, pattern->pattern ? ABI_OP_MATCH_STRING : ABI_OP_EQUAL_STRING,
		    TYPE_NUMBER);
	if (pattern->pattern) {
		emit(linker, pattern->pattern, pattern->length);
		emit_byte(linker, '\0');
	}
	if (opcode == ABI_OP_NOT_EQUAL)
		emit_byte(linker, ABI_OP_NOT);
}

/* Upstream rejects a hit whose shift count is out of range, where our evaluator would wrap it. */
static void combine_bits(struct linker *linker, uint8_t opcode)
{
	bool is_shift = opcode == ABI_OP_SHIFT_LEFT || opcode == ABI_OP_SHIFT_RIGHT;

	require(linker, pop_number(linker).is_shift_count || !is_shift, -ENOSYS);
	pop_number(linker);
	emit_result(linker, opcode, TYPE_NUMBER);
}

static void retype_as_number(struct linker *linker)
{
	pop_number(linker);
	push(linker, (struct value){ .type = TYPE_NUMBER });
}

static void open_jump(struct linker *linker, uint8_t opcode)
{
	uint16_t target = 0;

	take(linker, &target, sizeof(target));
	pop_number(linker);
	emit_byte(linker, opcode);
	if (require(linker, linker->jump_count < MAX_OPEN_JUMPS, -E2BIG))
		linker->jumps[linker->jump_count++] = (struct jump){ target, linker->out->size };
	emit(linker, &target, sizeof(target));
}

static void close_jumps(struct linker *linker)
{
	uint16_t here = (uint16_t)linker->out->size;

	for (size_t i = linker->jump_count; i-- > 0;) {
		if (linker->jumps[i].target != linker->at)
			continue;
		memcpy(linker->out->code + linker->jumps[i].operand, &here, sizeof(here));
		linker->jumps[i] = linker->jumps[--linker->jump_count];
		retype_as_number(linker);
	}
}

/* Gives whether the instruction was one that loads. */
static bool link_load(struct linker *linker, uint8_t opcode)
{
	if (opcode == ABI_OP_LOAD_NUMBER)
		load_number(linker);
	else if (opcode == ABI_OP_LOAD_STRING || opcode == UPSTREAM_OP_LOAD_PATTERN)
		load_pattern(linker, opcode == ABI_OP_LOAD_STRING);
	else if (opcode == UPSTREAM_OP_LOAD_FIELD)
		load_field(linker, relocated_name(linker));
	else if (opcode == UPSTREAM_OP_LOAD_CONTEXT)
		load_context(linker, relocated_name(linker));
	else if (opcode == UPSTREAM_OP_FIELD_ROOT)
		load_field(linker, rooted_name(linker));
	else if (opcode == UPSTREAM_OP_CONTEXT_ROOT)
		load_context(linker, rooted_name(linker));
	else
		return false;
	return true;
}

static void link_instruction(struct linker *linker, uint8_t opcode)
{
	switch (opcode) {
	case ABI_OP_RETURN:
		pop_number(linker);
		emit_byte(linker, opcode);
		break;
	case ABI_OP_SHIFT_RIGHT ... ABI_OP_BIT_XOR:
		combine_bits(linker, opcode);
		break;
	case ABI_OP_EQUAL ... ABI_OP_LESS_EQUAL:
		compare(linker, opcode);
		break;
	case ABI_OP_AND:
	case ABI_OP_OR:
		open_jump(linker, opcode);
		break;
	case ABI_OP_NEGATE:
	case ABI_OP_NOT:
		retype_as_number(linker);
		emit_byte(linker, opcode);
		break;
	case UPSTREAM_OP_BIT_NOT:
		retype_as_number(linker);
		emit_number(linker, UINT64_MAX);
		emit_byte(linker, ABI_OP_BIT_XOR);
		break;
	case UPSTREAM_OP_PLUS:
	case UPSTREAM_OP_CAST_TO_NUMBER:
		retype_as_number(linker);
		break;
	default:
		require(linker, link_load(linker, opcode), -ENOSYS);
	}
}

int abi_filter_link(const struct tally_abi_filter *filter, struct abi_linked_filter *linked)
{
	struct linker linker = { .filter = filter, .bytes = filter->bytecode, .out = linked };

	linked->argument_count = linked->size = 0;
	while (!linker.error && linker.at < filter->relocations) {
		close_jumps(&linker);
		link_instruction(&linker, linker.bytes[linker.at++]);
	}
	if (!require(&linker, linker.jump_count == 0, -EINVAL))
		return linker.error;
	return abi_bytecode_check(linked->code, linked->size);
}
