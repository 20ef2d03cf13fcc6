#include "probe/compile/term.h"

#include <string.h>

#define WORD_BITS 64

const struct term *term_new(struct arena *arena, struct term term)
{
	return arena_copy(arena, &term, sizeof(term));
}

const struct term *term_leaf(struct arena *arena, enum abi_opcode opcode, uint64_t operand)
{
	return term_new(arena, (struct term){ .opcode = opcode, .operand = operand });
}

const struct term *term_number(struct arena *arena, uint64_t number)
{
	return term_leaf(arena, ABI_OP_LOAD_NUMBER, number);
}

static bool is_truth(const struct term *term)
{
	switch (term->opcode) {
	case ABI_OP_EQUAL ... ABI_OP_EQUAL_STRING:
	case ABI_OP_LESS_UNSIGNED:
	case ABI_OP_GREATER_UNSIGNED:
	case ABI_OP_MATCH_STRING:
	case ABI_OP_NOT:
	case ABI_OP_AND:
	case ABI_OP_OR:
		return true;
	default:
		return false;
	}
}

const struct term *term_unary(struct arena *arena, enum abi_opcode opcode, const struct term *a)
{
	if (term_is_number(a) && opcode == ABI_OP_NEGATE)
		return term_number(arena, -a->operand);
	if (term_is_number(a) && opcode == ABI_OP_NOT)
		return term_number(arena, !a->operand);
	return term_new(arena, (struct term){ .opcode = opcode, .inputs = { a } });
}

const struct term *term_truth(struct arena *arena, const struct term *a)
{
	return is_truth(a) ? a : term_unary(arena, ABI_OP_NOT, term_unary(arena, ABI_OP_NOT, a));
}

/* Returns false for what is left to the evaluator. */
static bool fold(enum abi_opcode opcode, uint64_t a, uint64_t b, uint64_t *result)
{
	int64_t x = (int64_t)a, y = (int64_t)b;

	switch (opcode) {
#define FOLD(name, possible, expression)                           \
	case ABI_OP_##name:                                        \
		*result = (possible) ? (uint64_t)(expression) : 0; \
		return possible
		FOLD(ADD, true, a + b);
		FOLD(SUBTRACT, true, a - b);
		FOLD(MULTIPLY, true, a * b);
		FOLD(DIVIDE, y > 0, x / y);
		FOLD(REMAINDER, y > 0, x % y);
		FOLD(DIVIDE_UNSIGNED, b != 0, a / b);
		FOLD(REMAINDER_UNSIGNED, b != 0, a % b);
		FOLD(SHIFT_LEFT, true, a << b % WORD_BITS);
		FOLD(SHIFT_RIGHT, true, a >> b % WORD_BITS);
		FOLD(SHIFT_RIGHT_SIGNED, true, x >> b % WORD_BITS);
		FOLD(BIT_AND, true, a & b);
		FOLD(BIT_OR, true, a | b);
		FOLD(BIT_XOR, true, a ^ b);
		FOLD(EQUAL, true, a == b);
		FOLD(NOT_EQUAL, true, a != b);
		FOLD(LESS, true, x < y);
		FOLD(LESS_EQUAL, true, x <= y);
		FOLD(GREATER, true, x > y);
		FOLD(GREATER_EQUAL, true, x >= y);
		FOLD(LESS_UNSIGNED, true, a < b);
		FOLD(GREATER_UNSIGNED, true, a > b);
#undef FOLD
	default:
		return false;
	}
}

static bool changes_nothing(enum abi_opcode opcode, uint64_t b)
{
	switch (opcode) {
	case ABI_OP_ADD:
	case ABI_OP_SUBTRACT:
	case ABI_OP_SHIFT_LEFT:
	case ABI_OP_SHIFT_RIGHT:
	case ABI_OP_SHIFT_RIGHT_SIGNED:
		return b == 0;
	case ABI_OP_MULTIPLY:
	case ABI_OP_DIVIDE:
		return b == 1;
	default:
		return false;
	}
}

static const struct term *short_circuit(struct arena *arena, enum abi_opcode opcode,
					const struct term *a, const struct term *b)
{
	if (term_is_number(a))
		return term_truth(arena, !a->operand == (opcode == ABI_OP_AND) ? a : b);
	return term_new(arena,
			(struct term){ .opcode = opcode, .inputs = { a, term_truth(arena, b) } });
}

const struct term *term_binary(struct arena *arena, enum abi_opcode opcode, const struct term *a,
			       const struct term *b)
{
	uint64_t folded;

	if (opcode == ABI_OP_AND || opcode == ABI_OP_OR)
		return short_circuit(arena, opcode, a, b);
	if (term_is_number(b) && opcode == ABI_OP_ADD) {
		if (a->opcode == ABI_OP_LOAD_ADDRESS)
			return term_leaf(arena, a->opcode, a->operand + b->operand);
		if (a->opcode == ABI_OP_ADD && term_is_number(a->inputs[1])) {
			b = term_number(arena, a->inputs[1]->operand + b->operand);
			a = a->inputs[0];
		}
	}
	if (term_is_number(b) && changes_nothing(opcode, b->operand))
		return a;
	if (term_is_number(a) && term_is_number(b) && fold(opcode, a->operand, b->operand, &folded))
		return term_number(arena, folded);
	return term_new(arena, (struct term){ .opcode = opcode, .inputs = { a, b } });
}

const struct term *term_with_number(struct arena *arena, enum abi_opcode opcode,
				    const struct term *a, uint64_t b)
{
	return term_binary(arena, opcode, a, term_number(arena, b));
}

