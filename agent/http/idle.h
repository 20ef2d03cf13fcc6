/* Leaving out of a scrape the series that have stopped changing. */
#pragma once

#include "report/snapshot.h"

/* All zeroes has seen nothing. */
struct idle_series {
	struct dictionary earlier, current; /* from a map's source and name to its history */
};

/*
 * Removes from a map, fresh from collect_map(), the series that have been as they are since
 * before `since`. Gauges stay. Times are in nanoseconds; `source` may be NULL.
 */
void idle_series_hide(struct idle_series *idle, const char *source, struct snapshot_map *map,
		      int64_t now, int64_t since);

/* Ends a scrape, and forgets the maps that it did not have. */
void idle_series_turn(struct idle_series *idle);

void idle_series_free(struct idle_series *idle);
