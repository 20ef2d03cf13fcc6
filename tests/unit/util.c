#include <errno.h>

#include "tests/unit/unit.h"
#include "util/dictionary.h"
#include "util/error.h"

START_TEST(dictionary_keeps_values_and_order_as_it_grows)
{
	struct dictionary dictionary = { 0 };
	uint64_t absent = 5000;
	bool added;

	for (uint64_t key = 0; key < absent; key++) {
		dictionary_add(&dictionary, &key, sizeof(key), &added)->number = 3 * key;
		ck_assert(added);
	}
	for (uint64_t key = 0; key < absent; key++) {
		ck_assert_uint_eq(dictionary_add(&dictionary, &key, sizeof(key), &added)->number,
				  3 * key);
		ck_assert(!added);
		ck_assert_uint_eq(dictionary.entries.items[key].number, 3 * key);
	}
	ck_assert_ptr_null(dictionary_find(&dictionary, &absent, sizeof(absent)));
	dictionary_free(&dictionary);
}
END_TEST

START_TEST(an_error_can_quote_itself)
{
	struct error error;

	errno = ENOENT;
	ck_assert_int_eq(error_from_errno(&error, "open %s", "x"), -ENOENT);
	ck_assert_int_eq(error_set(&error, -EINVAL, "rule 1: %s", error.text), -EINVAL);
	ck_assert_str_eq(error.text, "rule 1: open x: No such file or directory");
}
END_TEST

void add_tests(TCase *tests)
{
	tcase_add_test(tests, dictionary_keeps_values_and_order_as_it_grows);
	tcase_add_test(tests, an_error_can_quote_itself);
}
