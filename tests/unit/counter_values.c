/* Arithmetic, resets, the sum step and histograms, against simple models. */
#include "libcounter/arch/getcpu.h"
#include "libcounter/lanes.h"
#include "tests/unit/counter_support.h"

#include <errno.h>
#include <stdlib.h>

static struct tally_value modelled(__int128 sum, const struct tally_options *options)
{
	__int128 range = (__int128)1 << options->width, highest = range / 2 - 1;
	uint32_t flags = sum > highest ? TALLY_OVERFLOW : sum < -range / 2 ? TALLY_UNDERFLOW : 0;

	if (flags && options->arithmetic == TALLY_SATURATING)
		sum = flags == TALLY_OVERFLOW ? highest : -range / 2;
	sum = (sum % range + range) % range;
	return (struct tally_value){ (int64_t)(sum > highest ? sum - range : sum), flags };
}

static int64_t random_amount(uint64_t *state, uint32_t width)
{
	const int64_t edges[] = { INT64_MAX, INT64_MIN, INT32_MAX, INT32_MIN, 1, -1 };
	uint64_t choice = next_random(state) % 12;

	if (choice < 6 && (width == 64 || choice >= 2))
		return edges[choice];
	return (int64_t)next_random(state) >> (64 - width + choice % 3);
}

static void expect_value(struct tally_value got, struct tally_value wanted)
{
	ck_assert_int_eq(got.value, wanted.value);
	ck_assert_uint_eq(got.flags, wanted.flags);
}

/* The bits of _i choose the width, the arithmetic and the lanes. */
START_TEST(a_counter_is_its_wide_sum_whichever_cpus_added)
{
	const struct tally_options *options =
		OPTIONS(.width = _i & 1 ? 32 : 64,
			.arithmetic = _i & 2 ? TALLY_SATURATING : TALLY_MODULAR);
	struct tally_counter counter = tally_counter_str(open_map("model", options), "x");
	__int128 total = 0, interval = 0;
	uint64_t state = (uint64_t)_i;

	if (_i & 4)
		tally_force_atomics();
	for (int step = 0; step < 1500; step++) {
		int64_t amount = random_amount(&state, options->width);
		unsigned int how = next_random(&state) % 8 ? 0 : TALLY_READ_RESET;
		struct tally_value value;

		if (step % 50 == 0)
			move_to_cpu(step / 50);
		tally_add(counter, amount);
		total += amount;
		interval += amount;
		ck_assert_int_eq(tally_counter_read(counter, how, &value), 0);
		expect_value(value, modelled(interval, options));
		tally_counter_read(counter, TALLY_READ_TOTAL, &value);
		expect_value(value, modelled(total, options));
		interval = how ? 0 : interval;
	}
}

START_TEST(a_gauge_is_what_was_set_plus_what_was_added)
{
	const struct tally_options *options =
		OPTIONS(.kind = _i ? TALLY_LIVE_GAUGE : TALLY_GAUGE, .width = 64);
	struct tally_gauge gauge = tally_gauge(open_map("level", options), KEY("x"));
	uint64_t state = 7;
	__int128 level = 0;

	for (int step = 0; step < 1000; step++) {
		int64_t amount = random_amount(&state, 64);
		bool sets = step < 100 || next_random(&state) % 4 == 0;
		struct tally_value value;

		if (step % 50 == 0)
			move_to_cpu(step / 50);
		(sets ? tally_gauge_set : tally_gauge_add)(gauge, amount);
		level = sets ? amount : level + amount;
		ck_assert_int_eq(tally_gauge_read(gauge, &value), 0);
		expect_value(value, modelled(level, options));
	}
}

#define HUGE_ADDS 20000

/* Each amount needs 64 bits, so these meet in the global lane, and its baseline. */
static void add_huge_amounts(int number, void *context)
{
	struct tally_histogram histogram = tally_histogram(context, KEY("x"));

	for (int i = 0; i < HUGE_ADDS; i++) {
		tally_observe(histogram, UINT64_MAX);
		if (number == 0 && i % 16 == 0)
			ck_assert_int_eq(tally_map_clear(context), 0);
	}
}

START_TEST(sums_beyond_64_bits_stay_exact_and_take_no_more_memory)
{
	struct tally_map *map = open_map("sizes", OPTIONS(.kind = TALLY_HISTOGRAM));
	struct tally_place place = { TALLY_HEADER_REF(cells), 0, map->shape.groups - 1 };
	tally_sum sum;

	in_threads(4, add_huge_amounts, map);
	ck_assert_int_eq(tally_cell_read(map, place, TALLY_GROUP_BUCKETS, TALLY_READ_TOTAL, &sum),
			 0);
	ck_assert_uint_eq(sum.high, 4 * HUGE_ADDS - 1);
	ck_assert_uint_eq(sum.low, -(uint64_t)4 * HUGE_ADDS);
	ck_assert_uint_lt(map->header->used, 16384 + 1024 * tally_row_length());
}

