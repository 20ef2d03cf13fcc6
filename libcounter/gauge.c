/* Gauges. Adding is a counter's add; setting makes up the difference in the global lane. */
#include "libcounter/add.h"
#include "libcounter/live.h"
#include "libcounter/values.h"

#include <errno.h>

struct reading {
	struct tally_gauge gauge;
	tally_sum sum;
};

static struct tally_position position_of(struct tally_gauge gauge)
{
	return tally_unpack((uint32_t)gauge.position);
}

static bool has_slot(struct tally_gauge gauge)
{
	return gauge.map && gauge.position != TALLY_NO_POSITION;
}

static bool has_cells(struct tally_gauge gauge)
{
	return has_slot(gauge) && (tally_acquire(gauge.map->sheet) || tally_has_sheet(gauge.map));
}

/* The row is found anew each time, because fork() takes a live gauge's rows from the child. */
void tally_gauge_add(struct tally_gauge gauge, int64_t amount)
{
	if (has_cells(gauge))
		tally_add(tally_counter_at(gauge.map, position_of(gauge)), amount);
	else
		tally_drop(gauge.map, 1);
}

static struct tally_shared claim_global(struct tally_map *map, struct tally_place place)
{
	if (!tally_shared_claim(map, place, TALLY_LANE_GLOBAL))
		return (struct tally_shared){ 0 };
	return tally_shared_find(map, place, TALLY_LANE_GLOBAL);
}

static int set(struct tally_gauge gauge, struct tally_shared global, int64_t value)
{
	return global.cells ? tally_cell_set(gauge.map, global, position_of(gauge), value)
			    : -ENOSPC;
}

static __attribute__((noinline)) void set_or_drop(struct tally_gauge gauge,
						  struct tally_shared global, int64_t value)
{
	if (set(gauge, global, value) != 0)
		tally_drop(gauge.map, 1);
}

/* This process has yet to set a gauge of the chunk. */
static __attribute__((noinline)) void set_first(struct tally_gauge gauge, int64_t value)
{
	struct tally_counter counter = has_cells(gauge)
					       ? tally_counter_at(gauge.map, position_of(gauge))
					       : tally_dropped_counter(gauge.map);
	struct tally_row *row = tally_row_of(counter.row);
	struct tally_shared global = { 0 };

	if (row->chunk != TALLY_NO_CHUNK)
		global = tally_row_remember(row, claim_global(gauge.map, tally_place_of(row)));
	set_or_drop(gauge, global, value);
}

/* In a map that nothing has added to, the global cell is the value. */
static bool set_alone(const struct tally_map *map, tally_wide *cell, int64_t value)
{
	/* The cell before the lanes, as in tally_cell_set(). */
	uint64_t old = le_acquire(cell);

	return tally_next_lane(map, 0) == tally_shared_lane(map, TALLY_LANE_GLOBAL) &&
	       !(old & TALLY_IS_BOXED) && !tally_needs_box(tally_sum_of(value)) &&
	       le_exchange(cell, &old, (uint64_t)value << 1);
}

/* The other ways are kept apart, so that the usual one needs no stack frame. */
void tally_gauge_set(struct tally_gauge gauge, int64_t value)
{
	struct tally_position position = position_of(gauge);
	const uintptr_t *row =
		has_slot(gauge) ? tally_ready_counter(gauge.map, position).row : NULL;
	struct tally_shared global =
		row ? tally_row_shared(tally_row_of(row)) : (struct tally_shared){ 0 };

	if (unlikely(!global.cells))
		set_first(gauge, value);
	else if (!set_alone(gauge.map, &global.cells[position.cell], value))
		set_or_drop(gauge, global, value);
}

static int add_sheet(tally_ref sheet, void *context)
{
	struct reading *reading = context;
	struct tally_map *map = reading->gauge.map;
	struct tally_position position = position_of(reading->gauge);
	tally_sum sum;
	int err = tally_cell_read(map, (struct tally_place){ sheet, position.chunk, 0 },
				  position.cell, TALLY_READ_TOTAL, &sum);

	reading->sum = tally_sum_plus(reading->sum, sum);
	return err;
}

int tally_gauge_read(struct tally_gauge gauge, struct tally_value *value)
{
	struct reading reading = { .gauge = gauge };
	int err = has_slot(gauge) ? tally_each_sheet(gauge.map, add_sheet, &reading) : -ENOENT;

	*value = err ? (struct tally_value){ 0 } : tally_value_of(gauge.map, reading.sum);
	return err;
}

static int clear_sheet(tally_ref sheet, void *context)
{
	struct tally_map *map = context;
	uint64_t keys = tally_map_keys(map);
	int err = 0;

	for (uint32_t slot = 0; !err && slot < keys; slot++) {
		struct tally_gauge gauge = {
			tally_pack(tally_position_of(map->shape.chunking, slot)), map
		};
		struct tally_place place = { sheet, position_of(gauge).chunk, 0 };
		struct reading reading = { .gauge = gauge };

		/* Setting takes memory, which a gauge that is zero can do without. */
		err = add_sheet(sheet, &reading);
		if (!err && !tally_sum_is_zero(reading.sum))
			err = set(gauge, claim_global(map, place), 0);
	}
	return err;
}

int tally_gauges_clear(struct tally_map *map)
{
	return tally_each_sheet(map, clear_sheet, map);
}
