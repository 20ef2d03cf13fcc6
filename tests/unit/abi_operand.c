#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "abi/operand.h"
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
	if (symbol->name)
		fprintf(out, " %s<%.*s>", symbol->thread_local_offset ? "tls" : "",
			(int)symbol->length, symbol->name);
	if (operand->offset)
		fprintf(out, " %+" PRId64, operand->offset);
}

static const char *const cases[][2] = {
	{ "", "" },
	{ "8@%rdx -4@%r13d  2@%r15w 1@%sil ",
	  "register u8 r1; register s4 r13; register u2 r15; register u1 r4" },
	{ "1@%ah -1@%bh -1@%cl", "register u1 r0>>8; register s1 r3>>8; register s1 r2" },
	{ "8f@%rdi 4f@%xmm15 -8@%eax", "register uf8 r5; register uf4 r32; register s4 r0" },
	{ "8@-80(%rbx) 8@(%rsp) 4@0x1F(%rbp)", "memory u8 r3 -80; memory u8 r7; memory u4 r6 +31" },
	{ "1@$0 -4@$-5 8@$010", "value u1; value s4 -5; value u8 +8" },
	{ "8@$18446744073709551615 8@$18446744073709551616", "value u8 -1; unknown" },
	{ "8@$.LC0 8@$table+16", "value u8 <.LC0>; value u8 <table> +16" },
	{ "-4@NBuffers(%rip) -4@40+Stats(%rip)", "memory s4 <NBuffers>; memory s4 <Stats> +40" },
	{ "-4@st-4(%rip) 8f@.LC1(%rip) 4@count.0",
	  "memory s4 <st> -4; memory uf8 <.LC1>; memory u4 <count.0>" },
	{ "-8@(%rsi,%r9,8) -8@arr(,%r9,8)", "memory s8 r4 r9*8; memory s8 r9*8 <arr>" },
	{ "1@3(%rax,%rcx) 1@(,%rcx)", "memory u1 r0 r2*1 +3; memory u1 r2*1" },
	{ "-4@%fs:tl@tpoff 8@%fs:(%rax)", "memory s4 thread tls<tl>; memory u8 thread r0" },
	{ "4@%fs:8+tl@TPOFF 8@%fs:40", "memory u4 thread tls<tl> +8; memory u8 thread +40" },
	{ "4@%fs:tl@tpoff+4(,%rdi,4) 4@tl@tpoff(%rax)",
	  "memory u4 thread r5*4 tls<tl> +4; memory u4 r0 tls<tl>" },
	{ "-4@DWORD PTR gv[rip] -4@edi -4@-5", "memory s4 <gv>; register s4 r5; value s4 -5" },
	{ "8@QWORD PTR [rsi+r9*8] 2@WORD PTR -20[rbp]", "memory u8 r4 r9*8; memory u2 r6 -20" },
	{ "8@qword ptr [rsi + 8*r9 - 16] 4@dword ptr [rip + gv+4]",
	  "memory u8 r4 r9*8 -16; memory u4 <gv> +4" },
	{ "-8@QWORD PTR arr[0+rax*8] -4@DWORD PTR fs:tl@tpoff",
	  "memory s8 r0*8 <arr>; memory s4 thread tls<tl>" },
	{ "8@OFFSET FLAT:.LC0 8@offset gv 8@offset",
	  "value u8 <.LC0>; value u8 <gv>; memory u8 <offset>" },
	{ "%rdi $3", "register u8 r5; value u8 +3" },
	{ "8@%nonesuch 8@%rax 16@%xmm0 3@%eax 8@",
	  "unknown; register u8 r0; unknown; unknown; unknown" },
	{ "8@8(%rip) 8@%rip 8@x@GOTPCREL(%rip) 8@%gs:0", "unknown; unknown; unknown; unknown" },
	{ "8@(%eax) 8@(%rax,%rbx,3) 8@(%rax,%rbx,0) 8@(%rax",
	  "unknown; unknown; unknown; unknown" },
	{ "8@a-b(%rip) 8@$1x 8@%rax junk 8@()", "unknown; unknown; unknown; unknown" },
};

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
	ck_assert_int_eq(value_of("-1@%ah", 0x12fe34), -2);
	ck_assert_int_eq(value_of("1@%ah", 0x12fe34), 0xfe);
	ck_assert_int_eq(value_of("-4@%eax", 0x1ffffffff), -1);
	ck_assert_int_eq(value_of("4@%rax", UINT64_MAX), UINT32_MAX);
	ck_assert_int_eq(value_of("-8@%rax", UINT64_MAX), -1);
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
			    (addresses && operand.base > 15 && operand.base != ABI_NO_REGISTER))
				ck_abort_msg("%s", text);
		}
	}
}
END_TEST

void add_tests(TCase *tests)
{
	tcase_add_loop_test(tests, arguments_are_parsed, 0, sizeof(cases) / sizeof(*cases));
	tcase_add_test(tests, values_are_cut_and_extended);
	tcase_add_test(tests, spliced_arguments_end_and_stay_in_range);
}