START_TEST(a_reset_with_no_room_for_a_huge_baseline_loses_nothing)
{
	struct tally_map *map = open_map("bytes", NULL);
	struct tally_counter counter = tally_counter_str(map, "x");
	uint64_t used;

	/* The CPU's cell fills up, so the global one takes what follows. */
	move_to_cpu(0);
	tally_force_atomics();
	tally_add(counter, INT64_MAX);
	tally_add(counter, 1);
	ck_assert_int_eq(tally_map_clear(map), 0);
	tally_add(counter, INT64_MAX);
	tally_add(counter, -5);
	used = map->header->used;
	map->header->used = map->file_size;
	ck_assert_int_eq(totals_of(map, TALLY_READ_RESET).counted, -5);
	map->header->used = used;
	ck_assert_int_eq(totals_of(map, TALLY_READ_RESET).counted, INT64_MAX);
}

static void set_and_read_extremes(int number, void *context)
{
	struct tally_gauge gauge = tally_gauge(context, KEY(number % 2 ? "a" : "b"));
	const int64_t values[] = { INT64_MAX, INT64_MIN + 5, 0 };

	for (int i = 0; i < HUGE_ADDS; i++) {
		struct tally_value got;

		tally_gauge_set(gauge, values[i % 3]);
		if (tally_gauge_read(gauge, &got) || got.flags ||
		    (got.value && got.value != values[0] && got.value != values[1]))
			ck_abort_msg("a value that nobody set");
	}
}

START_TEST(a_gauge_never_reads_half_set)
{
	in_threads(4, set_and_read_extremes, open_map("level", OPTIONS(.kind = TALLY_GAUGE)));
}

START_TEST(every_lane_of_a_large_machine_is_read)
{
	struct tally_map *map = map_for_cpus(1000);
	struct tally_counter counter = tally_counter_str(map, "x");
	int64_t expected = 0;

	for (uint32_t lane = 1999; lane < 2000; lane -= 37) {
		int64_t *cells =
			tally_lane_claim(map, (struct tally_place){ *map->sheet, 0, 0 }, lane);

		expected += *cells = lane + 1;
		ck_assert_int_eq(value_of(counter), expected);
		ck_assert_int_eq(totals_of(map, 0).counted, expected);
	}
}

START_TEST(a_reset_spares_a_gauge_and_clearing_does_not)
{
	struct tally_map *map =
		open_map("level", OPTIONS(.kind = _i ? TALLY_LIVE_GAUGE : TALLY_GAUGE));

	tally_gauge_add(tally_gauge(map, KEY("a")), -4);
	tally_gauge_set(tally_gauge(map, KEY("b")), 9);
	ck_assert_str_eq(text_of(map, TALLY_READ_RESET), "a=-4 b=9");
	ck_assert_str_eq(text_of(map, 0), "a=-4 b=9");
	ck_assert_int_eq(tally_map_clear(map), 0);
	ck_assert_str_eq(text_of(map, TALLY_READ_TOTAL), "a=0 b=0");
}

START_TEST(clearing_moves_a_baseline_that_totals_ignore)
{
	struct tally_map *map = open_map("hits", OPTIONS(.capacity = 1));

	tally_add(tally_counter_str(map, "a"), 5);
	tally_add(tally_counter_str(map, "b"), 3);
	ck_assert_int_eq(tally_map_clear(map), 0);
	tally_add(tally_counter_str(map, "a"), 1);
	ck_assert_str_eq(text_of(map, 0), "a=1");
	ck_assert_uint_eq(totals_of(map, 0).dropped, 0);
	ck_assert_str_eq(text_of(map, TALLY_READ_TOTAL), "a=6");
	ck_assert_uint_eq(totals_of(map, TALLY_READ_TOTAL).dropped, 3);
}

static const struct tally_series *first_series(struct tally_map *map, unsigned int how)
{
	static struct tally_cursor *cursor;
	const struct tally_series *series;

	tally_cursor_close(cursor);
	ck_assert_int_eq(tally_cursor_open(map, how, &cursor), 0);
	ck_assert_int_eq(tally_cursor_next(cursor, &series), 1);
	return series;
}

