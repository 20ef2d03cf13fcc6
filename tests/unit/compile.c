#include "probe/compile/compile.h"

#include <errno.h>
#include <string.h>

#include "abi/bytecode.h"
#include "probe/compile/needs.h"
#include "probe/compile/upstream_types.h"
#include "tests/unit/arch/arguments.h"
#include "tests/unit/unit.h"

#define NUMBER(low) ABI_OP_LOAD_NUMBER, low, 0, 0, 0, 0, 0, 0, 0
#define CODE(...) { __VA_ARGS__, ABI_OP_RETURN }, sizeof((uint8_t[]){ __VA_ARGS__ }) + 1

static struct rule_set rules;
static struct table_builder table;
static struct program_store store = { .table = &table };
static struct compile_report report;

static const struct rule *parse(const char *text)
{
	struct error error;

	ck_assert_msg(rule_set_add(&rules, text, &error) == 0, "%s", error.text);
	return &rules.rules.items[rules.rules.count - 1];
}

static int no_debug_info(void *owner, struct debug_info **info, struct error *error)
{
	(void)owner;
	*info = NULL;
	return error_set(error, -ENOENT, "there is no debug information");
}

static struct abi_binding compile(const char *text, enum site_kind kind, const char *arguments)
{
	struct site_module module = { .open_debug_info = no_debug_info };
	struct expression_site site = { &module, kind, .arguments = arguments };
	struct abi_binding binding = { 0 };

	compile_binding(&store, parse(text), &site, &binding, &report);
	return binding;
}

static const struct {
	const char *rule;
	const char *arguments; /* of a marker, or NULL for a function's entry */
	enum abi_value_type type;
	uint8_t code[32];
	size_t size;
} plain[] = {
	{ "f by arg0", NULL, ABI_VALUE_SIGNED, CODE(ABI_OP_LOAD_REGISTER, FIRST) },
	{ "f by str(arg1)", NULL, ABI_VALUE_STRING, CODE(ABI_OP_LOAD_REGISTER, SECOND) },
	{ "f by (void *)arg0", NULL, ABI_VALUE_POINTER, CODE(ABI_OP_LOAD_REGISTER, FIRST) },
	{ "f by (long)(int)arg0 * (3 - 2) + 0", NULL, ABI_VALUE_SIGNED,
	  CODE(ABI_OP_LOAD_REGISTER, FIRST, ABI_OP_EXTEND_SIGNED, 32) },
	{ "f by (u8)(int)arg0", NULL, ABI_VALUE_UNSIGNED,
	  CODE(ABI_OP_LOAD_REGISTER, FIRST, ABI_OP_EXTEND_UNSIGNED, 8) },
	{ "f by 1 ? (2 << 3) + 'a' % 7 : arg0", NULL, ABI_VALUE_SIGNED, CODE(NUMBER(22)) },
	{ "f by 0 && arg0", NULL, ABI_VALUE_SIGNED, CODE(NUMBER(0)) },
	{ "f by ((u16 *)arg0 + 2)[1]", NULL, ABI_VALUE_UNSIGNED,
	  CODE(ABI_OP_LOAD_REGISTER, FIRST, NUMBER(6), ABI_OP_ADD, ABI_OP_DEREFERENCE, 2) },
	{ "sdt:a:b by arg1", "8@0 -4@" SECOND_NAME, ABI_VALUE_SIGNED,
	  CODE(ABI_OP_LOAD_REGISTER, SECOND, ABI_OP_EXTEND_SIGNED, 32) },
	{ "sdt:a:b by arg0", "1@-1", ABI_VALUE_UNSIGNED, CODE(NUMBER(255)) },
};

START_TEST(plain_things_stay_plain)
{
	struct abi_binding binding =
		compile(plain[_i].rule, plain[_i].arguments ? SITE_MARKER : SITE_ENTRY,
			plain[_i].arguments);
	struct abi_program label = table.labels.items[binding.labels.first];

	ck_assert_int_eq(report.outcome, COMPILE_DONE);
	ck_assert_uint_eq(label.type, plain[_i].type);
	ck_assert_uint_eq(label.size, plain[_i].size);
	ck_assert_mem_eq(table.data.items + label.code, plain[_i].code, label.size);
}
END_TEST

START_TEST(equal_programs_are_stored_once)
{
	compile("f if arg1 > 2 by arg0, str(arg1)", SITE_ENTRY, NULL);

	size_t data = table.data.count, labels = table.labels.count;

	compile("g if arg1 > 1 + 1 by arg0, str(arg1) sum arg0", SITE_ENTRY, NULL);
	ck_assert_uint_eq(table.data.count, data);
	ck_assert_uint_eq(table.labels.count, labels);
}
END_TEST

START_TEST(an_exit_needs_the_entry_only_for_registers)
{
	compile("f%return if retval by caller, pid, arg9", SITE_EXIT, NULL);
	ck_assert(!report.needs_entry);
	compile("f%return by arg5", SITE_EXIT, NULL);
	ck_assert(report.needs_entry);
}
END_TEST

