/* The search for calls of a function, which skips most bytes eight at a time. */
#include <stdlib.h>
#include <string.h>

#include "runtime/arch/arch.h"
#include "tests/unit/unit.h"

static uint8_t *fixed;

bool arch_fix(uint8_t *field, uintptr_t origin, uintptr_t target)
{
	ck_assert(origin == (uintptr_t)field + sizeof(int32_t) && target == 42);
	fixed = field;
	return true;
}

START_TEST(a_branch_is_found_wherever_it_lies)
{
	uint64_t seed = 1;

	for (int round = 0; round < 20000; round++) {
		size_t size = ARCH_JUMP_SIZE + next_random(&seed) % 64;
		uint8_t *code = malloc(size);
		uint8_t *branch = code + next_random(&seed) % (size - ARCH_JUMP_SIZE + 1);
		int32_t distance = (int32_t)next_random(&seed);
		uintptr_t target = (uintptr_t)branch + ARCH_JUMP_SIZE + (uintptr_t)distance;
		uint8_t opcode = (uint8_t)(0xe7 + round % 4);
		bool is_branch = opcode == 0xe8 || opcode == 0xe9;

		for (size_t i = 0; i < size; i++)
			code[i] = (uint8_t)next_random(&seed);
		*branch = opcode;
		memcpy(branch + 1, &distance, sizeof(distance));
		fixed = NULL;
		ck_assert_uint_eq(arch_retarget_calls(code, size, target, 42), is_branch);
		ck_assert_ptr_eq(fixed, is_branch ? branch + 1 : NULL);
		free(code);
	}
}
END_TEST

void add_tests(TCase *tests)
{
	tcase_add_test(tests, a_branch_is_found_wherever_it_lies);
}
