/* Keys, and the memory that they take. */
#include "libcounter/keys.h"
#include "tests/unit/counter_support.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

START_TEST(series_come_in_the_order_of_their_keys)
{
	struct tally_map *map = open_map("hits", NULL);

	tally_add(tally_counter_str(map, "b"), 2);
	tally_counter_str(map, "only looked up");
	tally_add(tally_counter_str(map, ""), 5);
	tally_add(tally_counter_labels(map, KEY("b")), 1);
	ck_assert_str_eq(text_of(map, 0), "b=3 only looked up=0 =5");
	ck_assert_uint_eq(tally_map_keys(map), 3);
}

START_TEST(an_integer_is_its_decimal_text)
{
	struct tally_map *map = open_map("codes", NULL);
	const int64_t edges[] = { 0, 9, 10, 99, 100, -1, INT64_MAX, INT64_MIN };
	uint64_t state = 1;

	for (size_t i = 0; i < 500; i++) {
		int64_t number = i < 8 ? edges[i] : (int64_t)next_random(&state) >> i % 64;
		struct tally_counter by_number = tally_counter_int(map, number), by_text;
		char text[32];

		snprintf(text, sizeof(text), "%" PRId64, number);
		by_text = tally_counter_str(map, text);
		ck_assert(by_number.cell == by_text.cell && by_number.row == by_text.row);
		ck_assert_int_eq(value_of(by_number), 0);
	}
}

START_TEST(decimals_are_what_printf_gives)
{
	uint64_t state = 2;

	for (uint64_t i = 0; i < 200000; i++) {
		uint64_t number = i < 20000 ? i * 10001 : next_random(&state) >> i % 64;
		char buffer[TALLY_DECIMAL_SIZE], text[32];
		struct tally_part part = tally_unsigned_decimal(number, buffer);

		if (part.length != (size_t)snprintf(text, sizeof(text), "%" PRIu64, number) ||
		    memcmp(part.text, text, part.length) != 0)
			ck_abort_msg("%s became %.*s", text, (int)part.length, part.text);
	}
}

START_TEST(tuples_with_the_same_letters_stay_apart)
{
	struct tally_map *map = open_map("pairs", OPTIONS(.labels = "first,second"));
	const struct tally_part parts[] = { { "about", 2 }, { "cat", 1 } };

	tally_add(tally_counter_labels(map, KEY("ab", "c")), 1);
	tally_add(tally_counter_labels(map, KEY("a", "bc")), 2);
	tally_add(tally_counter_labels(map, KEY("abc", "")), 4);
	tally_add(tally_counter_parts(map, parts, 2), 8);
	ck_assert_str_eq(text_of(map, 0), "ab,c=9 a,bc=2 abc,=4");
}

/* Keys with equal tags are told apart by this alone. */
START_TEST(comparing_sees_every_byte)
{
	char first[40] = { 0 }, second[40] = { 0 };

	for (size_t length = 0; length < sizeof(first); length++) {
		for (size_t i = 0; i < sizeof(first); i++) {
			second[i] = 1;
			ck_assert(tally_same_bytes(first, second, length) == (i >= length));
			second[i] = 0;
		}
	}
}

START_TEST(a_key_that_does_not_suit_the_map_is_dropped)
{
	struct tally_map *map = open_map("pairs", OPTIONS(.labels = "first,second"));
	const struct tally_part with_nul[] = { { "a\0b", 3 }, { "c", 1 } };
	const struct tally_part with_nul_in_a_word[] = { { "abcdefg\0i", 9 }, { "c", 1 } };

	tally_add(tally_counter_str(map, "one part"), 1);
	tally_add(tally_counter_str(map, NULL), 2);
	tally_add(tally_counter_labels(map, KEY("a", NULL)), 4);
	tally_add(tally_counter_labels(map, NULL, 2), -8);
	tally_add(tally_counter_parts(map, with_nul, 2), 10);
	tally_add(tally_counter_parts(map, with_nul_in_a_word, 2), 6);
	ck_assert_uint_eq(totals_of(map, 0).dropped, 31);
	tally_observe(tally_histogram(map, KEY("a", "b")), 100);
	tally_gauge_set(tally_gauge(map, KEY("a", "b")), 100);
	ck_assert_uint_eq(totals_of(map, 0).dropped, 33);
	ck_assert_uint_eq(tally_map_keys(map), 0);
}

START_TEST(long_keys_are_kept_whole_or_dropped)
{
	struct tally_map *map = open_map("names", OPTIONS(.capacity = 20));
	static char key[TALLY_KEY_MAX + 1];
	struct totals totals;

	memset(key, 'x', TALLY_KEY_MAX - 1);
	for (int i = 0; i < 20; i++) {
		key[TALLY_KEY_MAX - 2] = (char)('a' + i % 10);
		tally_add(tally_counter_str(map, key), 1);
	}
	key[TALLY_KEY_MAX - 1] = 'x';
	tally_add(tally_counter_str(map, key), 1);
	totals = totals_of(map, 0);
	ck_assert_uint_eq(totals.series, 10);
	ck_assert_int_eq(totals.counted, 20);
	ck_assert_uint_eq(totals.dropped, 1);
}

