/*
 * Reading a whole map. Keys are copied before they are checked, and the lanes of a chunk are looked
 * up once for all of its keys, so a pass costs what the writers used, not keys times CPUs.
 */
#include "libcounter/add.h"
#include "libcounter/estimates.h"
#include "libcounter/journal.h"
#include "libcounter/keys.h"
#include "libcounter/live.h"
#include "libcounter/maps.h"
#include "libcounter/values.h"

#include <errno.h>
#include <stdlib.h>

#define GROUPS_MAX (TALLY_BOUNDS_MAX / TALLY_GROUP_BUCKETS + 1)

_Static_assert(GROUPS_MAX <= 64, "used_groups has a bit for each");

struct tally_cursor {
	struct tally_map *map;
	unsigned int how; /* as lanes take it */
	uint32_t keys;	  /* at the start of the pass */
	uint32_t slot;
	tally_ref next_key;
	bool skips_keys;
	uint64_t dropped;
	int error;		       /* that a cell gave */
	struct tally_journal *journal; /* NULL unless this pass resets, and may be taken back */

	tally_ref *sheets;
	size_t sheet_count, sheet_capacity;

	/* The lanes in use in one chunk, group after group. */
	uint32_t chunk;
	struct tally_lane *lanes;
	size_t lane_capacity;
	size_t group_starts[GROUPS_MAX + 1];
	uint64_t used_groups;		      /* a bit for each that has a lane */
	uint64_t counts[TALLY_GROUP_BUCKETS]; /* zeroes, between groups */

	struct tally_series series;
	int64_t *per_cpu;
	const char *key[TALLY_LABELS_MAX];
	size_t key_lengths[TALLY_LABELS_MAX];
	struct tally_bucket buckets[GROUPS_MAX * TALLY_GROUP_BUCKETS];
	uint64_t lowests[GROUPS_MAX * TALLY_GROUP_BUCKETS + 1]; /* of used groups, and one past */
	char text[TALLY_KEY_MAX];
};

static int note_sheet(tally_ref sheet, void *context)
{
	struct tally_cursor *cursor = context;

	if (cursor->sheet_count == cursor->sheet_capacity) {
		size_t capacity = 2 * cursor->sheet_count + 1;
		tally_ref *sheets = reallocarray(cursor->sheets, capacity, sizeof(sheet));

		if (!sheets)
			return -ENOMEM;
		cursor->sheets = sheets;
		cursor->sheet_capacity = capacity;
	}
	cursor->sheets[cursor->sheet_count++] = sheet;
	return 0;
}

/* Gives 1 if the lane is in use, and is now the one at `index`. */
static int open_lane(struct tally_cursor *cursor, const struct tally_tables *tables,
		     uint32_t number, size_t index)
{
	if (index == cursor->lane_capacity) {
		size_t capacity = 2 * index + 16;
		struct tally_lane *lanes = reallocarray(cursor->lanes, capacity, sizeof(*lanes));

		if (!lanes)
			return -ENOMEM;
		cursor->lanes = lanes;
		cursor->lane_capacity = capacity;
	}
	return tally_lane_open(cursor->map, tables, number, cursor->how, &cursor->lanes[index]);
}

static int load_place(struct tally_cursor *cursor, struct tally_place place, size_t *count)
{
	struct tally_map *map = cursor->map;
	struct tally_tables tables;
	int err = tally_tables_find(map, place, cursor->how, &tables);

	tally_for_each_lane(number, map, err || !tables.cells ? 0 : tally_summed_lanes(map)) {
		int found = open_lane(cursor, &tables, number, *count);

		/* Once resetting has begun, a new lane with no baseline waits for a later pass. */
		if (found == -ENOSPC && cursor->chunk != UINT32_MAX)
			continue;
		if (found < 0)
			return found;
		*count += (size_t)found;
	}
	return err;
}

/* After the last bucket, UINT64_MAX + 1 wraps, and so does taking 1 from that. */
static void load_bounds(struct tally_cursor *cursor)
{
	const struct tally_options *options = &cursor->map->options;

	for (uint64_t left = cursor->used_groups; left; left &= left - 1) {
		uint32_t first = (uint32_t)__builtin_ctzll(left) * TALLY_GROUP_BUCKETS;

		for (uint32_t i = first; i <= first + TALLY_GROUP_BUCKETS; i++)
			cursor->lowests[i] = i ? tally_bucket_highest(options, i - 1) + 1 : 0;
	}
}

