#include "report/snapshot.h"

#include <stdio.h>

#include "report/format/number.h"
#include "tests/unit/unit.h"

static struct snapshot snapshot;

static struct snapshot_map *new_map(enum snapshot_kind kind)
{
	return snapshot_add_map(&snapshot, "map", kind, (const char *[]){ "a", "b" }, 2);
}

static struct series *series_of(struct snapshot_map *map, const char *a, const char *b)
{
	return snapshot_series(map, (const char *[]){ a, b });
}

static bool is_in_order(const struct series *first, const struct series *second)
{
	size_t common = first->key_size < second->key_size ? first->key_size : second->key_size;

	if (first->value != second->value)
		return first->value > second->value;
	return memcmp(first->key, second->key, common) < 0;
}

START_TEST(largest_come_first_and_ties_go_by_key)
{
	struct snapshot_map *map = new_map(SNAPSHOT_GAUGE);
	uint64_t random = (uint64_t)_i;
	wide_int total = 0;
	size_t count;

	for (int i = 0; i < 1 << _i; i++) {
		int64_t value = (int64_t)next_random(&random);
		char name[64];

		value >>= i % 3 ? 62 : (int)(next_random(&random) % 64);
		snprintf(name, sizeof(name), "%.*s%d", (int)(next_random(&random) % 20),
			 "/a/long/common/prefix", (int)(next_random(&random) % 5000));
		series_of(map, i % 2 ? "" : name, name)->value += 3 * (wide_int)value;
		total += 3 * (wide_int)value;
	}
	count = map->series.count;
	snapshot_select(&snapshot, &(struct snapshot_selection){ .order = SNAPSHOT_BY_VALUE });
	ck_assert_uint_eq(map->series.count, count);
	vector_each(series, &map->series) {
		if (series > map->series.items && !is_in_order(series - 1, series))
			ck_abort_msg("series %td is out of order", series - map->series.items);
		total -= series->value;
	}
	ck_assert(total == 0);
}
END_TEST

START_TEST(keys_that_are_numbers_sort_as_numbers)
{
	static const char *const sorted[] = { "-10", "-9", "0", "9", "10", "", "-", "10a", "9a" };
	struct snapshot_map *map = new_map(SNAPSHOT_COUNTER);

	for (size_t i = 0; i < ARRAY_SIZE(sorted); i++)
		series_of(map, "same", sorted[i * 4 % ARRAY_SIZE(sorted)]);
	snapshot_select(&snapshot, &(struct snapshot_selection){ .order = SNAPSHOT_BY_KEY });
	for (size_t i = 0; i < ARRAY_SIZE(sorted); i++)
		ck_assert_str_eq(series_next_part(map->series.items[i].key), sorted[i]);
}
END_TEST

START_TEST(equal_histograms_add_up)
{
	struct series_bucket first[] = { { 1, 1, 5 }, { 4, 4, 1 } };
	struct series_bucket second[] = { { 2, 2, 7 }, { 4, 4, 2 }, { 9, 9, 1 } };
	const struct series_bucket both[] = { { 1, 1, 5 }, { 2, 2, 7 }, { 4, 4, 3 }, { 9, 9, 1 } };
	struct snapshot_map *map = new_map(SNAPSHOT_HISTOGRAM);
	const struct series *sum;

	*snapshot_detail(map, series_of(map, "f", "0x10")) =
		(struct series_detail){ 9, first, 2, .unfinished = 1 };
	*snapshot_detail(map, series_of(map, "f", "0x20")) =
		(struct series_detail){ 31, second, 3, .unfinished = 2 };
	series_of(map, "f", "0x10")->value = 6;
	series_of(map, "f", "0x20")->value = 10;
	series_of(map, "f", "0x20")->flags = SERIES_OVERFLOW;
	series_of(map, "g", "0x10");
	series_of(map, "f", "0x20")->key = map->series.items[0].key;
	ck_assert_uint_eq(snapshot_merge_equal(map), 1);

	sum = series_of(map, "f", "0x10");
	ck_assert_uint_eq(map->series.count, 2);
	ck_assert(sum->value == 16 && sum->detail->sum == 40 && sum->flags == SERIES_OVERFLOW);
	ck_assert_uint_eq(sum->detail->unfinished, 3);
	ck_assert_uint_eq(sum->detail->bucket_count, ARRAY_SIZE(both));
	ck_assert(memcmp(sum->detail->buckets, both, sizeof(both)) == 0);
}
END_TEST

#define assert_number(expected, function, ...)       \
	do {                                         \
		char text[NUMBER_SIZE];              \
		*function(text, __VA_ARGS__) = '\0'; \
		ck_assert_str_eq(text, expected);    \
	} while (0)

START_TEST(a_repeated_remark_takes_no_memory)
{
	struct snapshot remarks = { 0 };

	snapshot_note(&remarks, "f\xff", "text");
	snapshot_note(&remarks, "f\xff", "text");
	ck_assert(remarks.notes.list.count == 1 && remarks.notes.list.items->count == 2);
	ck_assert_str_eq(remarks.notes.list.items->subject, "f\\xff");
	ck_assert_str_eq(remarks.notes.list.items->text, "text");
	ck_assert(snapshot_has_remark(&remarks.notes,
				      &(struct snapshot_remark){ "f\xff", "text", 0 }));
	ck_assert_uint_eq(remarks.arena.blocks.count, 0);
	snapshot_free(&remarks);
}
END_TEST

START_TEST(growth_sees_through_a_wrap)
{
	const struct series narrow = { INT32_MAX, .flags = SERIES_UNDERFLOW };
	const struct series wide = { INT64_MIN, .flags = SERIES_OVERFLOW };

	ck_assert_int_eq(series_growth(&narrow, INT32_MIN), -1);
	ck_assert_int_eq(series_growth(&wide, INT64_MAX), 1);
	ck_assert_int_eq(series_growth(&(struct series){ .value = INT32_MAX }, INT32_MIN),
			 UINT32_MAX);
}
END_TEST

START_TEST(numbers_are_exact)
{
	assert_number("0", number_integer, 0);
	assert_number("10000000000000000000", number_integer, UINT64_C(10000000000000000000));
	assert_number("-36893488147419103230", number_integer, -2 * (wide_int)UINT64_MAX);
	assert_number("-100,000", number_grouped, -100000);
	assert_number("0", number_scaled, 0, scale_of(1e-9));
	assert_number("-0.00000012", number_scaled, -120, scale_of(1e-9));
	assert_number("10", number_scaled, 10000, scale_of(0.001));
	assert_number("18446744073.709551615", number_scaled, UINT64_MAX, scale_of(1e-9));
	assert_number("1.5", number_scaled, 3, scale_of(0.5));
}
END_TEST

START_TEST(durations_have_three_digits)
{
	assert_number("999ns", number_duration, 999);
	assert_number("1.00ms", number_duration, 999999);
	assert_number("10.0us", number_duration, 9999);
	assert_number("3600s", number_duration, 3600e9);
}
END_TEST

void add_tests(TCase *tests)
{
	tcase_add_loop_test(tests, largest_come_first_and_ties_go_by_key, 0, 16);
	tcase_add_test(tests, keys_that_are_numbers_sort_as_numbers);
	tcase_add_test(tests, equal_histograms_add_up);
	tcase_add_test(tests, growth_sees_through_a_wrap);
	tcase_add_test(tests, a_repeated_remark_takes_no_memory);
	tcase_add_test(tests, numbers_are_exact);
	tcase_add_test(tests, durations_have_three_digits);
}
