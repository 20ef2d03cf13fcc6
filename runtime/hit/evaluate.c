#include "runtime/hit/evaluate.h"

#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "abi/event.h"
#include "runtime/hit/addresses.h"

#define WORD_BITS 64

typedef uint16_t unaligned_16 __attribute__((aligned(1), may_alias));
typedef uint64_t unaligned_64 __attribute__((aligned(1), may_alias));

/* Each of these steps `*code` past the instructions that it looks for, if they are there. */

static int32_t take_addition(const uint8_t **code)
{
	const uint8_t *operand = *code + 1;
	int64_t number =
		**code == ABI_OP_LOAD_NUMBER ? (int64_t) * (const unaligned_64 *)operand : 0;

	if (!number || number != (int32_t)number || operand[sizeof(number)] != ABI_OP_ADD)
		return 0;
	*code = operand + sizeof(number) + 1;
	return (int32_t)number;
}

static bool take(const uint8_t **code, enum abi_opcode opcode)
{
	if (**code != opcode)
		return false;
	++*code;
	return true;
}

static bool take_operand(const uint8_t **code, enum abi_opcode opcode, uint8_t *operand)
{
	if (!take(code, opcode))
		return false;
	*operand = *(*code)++;
	return true;
}

static enum source_kind take_plain_value(const uint8_t **code, struct source *source)
{
	uint8_t bits = WORD_BITS;

	if (take(code, ABI_OP_LOAD_PID))
		return SOURCE_PID;
	if (take(code, ABI_OP_LOAD_TID))
		return SOURCE_TID;
	if (take(code, ABI_OP_LOAD_CPU))
		return SOURCE_CPU;
	if (!take_operand(code, ABI_OP_LOAD_REGISTER, &source->number))
		return SOURCE_PROGRAM;
	source->offset = take_addition(code);
	take_operand(code, ABI_OP_DEREFERENCE, &source->size);
	source->is_signed = take_operand(code, ABI_OP_EXTEND_SIGNED, &bits);
	if (!source->is_signed)
		take_operand(code, ABI_OP_EXTEND_UNSIGNED, &bits);
	source->unused_bits = WORD_BITS - bits;
	source->addend = take_addition(code);
	if (source->size)
		return SOURCE_MEMORY;
	return source->offset || source->addend ? SOURCE_SUM : SOURCE_REGISTER;
}

struct source source_from(const struct abi_table *table, const struct abi_program *program,
			  uintptr_t bias)
{
	const uint8_t *code = (const uint8_t *)table->data + program->code;
	struct source source = { .bias = bias, .type = (uint8_t)program->type };

	if (program->size) {
		source.code = code;
		source.kind = (uint8_t)take_plain_value(&code, &source);
		if (*code != ABI_OP_RETURN)
			source.kind = SOURCE_PROGRAM;
	}
	return source;
}

/* NOLINTBEGIN(clang-analyzer-core.*): abi_bytecode_check() has seen to the stack */

/* Leaves whether they are equal in `*left`. */
static bool compare_strings(uint64_t *left, uint64_t right)
{
	for (uint64_t at = 0;; at += sizeof(at)) {
		uint64_t a, b, zeroes;

		if (!peek_string_word(*left + at, &a) || !peek_string_word(right + at, &b))
			return false;
		zeroes = zero_bytes(a);
		a = (a ^ b) & (zeroes ^ (zeroes - 1));
		if (a || zeroes) {
			*left = !a;
			return true;
		}
	}
}

/* Leaves the answer in `*string`. */
static __attribute__((noinline)) bool match_string(uint64_t *string, const char *pattern)
{
	uint64_t words[PEEK_STRING_WORDS];

	if (!peek_string(*string, words))
		return false;
	*string = abi_pattern_matches(pattern, (const char *)words);
	return true;
}

/* Leaves the address of the copy in `*array`. */
static bool copy_array_text(uint64_t *array, unsigned int size, char *buffer)
{
	uint64_t word = UINT64_MAX;

	for (unsigned int at = 0; at < size && !zero_bytes(word); at += sizeof(word)) {
		if (!peek_number(*array + at, size - at < sizeof(word) ? size - at : sizeof(word),
				 &word))
			return false;
		*(unaligned_64 *)(buffer + at) = word;
	}
	buffer[size] = '\0';
	*array = (uintptr_t)buffer;
	return true;
}

/* Leaves the result in `*left`. */
static bool divide(enum abi_opcode opcode, uint64_t *left, uint64_t right)
{
	bool wants_quotient = opcode == ABI_OP_DIVIDE || opcode == ABI_OP_DIVIDE_UNSIGNED;

	if (!right)
		return false;
	if (opcode == ABI_OP_DIVIDE_UNSIGNED || opcode == ABI_OP_REMAINDER_UNSIGNED)
		*left = wants_quotient ? *left / right : *left % right;
	else if (right == UINT64_MAX) /* the processor traps on the lowest number over -1 */
		*left = wants_quotient ? -*left : 0;
	else
		*left = (uint64_t)(wants_quotient ? (int64_t)*left / (int64_t)right
						  : (int64_t)*left % (int64_t)right);
	return true;
}

/* The operations that are seldom hot. `top` is the top of the whole stack, in memory. */
static __attribute__((noinline)) uint64_t *step_slowly(const uint8_t **pc, uint64_t *top,
						       struct hit *hit)
{
	enum abi_opcode opcode = (*pc)[-1];
	const char *text = (const char *)*pc;

