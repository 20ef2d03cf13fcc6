#include <string.h>

#include "probe/dwarf/lazy.h"
#include "probe/dwarf/source.h"
#include "tests/unit/unit.h"
#include "util/alloc.h"

static const struct {
	const char *pattern;
	const char *line;
	bool matches;
} trials[] = {
	{ "a=*", "a == b ? g() : g();", true },
	{ "a=*", "aa = b;", false },
	{ "a=*", "a += 2;", false },
	{ "a=*", "A = b;", false },
	{ "a=b", "a=b;", false },
	{ "a=b;", "\ta = b;", true },
	{ "a=b;", "a = b; \t\r", true },
	{ "a=b;", "a = b; /* set */", false },
	{ "a=b;*", "a = b;", true },
	{ "a=b;?", "a = b; ", false },
	{ "*a=b;", "aa = b;", true },
	{ "?=b;", "aa = b;", false },
	{ "?=b;", "\xc3\xa9 = b;", true },
	{ "a?=*", "a += 2;", true },
	{ "a?=*", "a = b;", false },
	{ "[a-z]=b;", "a = b;", true },
	{ "[!a-z]=b;", "a = b;", false },
	{ "[!a-z]=b;", "A = b;", true },
	{ "[^a]=b;", "a = b;", true },
	{ "[]a]=b;", "a = b;", true },
	{ "a=[-]b;", "a = - b;", true },
	{ "a=[+-]b;", "a = - b;", true },
	{ "v[i]=*", "v[i] = 1;", false },
	{ "v\\[i\\]=*", "v[i] = 1;", true },
	{ "a=\\*p;", "a = *p;", true },
	{ "a=\\*p;", "a = bp;", false },
	{ "s(\"xy\");", "s(\"x y\");", true },
	{ "goto\\ retry;", "goto retry;", true },
	{ "*set*", "a = b; /* set */", true },
	{ "*", "", true },
};

START_TEST(patterns_match_whole_lines_whatever_the_blanks)
{
	ck_assert_ptr_null(lazy_pattern_fault(trials[_i].pattern));
	ck_assert_int_eq(lazy_pattern_matches(trials[_i].pattern, trials[_i].line),
			 trials[_i].matches);
}
END_TEST

START_TEST(malformed_patterns_have_a_fault)
{
	static const char *const patterns[] = {
		"a=[b", "[z-a]*", "a=b;\\", "[", "[]", "[!", "[a-"
	};

	for (size_t i = 0; i < ARRAY_SIZE(patterns); i++)
		ck_assert_ptr_nonnull(lazy_pattern_fault(patterns[i]));
}
END_TEST

START_TEST(many_stars_do_not_take_for_ever)
{
	char line[10000] = "";

	memset(line, 'a', sizeof(line) - 1);
	ck_assert(!lazy_pattern_matches("*a*a*a*a*a*a*a*a*a*a*a*a*b", line));
}
END_TEST

START_TEST(paths_are_normalised)
{
	static const char *const pairs[][2] = {
		{ "/a//b/./c.c", "/a/b/c.c" }, { "/a/b/../../c.c", "/c.c" }, { "./a.c", "a.c" },
		{ "a/../../b.c", "../b.c" },   { "../../a.c", "../../a.c" }, { "", "" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(pairs); i++) {
		char *path = path_normalize(pairs[i][0]);

		ck_assert_str_eq(path, pairs[i][1]);
		free(path);
	}
}
END_TEST

void add_tests(TCase *tests)
{
	tcase_add_loop_test(tests, patterns_match_whole_lines_whatever_the_blanks, 0,
			    ARRAY_SIZE(trials));
	tcase_add_test(tests, malformed_patterns_have_a_fault);
	tcase_add_test(tests, many_stars_do_not_take_for_ever);
	tcase_add_test(tests, paths_are_normalised);
}
