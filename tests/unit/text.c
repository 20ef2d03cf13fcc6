#include <string.h>

#include "tests/unit/unit.h"
#include "util/alloc.h"
#include "util/text.h"

static const char *const escaped[][2] = {
	{ "plain \\ 'text'", "plain \\ 'text'" },
	{ "größe 日本 😀", "größe 日本 😀" },
	{ "a\nb\r\t\x1b[2J\x7f", "a\\nb\\r\\t\\x1b[2J\\x7f" },
	{ "\xc2\x9b \xe2\x80\xae \xe2\x80\xac", "\\u009b \\u202e \\u202c" },
	{ "\xff \xc0\xaf \xed\xa0\x80", "\\xff \\xc0\\xaf \\xed\\xa0\\x80" },
	{ "\xf4\x90\x80\x80 \xe6\x97", "\\xf4\\x90\\x80\\x80 \\xe6\\x97" },
};

START_TEST(only_what_a_terminal_would_misread_is_escaped)
{
	char *text = text_escape(escaped[_i][0]);

	ck_assert_str_eq(text, escaped[_i][1]);
	ck_assert(text_is_utf8(text, strlen(text)));
	free(text);
}
END_TEST

START_TEST(width_is_in_columns)
{
	ck_assert_uint_eq(text_width("a日本e\xcc\x81", 10), 6);
}
END_TEST

START_TEST(distance_counts_each_slip_once)
{
	ck_assert_uint_eq(text_distance("malloc", "MALLOC", 2), 0);
	ck_assert_uint_eq(text_distance("malloc", "mallco", 2), 1);
	ck_assert_uint_eq(text_distance("malloc", "aloc", 2), 2);
	ck_assert_uint_eq(text_distance("kitten", "sitting", 3), 3);
	ck_assert_uint_eq(text_distance("kitten", "sitting", 1), 2);
	ck_assert_uint_eq(text_distance("", "sitting", 3), 4);
}
END_TEST

START_TEST(the_nearest_names_come_first_and_once)
{
	static const char *const names[] = { "xmaloc_zero", "free",   "calloc",
					     "malloc",	    "malloc", "my_maloc" };
	struct near_names near = { .wanted = "maloc" };
	char *hint;

	for (size_t i = 0; i < ARRAY_SIZE(names); i++)
		near_names_offer(&near, names[i]);
	hint = near_names_hint(&near);
	ck_assert_str_eq(hint, "; did you mean 'malloc', 'my_maloc' or 'xmaloc_zero'?");
	free(hint);
	hint = near_names_hint(&near);
	ck_assert_str_eq(hint, "");
	free(hint);
}
END_TEST

void add_tests(TCase *tests)
{
	tcase_add_loop_test(tests, only_what_a_terminal_would_misread_is_escaped, 0,
			    ARRAY_SIZE(escaped));
	tcase_add_test(tests, width_is_in_columns);
	tcase_add_test(tests, distance_counts_each_slip_once);
	tcase_add_test(tests, the_nearest_names_come_first_and_once);
}