static int load_chunk(struct tally_cursor *cursor, uint32_t chunk)
{
	size_t count = 0;
	int err = 0;

	cursor->used_groups = 0;
	for (uint32_t group = 0; !err && group < cursor->map->shape.groups; group++) {
		for (size_t i = 0; !err && i < cursor->sheet_count; i++)
			err = load_place(cursor,
					 (struct tally_place){ cursor->sheets[i], chunk, group },
					 &count);
		cursor->group_starts[group + 1] = count;
		cursor->used_groups |= (uint64_t)(count > cursor->group_starts[group]) << group;
	}
	if (cursor->map->options.kind == TALLY_HISTOGRAM)
		load_bounds(cursor);
	return err;
}

/* A pass that failed halfway would have reset what it never reported, so all is tried first. */
static int rehearse(struct tally_cursor *cursor)
{
	uint32_t chunks = tally_chunk_count(cursor->map->shape.chunking, cursor->keys);
	int err = 0;

	for (uint32_t chunk = 0; !err && chunk < chunks; chunk++)
		err = load_chunk(cursor, chunk);
	return err;
}

static uint64_t read_dropped(struct tally_header *header, unsigned int how)
{
	uint64_t baseline = le_acquire(&header->dropped_baseline);
	uint64_t total;

	/* Baseline first: pairs with the exchange, so the stripes are no older than it. */
	do
		total = tally_dropped_total(header);
	while (how & TALLY_READ_RESET && !le_exchange(&header->dropped_baseline, &baseline, total));
	return how & TALLY_READ_TOTAL ? total : total - baseline;
}

static int start(struct tally_cursor *cursor, unsigned int how)
{
	struct tally_map *map = cursor->map;
	int64_t keys = tally_key_count(map);
	int err = keys < 0 ? (int)keys : tally_each_sheet(map, note_sheet, cursor);

	if (err)
		return err;
	cursor->keys = (uint32_t)keys;
	if (how & TALLY_READ_RESET && map->writable)
		cursor->journal = map->journal;
	cursor->next_key = le_acquire(&map->header->before_first.next);
	if (how & TALLY_READ_PER_CPU) {
		cursor->series.per_cpu = cursor->per_cpu = calloc(map->cpus, sizeof(int64_t));
		cursor->series.cpu_count = map->cpus;
		if (!cursor->per_cpu)
			return -ENOMEM;
	}
	err = cursor->how & TALLY_READ_RESET ? rehearse(cursor) : 0;
	if (!err)
		cursor->dropped =
			read_dropped(map->header, map->writable ? how : how & ~TALLY_READ_RESET);
	if (cursor->journal)
		cursor->journal->dropped += cursor->dropped;
	return tally_relaxed(&map->truncated) ? -EBADMSG : err;
}

static int aim(struct tally_cursor *cursor, struct tally_map *map, unsigned int how)
{
	int flags = tally_read_flags(map, how);

	if (flags < 0)
		return flags;
	cursor->map = map;
	cursor->how = (unsigned int)flags;
	cursor->slot = 0;
	cursor->error = 0;
	cursor->sheet_count = 0;
	cursor->chunk = UINT32_MAX;
	cursor->series = (struct tally_series){ .key = cursor->key,
						.key_lengths = cursor->key_lengths,
						.parts = map->label_count,
						.buckets = cursor->buckets };
	return start(cursor, how);
}

int tally_cursor_open(struct tally_map *map, unsigned int how, struct tally_cursor **out)
{
	struct tally_cursor *cursor = map ? malloc(sizeof(*cursor)) : NULL;
	int err;

	*out = NULL;
	if (!cursor)
		return map ? -ENOMEM : -EINVAL;
	/* The buffers are large, and mostly stay untouched. */
	memset(cursor, 0, offsetof(struct tally_cursor, buckets));
	err = aim(cursor, map, how);
	if (err) {
		tally_cursor_close(cursor);
		return err;
	}
	*out = cursor;
	return 0;
}

int tally_cursor_reopen(struct tally_map *map, uint64_t known_keys, struct tally_cursor **cursor)
{
	int err = *cursor ? aim(*cursor, map, TALLY_READ_TOTAL)
			  : tally_cursor_open(map, TALLY_READ_TOTAL, cursor);

	if (!err)
		(*cursor)->skips_keys = (*cursor)->keys == known_keys;
	return err;
}

