/* What joins a row to the file: its place, its shared lane, and the dropped count. */
#pragma once

#include "libcounter/lanes.h"
#include "libcounter/rows.h"

/* Counts what found no slot. `map` may be NULL. */
void tally_drop(struct tally_map *map, uint64_t amount);

/* All that has been dropped, whatever the resets. */
static inline uint64_t tally_dropped_total(const struct tally_header *header)
{
	uint64_t total = 0;

	for (int i = 0; i < TALLY_DROPPED_STRIPES; i++)
		total += le_relaxed(&header->dropped[i].count);
	return total;
}

static inline struct tally_place tally_place_of(const struct tally_row *row)
{
	return (struct tally_place){ tally_acquire(row->map->sheet), row->chunk, row->group };
}

/* What the row remembers of its shared lane. */
static inline struct tally_shared tally_row_shared(const struct tally_row *row)
{
	tally_wide *cells = tally_acquire(&row->shared_cells);

	return (struct tally_shared){ cells, tally_acquire(&row->table) };
}

/* Racing callers store addresses of the same bytes. */
static inline struct tally_shared tally_row_remember(struct tally_row *row,
						     struct tally_shared shared)
{
	if (shared.cells) {
		tally_release(&row->table, shared.table);
		tally_release(&row->shared_cells, shared.cells);
	}
	return shared;
}
