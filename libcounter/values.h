/* What the ways of reading share. */
#pragma once

#include "libcounter/lanes.h"

/* Checks the flags of a read, and returns those that lanes of this map are to be read with. */
int tally_read_flags(struct tally_map *map, unsigned int how);

/* Applies the map's width and arithmetic. */
struct tally_value tally_value_of(const struct tally_map *map, tally_sum sum);

/* Sets every gauge of the map, in every sheet, to zero. */
int tally_gauges_clear(struct tally_map *map);
