/* Reading a map into a snapshot again gives what reading it afresh does. */
#include "agent/maps/collect.h"

#include <stdio.h>

#include "tests/unit/unit.h"

static const struct collect_options totals = { .how = TALLY_READ_TOTAL };

static struct tally_map *open_map(const char *name, enum tally_kind kind)
{
	struct tally_options options = TALLY_OPTIONS_INIT;
	struct tally_map *map;

	options.kind = kind;
	options.capacity = 40;
	ck_assert_int_eq(tally_map_open(name, &options, &map), 0);
	return map;
}

static void update(struct tally_map *map, uint64_t *state)
{
	uint64_t shift = next_random(state) % 64;
	char text[8];
	const char *key = text;

	snprintf(text, sizeof(text), "%d", (int)(next_random(state) % 50));
	if (tally_map_options(map)->kind == TALLY_HISTOGRAM)
		tally_observe(tally_histogram(map, &key, 1), next_random(state) >> shift);
	else
		tally_add(tally_counter_str(map, key), (int64_t)next_random(state) / 2);
}

static void expect_as_if_fresh(const struct snapshot_map *map, struct tally_map *from)
{
	struct snapshot snapshot = { 0 };
	struct snapshot_map *fresh;

	ck_assert_int_eq(collect_map(&snapshot, "fresh", from, &totals, &fresh), 0);
	ck_assert(map->dropped == fresh->dropped && map->keys == fresh->keys);
	ck_assert_uint_eq(map->series.count, fresh->series.count);
	for (size_t i = 0; i < map->series.count; i++) {
		const struct series *a = &map->series.items[i], *b = &fresh->series.items[i];
		const struct series_detail *one = series_detail(a), *other = series_detail(b);

		ck_assert(series_same_key(a, b) && a->value == b->value && a->flags == b->flags &&
			  one->sum == other->sum && one->bucket_count == other->bucket_count);
		if (one->bucket_count)
			ck_assert_mem_eq(one->buckets, other->buckets,
					 one->bucket_count * sizeof(*one->buckets));
	}
	snapshot_free(&snapshot);
}

START_TEST(new_keys_buckets_and_drops_are_seen)
{
	struct tally_map *maps[] = { open_map("sizes", TALLY_HISTOGRAM),
				     open_map("hits", TALLY_COUNTER) };
	struct tally_cursor *cursor = NULL;
	struct snapshot snapshot = { 0 };
	uint64_t state = 1;

	for (size_t i = 0; i < ARRAY_SIZE(maps); i++)
		ck_assert_int_eq(collect_map(&snapshot, i ? "b" : "a", maps[i], &totals, NULL), 0);
	for (size_t round = 0; round < 600; round++) {
		struct snapshot_map *kept = snapshot.maps.items[round % 2];

		update(maps[round % 2], &state);
		ck_assert(collect_again(kept, maps[round % 2], &cursor));
		expect_as_if_fresh(kept, maps[round % 2]);
	}
	vector_each(kept, &snapshot.maps)
		ck_assert_uint_gt((*kept)->dropped, 0);
	tally_cursor_close(cursor);
	snapshot_free(&snapshot);
}
END_TEST

START_TEST(keys_that_may_be_merged_take_a_fresh_reading)
{
	struct tally_map *map = open_map("hits", TALLY_COUNTER);
	struct tally_cursor *cursor = NULL;
	struct snapshot snapshot = { 0 };
	struct snapshot_map *kept;

	tally_add(tally_counter_str(map, "\\xff"), 1);
	ck_assert_int_eq(collect_map(&snapshot, "a", map, &totals, &kept), 0);
	tally_add(tally_counter_str(map, "\xff"), 1);
	ck_assert(!collect_again(kept, map, &cursor));
	ck_assert_int_eq(collect_map(&snapshot, "b", map, &totals, &kept), 0);
	ck_assert(!collect_again(kept, map, &cursor));
	tally_cursor_close(cursor);
	snapshot_free(&snapshot);
}
END_TEST

void add_tests(TCase *tests)
{
	tcase_add_test(tests, new_keys_buckets_and_drops_are_seen);
	tcase_add_test(tests, keys_that_may_be_merged_take_a_fresh_reading);
}
