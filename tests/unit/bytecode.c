#include <errno.h>
#include <string.h>

#include "abi/arch/registers.h"
#include "abi/bytecode.h"
#include "tests/unit/unit.h"
#include "util/alloc.h"

#define PROGRAM(...)                                                                 \
	{                                                                            \
		(const uint8_t[]){ __VA_ARGS__ }, sizeof((uint8_t[]){ __VA_ARGS__ }) \
	}
#define PUSH ABI_OP_LOAD_PID
#define END ABI_OP_RETURN

struct program {
	const uint8_t *code;
	size_t size;
};

static const struct program sound[] = {
	PROGRAM(ABI_OP_LOAD_REGISTER, 15, ABI_OP_EXTEND_SIGNED, 64, END),
	PROGRAM(ABI_OP_LOAD_NUMBER, 1, 2, 3, 4, 5, 6, 7, 8, ABI_OP_DEREFERENCE, 8, END),
	PROGRAM(ABI_OP_LOAD_STRING, 'a', 0, ABI_OP_MATCH_STRING, '*', 0, END),
	PROGRAM(PUSH, ABI_OP_AND, 9, 0, PUSH, ABI_OP_OR, 9, 0, PUSH, END),
	PROGRAM(PUSH, ABI_OP_JUMP_IF_ZERO, 8, 0, PUSH, ABI_OP_JUMP, 9, 0, ABI_OP_FAIL, END),
	PROGRAM(PUSH, ABI_OP_JUMP_IF_ZERO, 6, 0, PUSH, END, PUSH, END),
	PROGRAM(PUSH, PUSH, PUSH, ABI_OP_USER_CALLER, END),
};

static const struct program unsound[] = {
	{ NULL, 0 },
	PROGRAM(END),
	PROGRAM(PUSH),
	PROGRAM(PUSH, PUSH, END),
	PROGRAM(PUSH, END, END),
	PROGRAM(PUSH, 0, END),
	PROGRAM(PUSH, ABI_OP_FAIL + 1, END),
	PROGRAM(PUSH, ABI_OP_ADD, END),
	PROGRAM(PUSH, ABI_OP_ARRAY_TEXT, 4, ABI_BYTECODE_BUFFERS, END),
	PROGRAM(ABI_OP_LOAD_REGISTER),
	PROGRAM(ABI_OP_LOAD_REGISTER, ABI_REGISTER_COUNT, END),
	PROGRAM(ABI_OP_LOAD_NUMBER, 1, 2, END),
	PROGRAM(ABI_OP_LOAD_STRING, 'a', END),
	PROGRAM(PUSH, ABI_OP_EXTEND_UNSIGNED, 0, END),
	PROGRAM(PUSH, ABI_OP_EXTEND_UNSIGNED, 65, END),
	PROGRAM(PUSH, ABI_OP_DEREFERENCE, 3, END),
	/* Jumps back, to themselves, into an operand and past the end. */
	PROGRAM(PUSH, ABI_OP_JUMP_IF_ZERO, 0, 0, PUSH, END),
	PROGRAM(PUSH, ABI_OP_AND, 1, 0, PUSH, END),
	PROGRAM(PUSH, ABI_OP_AND, 5, 0, ABI_OP_LOAD_REGISTER, END, END),
	PROGRAM(PUSH, ABI_OP_AND, 6, 0, PUSH, END),
	/* Two ways in, with different depths. */
	PROGRAM(PUSH, ABI_OP_JUMP_IF_ZERO, 5, 0, PUSH, END),
	PROGRAM(PUSH, ABI_OP_AND, 8, 0, PUSH, ABI_OP_JUMP_IF_ZERO, 8, 0, END),
};

START_TEST(a_sound_program_passes)
{
	ck_assert_int_eq(abi_bytecode_check(sound[_i].code, sound[_i].size), 0);
}
END_TEST

START_TEST(an_unsound_program_is_refused)
{
	ck_assert_int_eq(abi_bytecode_check(unsound[_i].code, unsound[_i].size), -EINVAL);
}
END_TEST

static int check_sum_of(size_t terms)
{
	uint8_t code[4 * ABI_BYTECODE_MAX_DEPTH];

	memset(code, PUSH, terms);
	memset(code + terms, ABI_OP_ADD, terms - 1);
	code[2 * terms - 1] = END;
	return abi_bytecode_check(code, 2 * terms);
}

START_TEST(the_stack_is_bounded)
{
	ck_assert_int_eq(check_sum_of(ABI_BYTECODE_MAX_DEPTH), 0);
	ck_assert_int_eq(check_sum_of(ABI_BYTECODE_MAX_DEPTH + 1), -EINVAL);
}
END_TEST

void add_tests(TCase *tests)
{
	tcase_add_loop_test(tests, a_sound_program_passes, 0, ARRAY_SIZE(sound));
	tcase_add_loop_test(tests, an_unsound_program_is_refused, 0, ARRAY_SIZE(unsound));
	tcase_add_test(tests, the_stack_is_bounded);
}
