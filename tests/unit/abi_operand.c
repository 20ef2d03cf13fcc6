#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "abi/arch/registers.h"
#include "abi/operand.h"
#include "tests/unit/arch/operands.h"
#include "tests/unit/unit.h"

static void describe(FILE *out, const struct abi_operand *operand,
		     const struct abi_operand_symbol *symbol)
{
	static const char *const kinds[] = { "unknown", "value", "register", "memory" };

	fputs(kinds[operand->kind], out);
	if (operand->kind == ABI_OPERAND_UNKNOWN)
		return;
	fprintf(out, " %s%s%u", operand->flags & ABI_OPERAND_SIGNED ? "s" : "u",
		operand->flags & ABI_OPERAND_FLOAT ? "f" : "", operand->size);
	if (operand->flags & ABI_OPERAND_THREAD)
		fputs(" thread", out);
	if (operand->base != ABI_NO_REGISTER)
		fprintf(out, " r%u%s", operand->base, operand->shift == 8 ? ">>8" : "");
	if (operand->index != ABI_NO_REGISTER)
		fprintf(out, " r%u*%u", operand->index, operand->scale);
	if (operand->flags & (ABI_OPERAND_INT_INDEX | ABI_OPERAND_UNSIGNED_INDEX))
		fputs(operand->flags & ABI_OPERAND_INT_INDEX ? " int" : " unsigned", out);
	if (symbol->low_bits)
		fprintf(out, " low%u", symbol->low_bits);
	if (symbol->name)
		fprintf(out, " %s<%.*s>", symbol->thread_local_offset ? "tls" : "",
			(int)symbol->length, symbol->name);
	if (operand->offset)
		fprintf(out, " %+" PRId64, operand->offset);
}

START_TEST(arguments_are_parsed)
{
	const char *cursor = cases[_i][0], *separator = "";
	struct abi_operand_symbol symbol;
	struct abi_operand operand;
	char text[256] = "";
	FILE *out = fmemopen(text, sizeof(text), "w");

	for (; abi_operand_next(&cursor, &operand, &symbol); separator = "; ") {
		fputs(separator, out);
		describe(out, &operand, &symbol);
	}
	fclose(out);
	ck_assert_str_eq(text, cases[_i][1]);
}
END_TEST

static int64_t value_of(const char *argument, uint64_t bits)
{
	struct abi_operand_symbol symbol;
	struct abi_operand operand;

	ck_assert(abi_operand_next(&argument, &operand, &symbol));
	return abi_operand_extend(&operand, bits);
}

START_TEST(values_are_cut_and_extended)
{
	ck_assert_int_eq(value_of(values[_i].argument, values[_i].bits), values[_i].value);
}
END_TEST

START_TEST(spliced_arguments_end_and_stay_in_range)
{
	size_t count = sizeof(cases) / sizeof(*cases);
	uint64_t seed = 1;

	for (int i = 0; i < 50000; i++) {
		const char *head = cases[next_random(&seed) % count][0];
		const char *tail = cases[next_random(&seed) % count][0];
		struct abi_operand_symbol symbol;
		struct abi_operand operand;
		char text[256];
		const char *cursor = text, *before = text;

		snprintf(text, sizeof(text), "%.*s%s", (int)(next_random(&seed) % 40), head,
			 tail + next_random(&seed) % (strlen(tail) + 1));
		for (; abi_operand_next(&cursor, &operand, &symbol); before = cursor) {
			bool addresses = operand.kind == ABI_OPERAND_MEMORY;

			if (cursor <= before || cursor > text + strlen(text) || operand.size > 8 ||
			    operand.size == 0 ||
			    (symbol.name && symbol.name + symbol.length > cursor) ||
			    (addresses && operand.base >= ABI_REGISTER_COUNT &&
			     operand.base != ABI_NO_REGISTER))
				ck_abort_msg("%s", text);
		}
	}
}
END_TEST

void add_tests(TCase *tests)
{
	tcase_add_loop_test(tests, arguments_are_parsed, 0, sizeof(cases) / sizeof(*cases));
	tcase_add_loop_test(tests, values_are_cut_and_extended, 0,
			    sizeof(values) / sizeof(*values));
	tcase_add_test(tests, spliced_arguments_end_and_stay_in_range);
}