START_TEST(a_full_map_keeps_its_keys_and_drops_the_rest)
{
	struct tally_map *map = open_map("full", OPTIONS(.capacity = 1000));
	struct totals totals;

	for (int round = 0; round < 2; round++)
		for (int key = 0; key < 1100; key++)
			tally_add(tally_counter_int(map, key), 3);
	totals = totals_of(map, 0);
	ck_assert_uint_eq(totals.series, 1000);
	ck_assert_int_eq(totals.counted, 6000);
	ck_assert_uint_eq(totals.dropped, 600);
	ck_assert_int_eq(value_of(tally_counter_int(map, 999)), 6);
	ck_assert_int_eq(
		tally_counter_read(tally_counter_int(map, 1000), 0, &(struct tally_value){ 0 }),
		-ENOENT);
}

#define RACED_KEYS 30000

/* Each thread has a view of its own, as a process would. */
static void add_all_keys(int number, void *context)
{
	struct tally_map *map;

	move_to_cpu(number);
	ck_assert_int_eq(tally_map_attach(*(int *)context, &map), 0);
	for (int key = 0; key < RACED_KEYS; key++)
		tally_add(tally_counter_int(map, number % 4 == 3 ? RACED_KEYS - 1 - key : key), 1);
	tally_map_detach(map);
}

START_TEST(racing_writers_waste_no_slot)
{
	struct tally_map *map;
	int fd, wrong = 0;

	ck_assert_int_eq(tally_map_create_unnamed(OPTIONS(.capacity = RACED_KEYS), &fd, &map), 0);
	in_threads(8, add_all_keys, &fd);
	ck_assert_uint_eq(totals_of(map, 0).dropped, 0);
	for (int key = 0; key < RACED_KEYS; key++) {
		struct tally_value value;

		wrong += tally_counter_read(tally_counter_int(map, key), 0, &value) ||
			 value.value != 8;
	}
	ck_assert_int_eq(wrong, 0);
}

static uint64_t bytes_on_disk(const char *name)
{
	struct stat status;

	ck_assert_int_eq(stat(map_path(name), &status), 0);
	return (uint64_t)status.st_blocks * 512;
}

START_TEST(memory_follows_keys_up_to_the_default_capacity)
{
	struct tally_map *map = open_map("many", NULL);
	struct totals totals;

	move_to_cpu(0);
	for (uint64_t keys = 1; keys <= 1000001; keys++) {
		char key[32];

		snprintf(key, sizeof(key), "/api/item/%" PRIu64, keys);
		tally_add(tally_counter_str(map, key), 1);
		if (keys > (uint64_t)getpagesize() / 4 + 10 * tally_row_length() &&
		    tally_map_bytes(map) > 108 * keys)
			ck_abort_msg("%" PRIu64 " keys take %" PRIu64, keys, tally_map_bytes(map));
	}
	ck_assert_uint_eq(bytes_on_disk("many"), tally_map_bytes(map));
	totals = totals_of(map, 0);
	ck_assert_int_eq(totals.counted, 1000000);
	ck_assert_uint_eq(totals.dropped, 1);
}

/* Files that others have written must stay readable. */
START_TEST(the_hash_is_xxh3)
{
	const struct tally_part empty = { "", 0 };

	ck_assert_uint_eq(tally_hash_parts(&empty, 1, 0), 0x2d06800538d394c2);
	ck_assert_uint_eq(tally_hash_parts(&empty, 1, 0x9e3779b185ebca8d), 0xa8a6b918b2f0364a);
}

void add_tests(TCase *tests)
{
	tcase_add_test(tests, series_come_in_the_order_of_their_keys);
	tcase_add_test(tests, an_integer_is_its_decimal_text);
	tcase_add_test(tests, decimals_are_what_printf_gives);
	tcase_add_test(tests, tuples_with_the_same_letters_stay_apart);
	tcase_add_test(tests, comparing_sees_every_byte);
	tcase_add_test(tests, a_key_that_does_not_suit_the_map_is_dropped);
	tcase_add_test(tests, long_keys_are_kept_whole_or_dropped);
	tcase_add_test(tests, a_full_map_keeps_its_keys_and_drops_the_rest);
	tcase_add_test(tests, racing_writers_waste_no_slot);
	tcase_add_test(tests, memory_follows_keys_up_to_the_default_capacity);
	tcase_add_test(tests, the_hash_is_xxh3);
}
