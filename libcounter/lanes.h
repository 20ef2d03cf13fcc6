/* Finding cells in the file, and reading them. */
#pragma once

#include "libcounter/shape.h"

/* A true value, before it is wrapped or clamped to a map's width. */
typedef __int128 tally_sum;

/* These wrap, as only a damaged file can make them. */
static inline tally_sum tally_sum_plus(tally_sum a, tally_sum b)
{
	return (tally_sum)((unsigned __int128)a + (unsigned __int128)b);
}

static inline tally_sum tally_sum_less(tally_sum a, tally_sum b)
{
	return (tally_sum)((unsigned __int128)a - (unsigned __int128)b);
}

/* One group of one chunk in one sheet: what a lane table covers. */
struct tally_place {
	tally_ref sheet;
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

static inline uint32_t tally_wide_lane(const struct tally_map *map, enum tally_wide_lane lane)
{
	return 2 * map->cpus + lane;
}

/* The lanes below this number add up to the value. */
static inline uint32_t tally_summed_lanes(const struct tally_map *map)
{
	return tally_wide_lane(map, TALLY_LANE_GLOBAL) + 1;
}

uint64_t tally_lane_size(const struct tally_map *map, uint32_t chunk, uint32_t lane);

/* The cells of a lane, allocated if need be; or NULL. */
void *tally_lane_claim(struct tally_map *map, struct tally_place place, uint32_t lane);

/* Below, `how` is made of TALLY_READ_RESET and TALLY_READ_TOTAL. */

int tally_tables_find(struct tally_map *map, struct tally_place place, unsigned int how,
		      struct tally_tables *tables);

/* Returns 1, 0 for an unused lane, -EBADMSG, or -ENOSPC if a reset has no room for baselines. */
int tally_lane_open(struct tally_map *map, const struct tally_tables *tables, uint32_t number,
		    unsigned int how, struct tally_lane *lane);

/* A cell less its baseline, which a reset moves in the same atomic step. */
tally_sum tally_lane_read(const struct tally_lane *lane, uint32_t cell, unsigned int how);

/* The same over the first `lanes` lanes. A lane that cannot be reset is left for the next time. */
int tally_cell_read(struct tally_map *map, struct tally_place place, uint32_t cell, uint32_t lanes,
		    unsigned int how, tally_sum *sum);

tally_sum tally_wide_load(const struct tally_wide *cell);
bool tally_wide_replace(struct tally_wide *cell, tally_sum old, tally_sum new);

/* Brings a counter's estimate up to date. */
void tally_estimate_refresh(struct tally_map *map, struct tally_place place, uint32_t cell);
