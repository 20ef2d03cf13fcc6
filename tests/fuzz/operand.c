/* A marker's argument string. This is built once with each processor's syntax. */
#include "abi/operand.h"

#include "tests/fuzz/fuzz.h"

#define GENERAL_REGISTERS 32 /* at most, on any processor */

static bool is_general(uint8_t number)
{
	return number < GENERAL_REGISTERS || number == ABI_NO_REGISTER;
}

static void check(const struct abi_operand *operand)
{
	require(operand->kind <= ABI_OPERAND_MEMORY);
	require(operand->size <= sizeof(uint64_t) && __builtin_popcount(operand->size) == 1);
	require(operand->kind != ABI_OPERAND_MEMORY ||
		(is_general(operand->base) && is_general(operand->index) && operand->scale));
	require(operand->kind != ABI_OPERAND_REGISTER || operand->base != ABI_NO_REGISTER);
	abi_operand_extend(operand, (uint64_t)operand->offset);
}

/* What follows an argument has no bearing on it. */
static void check_alone(const char *start, const char *end, const struct abi_operand *operand)
{
	char *text = xstrndup(start, (size_t)(end - start));
	struct abi_operand_symbol symbol;
	struct abi_operand alone;
	const char *cursor = text;

	require(abi_operand_next(&cursor, &alone, &symbol) && !*cursor);
	require(memcmp(&alone, operand, sizeof(alone)) == 0);
	free(text);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
	char *text = input_text(&(struct input){ bytes, size });
	const char *start = text, *cursor = text;
	struct abi_operand_symbol symbol;
	struct abi_operand operand;

	for (; abi_operand_next(&cursor, &operand, &symbol); start = cursor) {
		require(cursor > start);
		require(!symbol.name || (symbol.length && symbol.name >= start &&
					 symbol.name + symbol.length <= cursor));
		check(&operand);
		check_alone(start, cursor, &operand);
	}
	free(text);
	return 0;
}
