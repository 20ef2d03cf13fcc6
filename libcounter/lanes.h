/* Finding cells in the file, and reading them. */
#pragma once

#include "libcounter/shape.h"
#include "libcounter/wide.h"

/* One group of one chunk in one sheet: what a lane table covers. */
struct tally_place {
	_Alignas(8) tally_ref sheet; /* gcc would pass 12 bytes through memory, and stall */
	uint32_t chunk;
	uint32_t group;
};

/* A place's lane tables. Either is NULL while nothing has been written there. */
struct tally_tables {
	struct tally_place place;
	const tally_ref *cells;
	const tally_ref *baselines;
};

struct tally_lane {
	void *cells;
	void *baselines; /* NULL if the lane has never been reset, or if that is of no interest */
	uint32_t cpu;	 /* TALLY_NO_CPU for a wide lane */
};

#define TALLY_NO_CPU UINT32_MAX

static inline uint32_t tally_shared_lane(const struct tally_map *map, enum tally_shared_lane lane)
{
	return 2 * map->cpus + lane;
}

/* The lanes below this number add up to the value. */
static inline uint32_t tally_summed_lanes(const struct tally_map *map)
{
	return tally_shared_lane(map, TALLY_LANE_GLOBAL) + 1;
}

/* The first lane from `number` on that a writer may have used. It can be past the last. */
static inline uint32_t tally_next_lane(const struct tally_map *map, uint32_t number)
{
	for (; number < map->shape.lanes; number = (number | 63) + 1) {
		/* [in use] Whoever is ordered after an add is ordered after mark_in_use(). */
		uint64_t bits =
			le_relaxed(&map->header->lanes_in_use[number % TALLY_LANE_BITS / 64]);

		if (bits >> number % 64)
			return number + (uint32_t)__builtin_ctzll(bits >> number % 64);
	}
	return number;
}

/* So that reading takes no longer for CPUs that never wrote. */
#define tally_for_each_lane(number, map, end)                             \
	for (uint32_t number = tally_next_lane(map, 0); (number) < (end); \
	     (number) = tally_next_lane(map, (number) + 1))

/* The cells of a lane, allocated if need be; or NULL. */
void *tally_lane_claim(struct tally_map *map, struct tally_place place, uint32_t lane);

static inline tally_wide *tally_shared_claim(struct tally_map *map, struct tally_place place,
					     enum tally_shared_lane which)
{
	return tally_lane_claim(map, place, tally_shared_lane(map, which));
}

/* Below, `how` is made of TALLY_READ_RESET and TALLY_READ_TOTAL. */

int tally_tables_find(struct tally_map *map, struct tally_place place, unsigned int how,
		      struct tally_tables *tables);

/* Returns 1, 0 for an unused lane, -EBADMSG, or -ENOSPC if a reset has no room for baselines. */
int tally_lane_open(struct tally_map *map, const struct tally_tables *tables, uint32_t number,
		    unsigned int how, struct tally_lane *lane);

int tally_wide_lane_read(struct tally_map *map, const struct tally_lane *lane, uint32_t cell,
			 unsigned int how, tally_sum *part);

/* A cell less its baseline, which a reset moves in the same atomic step. 0 after an error. */
static inline int tally_lane_read(struct tally_map *map, const struct tally_lane *lane,
				  uint32_t cell, unsigned int how, tally_sum *part)
{
	int64_t *baselines = lane->baselines, before, now;

	if (lane->cpu == TALLY_NO_CPU)
		return tally_wide_lane_read(map, lane, cell, how, part);
	/* [baseline] Pairs with another reader's exchange: the cell is no older than this. */
	before = baselines ? le_acquire(&baselines[cell]) : 0;
	do
		now = le_relaxed((int64_t *)lane->cells + cell);
	while (baselines && how & TALLY_READ_RESET && now != before &&
	       !le_exchange(&baselines[cell], &before, now));
	*part = tally_sum_less(tally_sum_of(now),
			       tally_sum_of(how & TALLY_READ_TOTAL ? 0 : before));
	return 0;
}

/* The same over all summed lanes. A lane that cannot be reset is left for the next time. */
int tally_cell_read(struct tally_map *map, struct tally_place place, uint32_t cell,
		    unsigned int how, tally_sum *sum);

/* A shared lane of some place. */
struct tally_shared {
	tally_wide *cells; /* NULL if it is unused or damaged */
	const tally_ref *table;
};

struct tally_shared tally_shared_find(struct tally_map *map, struct tally_place place,
				      enum tally_shared_lane which);

/* Makes up the difference in the chunk's global lane. */
int tally_cell_set(struct tally_map *map, struct tally_shared global,
		   struct tally_position position, int64_t value);