	switch (opcode) {
	case ABI_OP_EQUAL_STRING:
		return compare_strings(top - 1, *top) ? top - 1 : NULL;
	case ABI_OP_MATCH_STRING:
		*pc += strlen(text) + 1;
		return match_string(top, text) ? top : NULL;
	case ABI_OP_ARRAY_TEXT:
		*pc += 2;
		return copy_array_text(top, (*pc)[-2], hit->arrays[(*pc)[-1]]) ? top : NULL;
	case ABI_OP_LOAD_STRING:
		*pc += strlen(text) + 1;
		*++top = (uintptr_t)text;
		return top;
	case ABI_OP_DEREFERENCE:
		return peek_number(*top, *(*pc)++, top) ? top : NULL;
	case ABI_OP_LOAD_PID:
		*++top = identity_pid();
		return top;
	case ABI_OP_LOAD_TID:
		*++top = identity_tid();
		return top;
	case ABI_OP_LOAD_CPU:
		*++top = (uint64_t)sched_getcpu();
		return top;
	case ABI_OP_LOAD_COMM:
		*++top = (uintptr_t)hit->comm;
		return system_call(SYS_prctl, PR_GET_NAME, hit->comm) == 0 ? top : NULL;
	case ABI_OP_SYMBOL_NAME:
		*top = (uintptr_t)address_function(*top);
		return top;
	case ABI_OP_USER_CALLER:
		top -= 2;
		*top = address_user_caller(top[0], top[1], top[2]);
		return top;
	default:
		return NULL;
	}
}

/* The top of the stack is kept in `top`, and the rest ends at `below`. */
#define PUSH(value) (*++below = top, top = (value))
#define BINARY(opcode, result)   \
	case opcode:             \
		left = *below--; \
		top = (result);  \
		break

bool evaluate(const uint8_t *code, uintptr_t bias, struct hit *hit, uint64_t *result)
{
	uint64_t stack[ABI_BYTECODE_MAX_DEPTH + 2], *below = stack, top = 0, left;
	const uint8_t *pc = code, *slow_pc;

	for (;;) {
		switch (*pc++) {
			BINARY(ABI_OP_MULTIPLY, left * top);
			BINARY(ABI_OP_ADD, left + top);
			BINARY(ABI_OP_SUBTRACT, left - top);
			BINARY(ABI_OP_SHIFT_LEFT, left << top % WORD_BITS);
			BINARY(ABI_OP_SHIFT_RIGHT, left >> top % WORD_BITS);
			BINARY(ABI_OP_SHIFT_RIGHT_SIGNED,
			       (uint64_t)((int64_t)left >> top % WORD_BITS));
			BINARY(ABI_OP_BIT_AND, left & top);
			BINARY(ABI_OP_BIT_OR, left | top);
			BINARY(ABI_OP_BIT_XOR, left ^ top);
			BINARY(ABI_OP_EQUAL, left == top);
			BINARY(ABI_OP_NOT_EQUAL, left != top);
			BINARY(ABI_OP_GREATER, (int64_t)left > (int64_t)top);
			BINARY(ABI_OP_LESS, (int64_t)left < (int64_t)top);
			BINARY(ABI_OP_GREATER_EQUAL, (int64_t)left >= (int64_t)top);
			BINARY(ABI_OP_LESS_EQUAL, (int64_t)left <= (int64_t)top);
			BINARY(ABI_OP_GREATER_UNSIGNED, left > top);
			BINARY(ABI_OP_LESS_UNSIGNED, left < top);
		case ABI_OP_DIVIDE:
		case ABI_OP_REMAINDER:
		case ABI_OP_DIVIDE_UNSIGNED:
		case ABI_OP_REMAINDER_UNSIGNED:
			left = *below--;
			if (!divide(pc[-1], &left, top))
				return false;
			top = left;
			break;
		case ABI_OP_RETURN:
			*result = top;
			return true;
		case ABI_OP_NEGATE:
			top = -top;
			break;
		case ABI_OP_NOT:
			top = !top;
			break;
		case ABI_OP_EXTEND_SIGNED:
			top = extend(top, WORD_BITS - *pc++, true);
			break;
		case ABI_OP_EXTEND_UNSIGNED:
			top = extend(top, WORD_BITS - *pc++, false);
			break;
		case ABI_OP_JUMP:
			pc = code + *(const unaligned_16 *)pc;
			break;
		case ABI_OP_JUMP_IF_ZERO:
			pc = top ? pc + sizeof(uint16_t) : code + *(const unaligned_16 *)pc;
			top = *below--;
			break;
		case ABI_OP_AND:
		case ABI_OP_OR:
			top = top != 0;
			if (top == (pc[-1] == ABI_OP_OR)) {
				pc = code + *(const unaligned_16 *)pc;
			} else {
				pc += sizeof(uint16_t);
				top = *below--;
			}
			break;
		case ABI_OP_LOAD_NUMBER:
			PUSH(*(const unaligned_64 *)pc);
			pc += sizeof(uint64_t);
			break;
		case ABI_OP_LOAD_ADDRESS:
			PUSH(bias + *(const unaligned_64 *)pc);
			pc += sizeof(uint64_t);
			break;
		case ABI_OP_LOAD_REGISTER:
			PUSH(hit->registers->value[*pc++]);
			break;
		case ABI_OP_LOAD_ENTRY_REGISTER:
			PUSH(hit->at_entry->value[*pc++]);
			break;
		case ABI_OP_LOAD_ELAPSED:
			PUSH(hit->elapsed_ns);
			break;
		case ABI_OP_LOAD_THREAD_POINTER:
			PUSH((uintptr_t)__builtin_thread_pointer());
			break;
		default:
			*++below = top;
			slow_pc = pc;
			below = step_slowly(&slow_pc, below, hit);
			if (!below)
				return false;
			pc = slow_pc;
			top = *below--;
		}
	}
}

/* NOLINTEND(clang-analyzer-core.*) */
