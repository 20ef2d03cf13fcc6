#pragma once

#include "libcounter/lanes.h"
#include "libcounter/rows.h"

/* Counts what found no slot. `map` may be NULL. */
void tally_drop(struct tally_map *map, uint64_t amount);

static inline struct tally_place tally_place_of(const struct tally_row *row)
{
	return (struct tally_place){ tally_acquire(row->map->sheet), row->chunk, row->group };
}