START_TEST(a_program_fails_where_its_problem_is)
{
	struct abi_binding binding = compile("f+4 sum arg0", SITE_INSTRUCTION, NULL);

	ck_assert_int_eq(report.outcome, COMPILE_MISTAKE);
	ck_assert_uint_eq(report.span.start, strlen("f+4 sum "));
	ck_assert_uint_eq((uint8_t)table.data.items[binding.amount.code], ABI_OP_FAIL);
}
END_TEST

static const struct {
	const char *rule, *words;
} mistakes[] = {
	{ "f if str(x)", "is a string" },
	{ "f by comm + 1", "is a string" },
	{ "f if comm < \"b\"", "compares only" },
	{ "f by x ? \"a\" : 1", "not a string" },
	{ "f by str(a, b)", "one address" },
	{ "f by pid.x", "not a struct" },
	{ "f by *pid", "not a pointer" },
	{ "f by &pid", "no address" },
	{ "f by *(void *)x", "void" },
	{ "f by (char *)x + (char *)y", "cannot be added" },
	{ "f by x % 0", "by zero" },
	{ "f if retval time to g", "not known at the entry" },
	{ "f by pid*(pid*(pid*(pid*(pid*(pid*(pid*(pid*(pid*(pid*(pid*(pid*(pid*(pid*(pid*(pid*pid)))))))))))))))",
	  "too complex" },
};

START_TEST(a_mistake_is_found_without_a_site)
{
	struct error error;

	ck_assert_int_eq(rule_check(parse(mistakes[_i].rule), &error), -EINVAL);
	ck_assert_msg(strstr(error.text, mistakes[_i].words), "%s", error.text);
}
END_TEST

static const struct {
	const char *rule;
	bool uses_spans, can_be_negative;
} sound[] = {
	{ "f if a->b[c].d == \"x\" && !*e by &f->g - h, (struct i *)j", false, false },
	{ "f sum arg0", false, true },
	{ "f sum (u32)arg0", false, false },
	{ "f sum arg0 > 3", false, false },
	{ "f sum arg0 ? 1 : 2", false, false },
	{ "f sum arg0 ? 1 : -1", false, true },
	{ "f%return by caller", false, false },
	{ "f%return by arg0", true, false },
	{ "f hist retval", true, true },
	{ "f:3 by retval", false, false },
	{ "f time", true, false },
	{ "f time to g", true, false },
};

START_TEST(what_a_rule_needs_is_known_without_a_site)
{
	const struct rule *rule = parse(sound[_i].rule);
	struct error error;

	ck_assert_msg(rule_check(rule, &error) == 0, "%s", error.text);
	ck_assert_int_eq(rule_uses_spans(rule), sound[_i].uses_spans);
	ck_assert_int_eq(rule_amount_can_be_negative(rule), sound[_i].can_be_negative);
}
END_TEST

static struct upstream_integer type_by_name(const char *name, const void *context)
{
	(void)context;
	return (struct upstream_integer){ (unsigned)strtoul(name + 1, NULL, 10) / 8, *name == 'i' };
}

static const struct {
	const char *filter, *difference;
} upstream_filters[] = {
	{ "i32v < -2 || i32v >= 3 * 4", "" },
	{ "u32v > 10 && u8v > -1 && i64v < u32v && -i16v == 4", "" },
	{ "u64v == -1 || (u64v >> 4 & 3) > 1 || (long)u64v > 10", "" },
	{ "u32v & ~1 && u16v << 8 > 5 && (long)((u64)i32v >> 60) == 15", "" },
	{ "str(text) == \"a\" && loglevel <= INFO", "" },
	{ "i32v && u64v > 10", "u64v > 10" },
	{ "u32v == -1", "u32v == -1" },
	{ "i32v < u32v", "i32v < u32v" },
	{ "i32v < 5ul", "i32v < 5ul" },
	{ "i32v >> 1 < 0", "i32v >> 1" },
	{ "u32v << 1 > 7", "u32v << 1" },
	{ "~u32v == 0", "~u32v" },
	{ "i64v == 0xffffffff + 1", "0xffffffff + 1" },
};

START_TEST(what_upstream_would_compute_otherwise_is_found)
{
	char *text = xasprintf("ust:a:b if %s", upstream_filters[_i].filter);
	const struct rule *rule = parse(text);
	const struct expression *node = upstream_find_difference(rule, type_by_name, NULL);
	struct span span = node ? node->span : (struct span){ 0 };
	char *found = xstrndup(rule->text + span.start, span.end - span.start);

	ck_assert_str_eq(found, upstream_filters[_i].difference);
	free(found);
	free(text);
}
END_TEST

void add_tests(TCase *tests)
{
	tcase_add_loop_test(tests, what_upstream_would_compute_otherwise_is_found, 0,
			    ARRAY_SIZE(upstream_filters));
	tcase_add_loop_test(tests, plain_things_stay_plain, 0, ARRAY_SIZE(plain));
	tcase_add_test(tests, equal_programs_are_stored_once);
	tcase_add_test(tests, an_exit_needs_the_entry_only_for_registers);
	tcase_add_test(tests, a_program_fails_where_its_problem_is);
	tcase_add_loop_test(tests, a_mistake_is_found_without_a_site, 0, ARRAY_SIZE(mistakes));
	tcase_add_loop_test(tests, what_a_rule_needs_is_known_without_a_site, 0, ARRAY_SIZE(sound));
}