const struct term *term_choose(struct arena *arena, const struct term *condition,
			       const struct term *a, const struct term *b)
{
	if (term_is_number(condition))
		return condition->operand ? a : b;
	return term_new(arena, (struct term){ .opcode = ABI_OP_JUMP_IF_ZERO,
					      .inputs = { condition, a, b } });
}

/* How many low bits may be other than zero. */
static uint64_t unsigned_width(const struct term *term)
{
	if (term->opcode == ABI_OP_EXTEND_UNSIGNED)
		return term->operand;
	if (term->opcode == ABI_OP_DEREFERENCE)
		return 8 * term->operand;
	return is_truth(term) ? 1 : WORD_BITS;
}

const struct term *term_extend(struct arena *arena, const struct term *a, unsigned bits,
			       bool is_signed)
{
	bool extended = a->opcode == ABI_OP_EXTEND_SIGNED || a->opcode == ABI_OP_EXTEND_UNSIGNED;
	unsigned spare = WORD_BITS - bits;

	if (!spare || unsigned_width(a) + is_signed <= bits ||
	    (is_signed && a->opcode == ABI_OP_EXTEND_SIGNED && a->operand <= bits))
		return a;
	if (term_is_number(a)) {
		uint64_t high = a->operand << spare;

		return term_number(arena,
				   is_signed ? (uint64_t)((int64_t)high >> spare) : high >> spare);
	}
	struct term term = {
		.opcode = is_signed ? ABI_OP_EXTEND_SIGNED : ABI_OP_EXTEND_UNSIGNED,
		.operand = bits,
		.inputs = { extended && a->operand >= bits ? a->inputs[0] : a },
	};

	return term_new(arena, term);
}

bool term_can_be_negative(const struct term *term)
{
	if (term->opcode == ABI_OP_JUMP_IF_ZERO)
		return term_can_be_negative(term->inputs[1]) ||
		       term_can_be_negative(term->inputs[2]);
	return term_is_number(term) ? (int64_t)term->operand < 0
				    : unsigned_width(term) == WORD_BITS;
}

const struct term *term_negative_int(struct arena *arena, const struct term *a, unsigned bits)
{
	const struct term *high = term_with_number(arena, ABI_OP_SHIFT_RIGHT, a, bits);

	return term_choose(arena, term_with_number(arena, ABI_OP_EQUAL, high, UINT32_MAX >> bits),
			   term_extend(arena, a, 32, true), a);
}

const struct term *term_read(struct arena *arena, const struct term *address, unsigned size)
{
	unsigned first = size >= 8 ? 8 : size >= 4 ? 4 : size >= 2 ? 2 : 1;
	struct term read = { .opcode = ABI_OP_DEREFERENCE,
			     .operand = first,
			     .inputs = { address } };

	if (first == size)
		return term_new(arena, read);

	const struct term *rest =
		term_read(arena, term_with_number(arena, ABI_OP_ADD, address, first), size - first);

	return term_binary(arena, ABI_OP_BIT_OR, term_new(arena, read),
			   term_with_number(arena, ABI_OP_SHIFT_LEFT, rest, 8 * (uint64_t)first));
}

void bytecode_append(bytecode_t *code, const void *bytes, size_t size)
{
	for (size_t i = 0; i < size; i++)
		vector_push(code, ((const uint8_t *)bytes)[i]);
}

/* Gives the offset of the target, for land_jump(). */
static size_t emit_jump(bytecode_t *code, enum abi_opcode opcode)
{
	bytecode_append(code, (uint8_t[]){ (uint8_t)opcode, 0, 0 }, 1 + sizeof(uint16_t));
	return code->count - sizeof(uint16_t);
}

static void land_jump(bytecode_t *code, size_t target)
{
	memcpy(code->items + target, &(uint16_t){ (uint16_t)code->count }, sizeof(uint16_t));
}

static void emit_instruction(bytecode_t *code, const struct term *term, unsigned buffer)
{
	uint8_t opcode = (uint8_t)term->opcode;

	vector_push(code, opcode);
	if (term->text)
		bytecode_append(code, term->text, strlen(term->text) + 1);
	else if (opcode == ABI_OP_ARRAY_TEXT)
		bytecode_append(code, (uint8_t[]){ (uint8_t)term->operand, (uint8_t)buffer }, 2);
	else
		bytecode_append(code, &term->operand, abi_bytecode_length(&opcode, 1) - 1);
}

/* `buffer` is the first that no string on the stack may be in. */
static void emit(bytecode_t *code, const struct term *term, unsigned buffer)
{
	bool chooses = term->opcode == ABI_OP_JUMP_IF_ZERO;

	/* Shared terms are written out each time, which could go on for very long. */
	if (code->count > UINT16_MAX)
		return;
	if (!chooses && term->opcode != ABI_OP_AND && term->opcode != ABI_OP_OR) {
		for (size_t i = 0; i < TERM_MAX_INPUTS && term->inputs[i]; i++)
			emit(code, term->inputs[i],
			     buffer + (i && term->opcode == ABI_OP_EQUAL_STRING));
		emit_instruction(code, term, buffer);
		return;
	}
	emit(code, term->inputs[0], buffer);

	size_t skip = emit_jump(code, term->opcode);

	emit(code, term->inputs[1], buffer);
	if (chooses) {
		size_t otherwise = skip;

		skip = emit_jump(code, ABI_OP_JUMP);
		land_jump(code, otherwise);
		emit(code, term->inputs[2], buffer);
	}
	land_jump(code, skip);
}

bool term_emit(const struct term *term, bytecode_t *code)
{
	code->count = 0;
	emit(code, term, 0);
	vector_push(code, ABI_OP_RETURN);
	return code->count <= UINT16_MAX && abi_bytecode_check(code->items, code->count) == 0;
}
