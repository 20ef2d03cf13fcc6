/* Plans for the C library. */
#include <dlfcn.h>

#include "abi/patches.h"
#include "probe/elf/module.h"
#include "probe/plan.h"
#include "tests/unit/unit.h"

static struct rule_set rules;
static struct module *libc;
static uintptr_t libc_base;
static struct plan plan;
static struct abi_table table;
static struct error error;

static void start(const char *text)
{
	Dl_info info;

	ck_assert(dladdr(dlsym(RTLD_NEXT, "gnu_get_libc_version"), &info));
	libc_base = (uintptr_t)info.dli_fbase;
	ck_assert_int_eq(module_open_path(info.dli_fname, &libc, &error), 0);
	ck_assert_int_eq(rule_set_add(&rules, text, &error), 0);
	ck_assert_msg(!plan_start(&plan, libc, &rules, 0, &error), "%s", error.text);
}

static void finish(void)
{
	ck_assert_msg(!plan_finish(&plan, &error), "%s", error.text);
	ck_assert_int_eq(abi_table_decode(plan.table, plan.table_size, &table), 0);
}

static void clean_up(void)
{
	plan_free(&plan);
	module_close(libc);
	rule_set_free(&rules);
}

static uint64_t address_of(const char *name)
{
	return (uintptr_t)dlsym(dlopen("libc.so.6", RTLD_LAZY), name) - libc_base;
}

static struct abi_range bindings_at(uint64_t address)
{
	for (size_t i = 0; i < table.counts[ABI_TABLE_POINTS]; i++)
		if (table.points[i].address == address)
			return table.points[i].bindings;
	return (struct abi_range){ 0 };
}

START_TEST(libc_is_hooked_even_if_nothing_matches)
{
	size_t hooks = 0;

	start("no_such_function,*");
	ck_assert_uint_eq(plan.ifuncs.count, 0);
	finish();
	ck_assert_uint_eq(plan.matches[0] + plan.matches[1] + plan.skipped.count, 0);
	for (size_t i = 0; i < table.counts[ABI_TABLE_PIECES]; i++)
		hooks += table.pieces[i].kind == ABI_PIECE_SYSCALL;
	ck_assert_uint_ge(hooks, 5);
	clean_up();
}
END_TEST

START_TEST(rules_share_the_point_of_one_address)
{
	static const char *const names[] = { "malloc", "__libc_malloc", "malloc" };

	start("malloc,__libc_malloc,mallo?");
	finish();

	struct abi_range range = bindings_at(address_of("malloc"));

	ck_assert_uint_eq(range.count, 3);
	for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
		const struct abi_binding *binding = &table.bindings[range.first + i];

		ck_assert_uint_eq(binding->token, i);
		ck_assert_str_eq(table.data + binding->provider, "libc.so.6");
		ck_assert_str_eq(table.data + binding->name, names[i]);
	}
	ck_assert_uint_eq(plan.notes.count, 1);
	ck_assert_str_eq(plan.notes.items[0].event, "__libc_malloc");
	clean_up();
}
END_TEST

START_TEST(an_ifunc_is_counted_at_the_answer)
{
	start("strlen");
	vector_each(ifunc, &plan.ifuncs) {
		ifunc->implementation =
			((uintptr_t(*)(void))(libc_base + ifunc->resolver))() - libc_base;
		ifunc->answer = IFUNC_INSIDE;
	}
	finish();
	ck_assert_uint_eq(bindings_at(address_of("strlen")).count, 1);
	clean_up();
}
END_TEST

START_TEST(an_ifunc_without_an_answer_is_skipped)
{
	start("strlen");
	finish();
	ck_assert_uint_eq(plan.matches[0], 1);
	ck_assert_uint_eq(plan.skipped.count, 1);
	ck_assert_str_eq(plan.skipped.items[0].event, "strlen");
	ck_assert_ptr_nonnull(strstr(plan.skipped.items[0].text, "resolver"));
	clean_up();
}
END_TEST

/* Only a machine with the library's debug file installed has private names to leak. */
START_TEST(a_rule_that_names_a_module_does_not_widen_others)
{
	start("elf:libc:_int_malloc,_int_malloc");
	finish();
	if (!plan.matches[0] || module_section(libc, ".symtab"))
		skip_test("the C library has no separate debug file");
	ck_assert_uint_eq(plan.matches[1], 0);
	clean_up();
}
END_TEST

void add_tests(TCase *tests)
{
	tcase_add_test(tests, libc_is_hooked_even_if_nothing_matches);
	tcase_add_test(tests, rules_share_the_point_of_one_address);
	tcase_add_test(tests, an_ifunc_is_counted_at_the_answer);
	tcase_add_test(tests, an_ifunc_without_an_answer_is_skipped);
	tcase_add_test(tests, a_rule_that_names_a_module_does_not_widen_others);
}