START_TEST(each_cpu_shows_its_part_since_the_reset)
{
	struct tally_map *map = open_map("hits", NULL);
	struct tally_counter counter = tally_counter_str(map, "x");
	const struct tally_series *series;
	int first = move_to_cpu(0), second;

	tally_add(counter, 100);
	tally_map_clear(map);
	tally_add(counter, 1);
	second = move_to_cpu(1);
	tally_add(counter, 2);
	series = first_series(map, TALLY_READ_PER_CPU);
	ck_assert_int_eq(series->per_cpu[first], first == second ? 3 : 1);
	ck_assert_int_eq(series->per_cpu[second], first == second ? 3 : 2);
}

START_TEST(a_cpu_is_recalled_only_for_its_lifetime)
{
	/* The second run crosses the point at which the stored time wraps. */
	const uint64_t start = _i ? UINT64_MAX - 3 : 1000, lifetime = 25;
	struct tally_recent_cpu recent = { (start - lifetime) << TALLY_CPU_BITS };
	int first = move_to_cpu(0), second;

	ck_assert_int_eq(tally_recall_cpu(&recent, start, lifetime), first);
	second = move_to_cpu(1);
	ck_assert_int_eq(tally_recall_cpu(&recent, start + lifetime - 1, lifetime), first);
	ck_assert_int_eq(tally_recall_cpu(&recent, start + lifetime, lifetime), second);
	move_to_cpu(0);
	ck_assert_int_eq(tally_recall_cpu(&recent, start, lifetime), first);
}

START_TEST(the_estimate_is_within_a_step_for_each_cpu)
{
	struct tally_map *map = open_map("quota", OPTIONS(.sum_step = 100));
	struct tally_counter counter = tally_counter_str(map, "x");
	uint64_t state = 3;
	int64_t exact = 0;
	int lagged = 0;

	for (int step = 0; step < 4000; step++) {
		int64_t amount = (int64_t)(next_random(&state) % 60) - (step < 2000 ? 20 : 45);

		if (step % 40 == 0)
			move_to_cpu(step / 40 % 2);
		if (step % 1500 == 1499) {
			tally_map_clear(map);
			exact = 0;
		}
		tally_add(counter, amount);
		exact += amount;
		ck_assert_int_eq(value_of(counter), exact);
		ck_assert_int_lt(llabs(tally_counter_estimate(counter) - exact), 200);
		lagged += tally_counter_estimate(counter) != exact;
	}
	ck_assert_int_gt(lagged, 0);
}

START_TEST(default_buckets_are_exact_when_small_and_then_within_7_percent)
{
	for (uint32_t bucket = 0; bucket < TALLY_LOG_LINEAR_BUCKETS; bucket++) {
		uint64_t lowest = bucket ? tally_log_linear_highest(bucket - 1) + 1 : 0;
		uint64_t highest = tally_log_linear_highest(bucket);

		ck_assert_uint_eq(tally_log_linear_bucket(lowest), bucket);
		ck_assert_uint_eq(tally_log_linear_bucket(highest), bucket);
		ck_assert_uint_le(highest - lowest, bucket <= 32 ? 0 : lowest / 16);
	}
	ck_assert_uint_eq(tally_log_linear_bucket(UINT64_MAX), TALLY_LOG_LINEAR_BUCKETS - 1);
}

START_TEST(given_bounds_are_inclusive)
{
	static const size_t counts[] = { 1, 2, 15, 16, 17, 100, TALLY_BOUNDS_MAX };
	size_t count = counts[_i];
	uint64_t bounds[TALLY_BOUNDS_MAX], last = 3 * count + 1, sum = 0;
	const struct tally_series *series;
	struct tally_map *map;

	for (size_t i = 0; i < count; i++)
		bounds[i] = 3 * i + 2;
	map = open_map("sizes",
		       OPTIONS(.kind = TALLY_HISTOGRAM, .bounds = bounds, .bound_count = count));
	for (uint64_t value = 0; value <= last + 1; sum += value++)
		tally_observe(tally_histogram(map, KEY("x")), value);
	series = first_series(map, 0);
	ck_assert_uint_eq(series->bucket_count, count + 1);
	ck_assert_uint_eq(series->sum, sum);
	for (size_t i = 0; i <= count; i++) {
		ck_assert_uint_eq(series->buckets[i].lowest, 3 * i);
		ck_assert_uint_eq(series->buckets[i].highest, i < count ? bounds[i] : UINT64_MAX);
		ck_assert_uint_eq(series->buckets[i].count, 3);
	}
}

