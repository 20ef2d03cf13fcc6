#include <stdio.h>

#include "probe/elf/names.h"
#include "tests/unit/unit.h"

#define PUSH_BACK "_ZNSt6vectorIiSaIiEE9push_backERKi"
#define RUST_LEGACY "_ZN4shop4cart3add17h0123456789abcdefE"
#define RUST_TRAIT "_ZN49_$LT$shop..Cart$u20$as$u20$core..fmt..Display$GT$3fmt17h0123456789abcdefE"

/* A pattern, a symbol, and the event that it counts as, if any. */
static const char *const cases[][3] = {
	{ "f", "f", "f" },
	{ "f", "ff", NULL },
	{ "f", "f.constprop.0.isra.0", "f" },
	{ "f", "f.llvm.123456", "f" },
	{ "f", "f._omp_fn.0", NULL },
	{ "f*", "f._omp_fn.0", "f._omp_fn.0" },
	{ "f*", "f$plt", NULL },
	{ "f.cold", "f.cold", "f.cold" },
	{ "main.work", "main.work", "main.work" },
	{ "ns::f", "_ZN2ns1fEi", "ns::f" },
	{ "ns::f", "_ZN2ns1fEd.isra.0", "ns::f" },
	{ "f", "_ZN2ns1fEi", NULL },
	{ "*::f", "_ZN2ns1fEi", "ns::f" },
	{ "ns::f(int)", "_ZN2ns1fEi", "ns::f(int)" },
	{ "ns::f(int)", "_ZN2ns1fEd", NULL },
	{ "\"g(char const *,int)\"", "_Z1gPKci", "g(char const*, int)" },
	{ "_ZN2ns1fEi", "_ZN2ns1fEi", "_ZN2ns1fEi" },
	{ "_ZN2ns*", "_ZN2ns1fEi", "ns::f" },
	{ "_*", "_ZN2ns1fEi", NULL },
	{ "f", "_ZN12_GLOBAL__N_11fEv", "(anonymous namespace)::f" },
	{ "name", "_Z4nameB5cxx11v", "name" },
	{ "max", "_Z3maxIiET_S0_S0_", "max<int>" },
	{ "max<int>(int,int)", "_Z3maxIiET_S0_S0_", "max<int>(int, int)" },
	{ "std::vector::push_back", PUSH_BACK,
	  "std::vector<int, std::allocator<int> >::push_back" },
	{ "*allocator*", PUSH_BACK, "std::vector<int, std::allocator<int> >::push_back" },
	{ "std::ostream::flush", "_ZNSo5flushEv", "std::ostream::flush" },
	{ "\"operator new[]\"", "_Znam", "operator new[]" },
	{ "\"operator new\"", "_Znam", NULL },
	{ "A::operator()", "_ZN1AclEi", "A::operator()" },
	{ "A::operator<", "_ZN1AlsEi", NULL },
	{ "A::~A", "_ZN1AD2Ev", "A::~A" },
	{ "A::~A", "_ZN1AD0Ev", "A::~A [deleting]" },
	{ "A::*", "_ZThn8_N1A1fEv", NULL },
	{ "shop::cart::add", RUST_LEGACY, "shop::cart::add" },
	{ "shop::*", RUST_LEGACY ".llvm.42", "shop::cart::add" },
	{ "*Cart*::fmt", RUST_TRAIT, "<shop::Cart as core::fmt::Display>::fmt" },
	{ "shop::add", "_RNvCs1234_4shop3add", "shop::add" },
	{ "shop::add", "_RINvCs1234_4shop3addmEB2_", "shop::add::<u32>" },
	{ "_Zebra", "_Zebra", "_Zebra" },
};

START_TEST(patterns_match_source_names)
{
	struct error error;
	struct scanner scanner = { .text = cases[_i][0], .error = &error };
	struct arena arena = { 0 };
	struct name_matcher matcher;
	struct name_match match = { 0 };
	struct pattern pattern;

	ck_assert_int_eq(pattern_parse(&scanner, &pattern), 0);
	name_matcher_init(&matcher, &pattern);
	ck_assert_pstr_eq(name_matcher_try(&matcher, cases[_i][1], &arena, &match) ? match.event
										   : NULL,
			  cases[_i][2]);
	name_matcher_free(&matcher);
	pattern_free(&pattern);
	arena_free(&arena);
}
END_TEST

START_TEST(fragments_are_told_from_clones)
{
	size_t length;

	ck_assert_int_eq(symbol_role("f.isra.0", &length), SYMBOL_FUNCTION);
	ck_assert_int_eq(symbol_role("f.part.0.constprop.1", &length), SYMBOL_PART);
	ck_assert_int_eq(symbol_role("f.part.0.cold", &length), SYMBOL_COLD);
	ck_assert_uint_eq(length, 1);
	ck_assert_int_eq(symbol_role("f._omp_fn.0.cold", &length), SYMBOL_COLD);
	ck_assert_int_eq(symbol_role(".cold", &length), SYMBOL_FUNCTION);
}
END_TEST

START_TEST(a_base_variant_knows_the_complete_one)
{
	char *complete = symbol_of_complete_variant("_ZN3MD42C2D2Ev");

	ck_assert_pstr_eq(complete, "_ZN3MD42C2D1Ev");
	ck_assert_ptr_null(symbol_of_complete_variant(complete));
	ck_assert_ptr_null(symbol_of_complete_variant("_ZN3MD43runEv"));
	free(complete);
}
END_TEST

/* Each template argument is a pair of the one before, so the name doubles 33 times. */
START_TEST(a_name_too_long_to_write_stays_mangled)
{
	static const char digits[] = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ";
	char symbol[512], *end = stpcpy(symbol, "_Z1fI1PIiiE");

	for (int i = 1; i <= 33; i++) {
		end += sprintf(end, "S0_IS%c_S%c_E", digits[i], digits[i]);
		stpcpy(end, "Evv");

		char *name = symbol_source_name(symbol, false);

		if (i == 1)
			ck_assert_str_eq(name, "f<P<int, int>, P<P<int, int>, P<int, int> > >");
		if (i == 33)
			ck_assert_str_eq(name, symbol);
		free(name);
	}
}
END_TEST

void add_tests(TCase *tests)
{
	tcase_add_test(tests, a_name_too_long_to_write_stays_mangled);
	tcase_add_test(tests, a_base_variant_knows_the_complete_one);
	tcase_add_loop_test(tests, patterns_match_source_names, 0, ARRAY_SIZE(cases));
	tcase_add_test(tests, fragments_are_told_from_clones);
}
