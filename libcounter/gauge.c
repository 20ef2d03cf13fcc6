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

static int set_in_sheet(struct tally_gauge gauge, tally_ref sheet, int64_t value)
{
	struct tally_map *map = gauge.map;
	struct tally_position position = position_of(gauge);
	struct tally_place place = { sheet, position.chunk, 0 };
	uint32_t global = tally_shared_lane(map, TALLY_LANE_GLOBAL);
	tally_wide *cells = tally_lane_claim(map, place, global);
	struct tally_wide_state old;
	tally_sum added;
	int err;

	if (!cells)
		return -ENOSPC;
	/* The global cell first. Pairs with another setter's exchange: our lanes are no older. */
	do {
		err = tally_wide_load(map, &cells[position.cell], &old);
		if (!err)
			err = tally_cell_read(map, place, position.cell, global, TALLY_READ_TOTAL,
					      &added);
		if (!err)
			err = tally_wide_replace(map, &cells[position.cell], &old,
						 tally_sum_less(tally_sum_of(value), added));
	} while (err == -EAGAIN);
	return err;
}

void tally_gauge_set(struct tally_gauge gauge, int64_t value)
{
	if (!has_cells(gauge) || set_in_sheet(gauge, tally_acquire(gauge.map->sheet), value) != 0)
		tally_drop(gauge.map, 1);
}

static int add_sheet(tally_ref sheet, void *context)
{
	struct reading *reading = context;
	struct tally_map *map = reading->gauge.map;
	struct tally_position position = position_of(reading->gauge);
	tally_sum sum;
	int err = tally_cell_read(map, (struct tally_place){ sheet, position.chunk, 0 },
				  position.cell, tally_summed_lanes(map), TALLY_READ_TOTAL, &sum);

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
		struct reading reading = { .gauge = gauge };

		/* Setting takes memory, which a gauge that is zero can do without. */
		err = add_sheet(sheet, &reading);
		if (!err && !tally_sum_is_zero(reading.sum))
			err = set_in_sheet(gauge, sheet, 0);
	}
	return err;
}

int tally_gauges_clear(struct tally_map *map)
{
	return tally_each_sheet(map, clear_sheet, map);
}