static int read_key(struct tally_cursor *cursor, struct tally_position position)
{
	struct tally_part parts[TALLY_LABELS_MAX];
	uint32_t length;
	const struct tally_key *key = tally_key_at(cursor->map, cursor->next_key, &length);

	if (!key || le_relaxed(&key->number) != cursor->slot + 1 ||
	    le_relaxed(&key->position) != tally_pack(position))
		return -EBADMSG;
	memcpy(cursor->text, key + 1, length);
	if (!tally_key_split(cursor->map, cursor->text, length, parts))
		return -EBADMSG;
	for (size_t i = 0; i < cursor->series.parts; i++) {
		cursor->key[i] = parts[i].text;
		cursor->key_lengths[i] = parts[i].length;
	}
	cursor->next_key = le_acquire(&key->next);
	return 0;
}

/* Before a series is reset, so that nothing is taken that cannot be noted. */
static int widen_journal(const struct tally_cursor *cursor)
{
	const struct tally_shape *shape = &cursor->map->shape;
	struct tally_journal *journal = cursor->journal;
	size_t needed =
		journal->count + cursor->group_starts[shape->groups] * shape->chunking.slot_cells;
	struct tally_taking *takings;

	if (needed <= journal->capacity)
		return 0;
	takings = reallocarray(journal->takings, 2 * needed, sizeof(*takings));
	if (!takings)
		return -ENOMEM;
	journal->takings = takings;
	journal->capacity = 2 * needed;
	return 0;
}

/* `per_cpu` may be NULL. */
static inline tally_sum read_cell(struct tally_cursor *cursor, const struct tally_lane *lane,
				  uint32_t cell, int64_t *per_cpu)
{
	tally_sum part;
	int err = tally_lane_read(cursor->map, lane, cell, cursor->how, &part);

	/* Other lanes have been reset by now, so one that has no room waits for a later pass. */
	if (err && (err != -ENOSPC || cursor->how & TALLY_READ_TOTAL))
		cursor->error = err;
	if (cursor->journal && !tally_sum_is_zero(part) && lane->baselines)
		cursor->journal->takings[cursor->journal->count++] =
			(struct tally_taking){ part, lane->baselines, cursor->chunk, (uint16_t)cell,
					       lane->cpu == TALLY_NO_CPU };
	if (per_cpu && lane->cpu != TALLY_NO_CPU)
		per_cpu[lane->cpu] = (int64_t)((uint64_t)per_cpu[lane->cpu] + part.low);
	return part;
}

static tally_sum sum_cell(struct tally_cursor *cursor, uint32_t group, uint32_t cell,
			  int64_t *per_cpu)
{
	tally_sum sum = { 0 };

	for (size_t i = cursor->group_starts[group]; i < cursor->group_starts[group + 1]; i++)
		sum = tally_sum_plus(sum, read_cell(cursor, &cursor->lanes[i], cell, per_cpu));
	return sum;
}

static void read_number(struct tally_cursor *cursor, uint32_t cell)
{
	struct tally_map *map = cursor->map;
	struct tally_value value = tally_value_of(map, sum_cell(cursor, 0, cell, cursor->per_cpu));

	cursor->series.value = value.value;
	cursor->series.flags = value.flags;
	if (cursor->how & TALLY_READ_RESET && map->options.sum_step)
		tally_estimate_refresh(
			map, (struct tally_place){ cursor->sheets[0], cursor->chunk, 0 }, cell);
}

static void add_lane_counts(struct tally_cursor *cursor, const struct tally_lane *lane,
			    uint32_t first_cell, uint32_t count, uint64_t *counts)
{
	const int64_t *cells = lane->cells;

	/* Two series on: a writer probably has these lines. */
	__builtin_prefetch(&cells[first_cell + 2 * TALLY_GROUP_CELLS]);
	__builtin_prefetch(&cells[first_cell + 5 * TALLY_GROUP_CELLS / 2]);
	/* Nearly every lane is of this plain kind, and needs no call for each bucket. */
	if (count == TALLY_GROUP_BUCKETS && !lane->baselines && lane->cpu != TALLY_NO_CPU &&
	    !cursor->per_cpu)
#pragma GCC unroll 16
		for (size_t i = 0; i < TALLY_GROUP_BUCKETS; i++)
			counts[i] += (uint64_t)le_relaxed(&cells[first_cell + i]);
	else
		for (uint32_t i = 0; i < count; i++)
			counts[i] += read_cell(cursor, lane, first_cell + i, cursor->per_cpu).low;
}

