/* Reading one counter, and the sizes of a map. */
#include "libcounter/values.h"

#include "libcounter/add.h"
#include "libcounter/estimates.h"
#include "libcounter/keys.h"

#include <errno.h>

int tally_read_flags(struct tally_map *map, unsigned int how)
{
	if (how & ~(TALLY_READ_RESET | TALLY_READ_TOTAL | TALLY_READ_PER_CPU))
		return -EINVAL;
	/* Unlike a writer, a reader can afford to ask the kernel every time. */
	__atomic_store_n(&map->attempts_to_skip, 0, __ATOMIC_RELAXED);
	if (map->options.kind == TALLY_GAUGE || map->options.kind == TALLY_LIVE_GAUGE)
		return TALLY_READ_TOTAL;
	if (how & TALLY_READ_RESET && !map->writable)
		return -EACCES;
	return (int)(how & ~TALLY_READ_PER_CPU);
}

struct tally_value tally_value_of(const struct tally_map *map, tally_sum sum)
{
	bool narrow = map->options.width == 32;
	int64_t highest = narrow ? INT32_MAX : INT64_MAX, lowest = -highest - 1;
	struct tally_value value = { narrow ? (int32_t)sum.low : (int64_t)sum.low, 0 };
	bool above = (int64_t)sum.high >= 0;

	if (tally_sum_is(sum, value.value))
		return value;
	value.flags = above ? TALLY_OVERFLOW : TALLY_UNDERFLOW;
	if (map->options.arithmetic == TALLY_SATURATING)
		value.value = above ? highest : lowest;
	return value;
}

static uint32_t cell_number(struct tally_counter counter)
{
	return (uint32_t)(counter.cell / sizeof(int64_t));
}

int tally_counter_read(struct tally_counter counter, unsigned int how, struct tally_value *value)
{
	const struct tally_row *row = tally_row_of(counter.row);
	struct tally_map *map = row->map;
	int flags = row->chunk == TALLY_NO_CHUNK ? -ENOENT : tally_read_flags(map, how);
	tally_sum sum;
	int err;

	*value = (struct tally_value){ 0 };
	if (flags < 0)
		return flags;
	err = tally_cell_read(map, tally_place_of(row), cell_number(counter), (unsigned int)flags,
			      &sum);
	if (how & TALLY_READ_RESET && map->options.sum_step)
		tally_estimate_refresh(map, tally_place_of(row), cell_number(counter));
	*value = tally_value_of(map, sum);
	return err;
}

int64_t tally_counter_estimate(struct tally_counter counter)
{
	struct tally_row *row = tally_row_of(counter.row);
	struct tally_shared lane = tally_row_shared(row);
	struct tally_map *map = row->map;
	struct tally_wide_state estimate;
	struct tally_value exact;

	if (row->chunk == TALLY_NO_CHUNK || !map->options.sum_step) {
		tally_counter_read(counter, 0, &exact);
		return exact.value;
	}
	if (unlikely(!lane.cells))
		lane = tally_row_remember(
			row, tally_shared_find(map, tally_place_of(row), TALLY_LANE_ESTIMATE));
	if (!lane.cells || tally_wide_load(map, &lane.cells[cell_number(counter)], &estimate) != 0)
		return 0;
	return tally_value_of(map, estimate.value).value;
}

uint64_t tally_map_keys(struct tally_map *map)
{
	int64_t count = map ? tally_key_count(map) : 0;

	return count < 0 ? 0 : (uint64_t)count;
}

uint64_t tally_map_bytes(const struct tally_map *map)
{
	return map ? tally_min(le_relaxed(&map->header->reserved), map->file_size) : 0;
}