START_TEST(histograms_keep_their_keys_apart)
{
	struct tally_map *map = open_map("sizes", OPTIONS(.kind = TALLY_HISTOGRAM));
	const struct tally_series *series;
	struct tally_cursor *cursor;

	if (_i)
		tally_force_atomics();
	for (uint64_t key = 0; key < 300; key++) {
		char buffer[TALLY_DECIMAL_SIZE];
		struct tally_part part = tally_unsigned_decimal(key, buffer);

		tally_observe(tally_histogram_parts(map, &part, 1), key % 16);
		tally_observe(tally_histogram_parts(map, &part, 1), 1000 + key);
	}
	ck_assert_int_eq(tally_cursor_open(map, TALLY_READ_RESET, &cursor), 0);
	for (uint64_t key = 0; key < 300; key++) {
		ck_assert_int_eq(tally_cursor_next(cursor, &series), 1);
		ck_assert_int_eq(series->value, 2);
		ck_assert_uint_eq(series->sum, key % 16 + 1000 + key);
		ck_assert_uint_eq(series->buckets[0].highest, key % 16);
		ck_assert_uint_le(series->buckets[1].lowest, 1000 + key);
		ck_assert_uint_ge(series->buckets[1].highest, 1000 + key);
	}
	tally_cursor_close(cursor);
	ck_assert_int_eq(totals_of(map, 0).counted, 0);
}

START_TEST(a_sum_beyond_64_bits_is_flagged)
{
	struct tally_map *map = open_map("sizes", OPTIONS(.kind = TALLY_HISTOGRAM));
	struct tally_histogram histogram = tally_histogram(map, KEY("x"));

	tally_observe(histogram, UINT64_MAX);
	ck_assert_uint_eq(first_series(map, 0)->sum, UINT64_MAX);
	ck_assert_uint_eq(first_series(map, 0)->flags, 0);
	tally_observe(histogram, 5);
	ck_assert_uint_eq(first_series(map, 0)->sum, 4);
	ck_assert_uint_eq(first_series(map, 0)->flags, TALLY_OVERFLOW);
	ck_assert_int_eq(first_series(map, 0)->value, 2);
}

START_TEST(handles_of_no_map_do_nothing)
{
	struct tally_cursor *cursor;
	struct tally_value value;

	tally_add(tally_counter_str(NULL, "x"), 1);
	tally_add(tally_counter_int(NULL, 1), 1);
	tally_gauge_add(tally_gauge(NULL, KEY("x")), 1);
	tally_gauge_set(tally_gauge(NULL, KEY("x")), 1);
	tally_observe(tally_histogram(NULL, KEY("x")), 1000);
	tally_map_close(NULL);
	ck_assert_int_eq(tally_counter_estimate(tally_counter_labels(NULL, KEY("x"))), 0);
	ck_assert_int_eq(tally_gauge_read(tally_gauge(NULL, KEY("x")), &value), -ENOENT);
	ck_assert_int_eq(tally_cursor_open(NULL, 0, &cursor), -EINVAL);
	ck_assert_uint_eq(tally_cursor_dropped(cursor), 0);
	ck_assert_int_eq(tally_map_clear(NULL), -EINVAL);
}

void add_tests(TCase *tests)
{
	tcase_add_loop_test(tests, a_counter_is_its_wide_sum_whichever_cpus_added, 0, 8);
	tcase_add_loop_test(tests, a_gauge_is_what_was_set_plus_what_was_added, 0, 2);
	tcase_add_test(tests, sums_beyond_64_bits_stay_exact_and_take_no_more_memory);
	tcase_add_test(tests, a_reset_with_no_room_for_a_huge_baseline_loses_nothing);
	tcase_add_test(tests, a_gauge_never_reads_half_set);
	tcase_add_test(tests, every_lane_of_a_large_machine_is_read);
	tcase_add_loop_test(tests, a_reset_spares_a_gauge_and_clearing_does_not, 0, 2);
	tcase_add_test(tests, clearing_moves_a_baseline_that_totals_ignore);
	tcase_add_test(tests, each_cpu_shows_its_part_since_the_reset);
	tcase_add_loop_test(tests, a_cpu_is_recalled_only_for_its_lifetime, 0, 2);
	tcase_add_test(tests, the_estimate_is_within_a_step_for_each_cpu);
	tcase_add_test(tests, default_buckets_are_exact_when_small_and_then_within_7_percent);
	tcase_add_loop_test(tests, given_bounds_are_inclusive, 0, 7);
	tcase_add_loop_test(tests, histograms_keep_their_keys_apart, 0, 2);
	tcase_add_test(tests, a_sum_beyond_64_bits_is_flagged);
	tcase_add_test(tests, handles_of_no_map_do_nothing);
}