static void read_buckets(struct tally_cursor *cursor, uint32_t group, uint32_t first_cell)
{
	const struct tally_options *options = &cursor->map->options;
	uint32_t first = group * TALLY_GROUP_BUCKETS;
	uint32_t count = (uint32_t)tally_min(TALLY_GROUP_BUCKETS,
					     tally_bucket_count(options->bound_count) - first);
	const uint64_t *lowests = cursor->lowests + first;
	struct tally_series *series = &cursor->series;
	struct tally_bucket *next = cursor->buckets + series->bucket_count;
	uint64_t *counts = cursor->counts, total = (uint64_t)series->value;

	for (size_t i = cursor->group_starts[group]; i < cursor->group_starts[group + 1]; i++)
		add_lane_counts(cursor, &cursor->lanes[i], first_cell, count, counts);
	for (uint32_t i = 0; i < count; i++) {
		uint64_t found = counts[i];

		if (!found)
			continue;
		*next++ = (struct tally_bucket){ lowests[i], lowests[i + 1] - 1, found };
		total += found;
		counts[i] = 0;
	}
	series->bucket_count = (size_t)(next - cursor->buckets);
	series->value = (int64_t)total;
}

/* The count is derived from the buckets as they were read, so the two always agree. */
static void read_histogram(struct tally_cursor *cursor, uint32_t first_cell)
{
	const struct tally_map *map = cursor->map;
	struct tally_series *series = &cursor->series;
	tally_sum sum = { 0 };

	series->value = 0;
	series->bucket_count = 0;
	for (uint64_t left = cursor->used_groups; left; left &= left - 1) {
		uint32_t group = (uint32_t)__builtin_ctzll(left);

		read_buckets(cursor, group, first_cell);
		sum = tally_sum_plus(
			sum, sum_cell(cursor, group, first_cell + TALLY_GROUP_BUCKETS, NULL));
	}
	series->sum = sum.low;
	series->flags = sum.high ? TALLY_OVERFLOW : 0;
	if (series->flags && map->options.arithmetic == TALLY_SATURATING)
		series->sum = UINT64_MAX;
}

static int read_series(struct tally_cursor *cursor)
{
	struct tally_position position =
		tally_position_of(cursor->map->shape.chunking, cursor->slot);
	int err = cursor->skips_keys ? 0 : read_key(cursor, position);

	if (!err && position.chunk != cursor->chunk) {
		cursor->chunk = position.chunk;
		err = load_chunk(cursor, position.chunk);
	}
	if (!err && cursor->journal)
		err = widen_journal(cursor);
	if (err)
		return err;
	if (cursor->per_cpu)
		memset(cursor->per_cpu, 0, cursor->series.cpu_count * sizeof(int64_t));
	if (cursor->map->options.kind == TALLY_HISTOGRAM)
		read_histogram(cursor, position.cell);
	else
		read_number(cursor, position.cell);
	cursor->slot++;
	return cursor->error ? cursor->error : 1;
}

/* The list may go on only with keys that are newer than the pass. */
static int check_end(const struct tally_cursor *cursor)
{
	int64_t keys =
		cursor->next_key && !cursor->skips_keys ? tally_key_count(cursor->map) : INT64_MAX;

	return keys > cursor->keys || keys == -ENOMEM ? 0 : -EBADMSG;
}

int tally_cursor_next(struct tally_cursor *cursor, const struct tally_series **series)
{
	int result = cursor->slot < cursor->keys ? read_series(cursor) : check_end(cursor);

	/* Pairs with the mmap() in guard.c: if those reads saw its zeroes, we see its mark. */
	__atomic_thread_fence(__ATOMIC_ACQUIRE);
	if (tally_relaxed(&cursor->map->truncated))
		result = -EBADMSG;
	/* No key follows an error. */
	if (result < 0)
		cursor->next_key = 0;
	*series = result > 0 ? &cursor->series : NULL;
	return result;
}

uint64_t tally_cursor_dropped(const struct tally_cursor *cursor)
{
	return cursor ? cursor->dropped : 0;
}

void tally_cursor_close(struct tally_cursor *cursor)
{
	if (!cursor)
		return;
	free(cursor->per_cpu);
	free(cursor->lanes);
	free(cursor->sheets);
	free(cursor);
}

int tally_map_clear(struct tally_map *map)
{
	const struct tally_series *series;
	struct tally_cursor *cursor;
	int result =
		map && !map->writable ? -EACCES : tally_cursor_open(map, TALLY_READ_RESET, &cursor);

	if (result)
		return result;
	if (cursor->how & TALLY_READ_RESET) {
		do
			result = tally_cursor_next(cursor, &series);
		while (result > 0);
	} else {
		result = tally_gauges_clear(map);
	}
	tally_cursor_close(cursor);
	return result;
}
