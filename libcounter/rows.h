/*
 * Rows: a process's private, checked copies of the file's lane tables, filled as lanes are used.
 * Writers store only through rows, so no damage to the file can send a store outside it.
 *
 * There is one row for each group of each chunk. They lie in blocks that are mapped on demand.
 */
#pragma once

#include "libcounter/shape.h"

#define TALLY_NO_CHUNK UINT32_MAX

struct tally_row {
	/* Once it has been used: the global lane of a gauge, or the estimates of a counter. */
	tally_wide *shared_cells;
	const tally_ref *table;

	struct tally_map *map; /* NULL in the row of handles that count nowhere */
	uint32_t chunk;	       /* TALLY_NO_CHUNK there, and in the row of dropped handles */
	uint16_t group;
	/* A slot that starts below this ends in the chunk. Zero until all of the above is set. */
	uint16_t cell_limit;
	uintptr_t length;
	/* `length` rseq lanes, to which a handle points, then the atomic ones. */
	uintptr_t chunks[];
};

extern const struct tally_row tally_nowhere_row;

static inline struct tally_row *tally_row_of(const uintptr_t *chunks)
{
	return (struct tally_row *)((uintptr_t)chunks - offsetof(struct tally_row, chunks));
}

/* The zeroed bytes that tally_rows_open() needs at `table`. */
size_t tally_rows_table_size(const struct tally_description *description);
int tally_rows_open(struct tally_map *map, void *table);
void tally_rows_close(struct tally_map *map);

/* Gives the map's dropped row if there is no memory for this one. */
__attribute__((cold)) struct tally_row *tally_row_make(struct tally_map *map, uint32_t chunk,
						       uint32_t group);

/* The first of a chunk's rows, or NULL if their block has not been mapped. */
static inline struct tally_row *tally_chunk_row(const struct tally_map *map, uint32_t chunk)
{
	uintptr_t origin = tally_acquire(&map->row_origins[chunk >> map->row_block_bits]);

	return origin ? (struct tally_row *)(origin + chunk * map->chunk_rows_size) : NULL;
}

/* Another row of the chunk that `first` begins, made if need be. */
static inline struct tally_row *tally_group_row(struct tally_row *first, uint32_t group)
{
	struct tally_row *row =
		(struct tally_row *)((uintptr_t)first + group * first->map->row_size);

	return likely(tally_acquire(&row->cell_limit))
		       ? row
		       : tally_row_make(first->map, first->chunk, group);
}

/* The handle of a cell in the first group. Its row is NULL if that is unmade or impossible. */
static inline struct tally_counter tally_ready_counter(const struct tally_map *map,
						       struct tally_position position)
{
	struct tally_row *row =
		likely(position.chunk < map->chunks) ? tally_chunk_row(map, position.chunk) : NULL;

	if (unlikely(!row || position.cell >= tally_acquire(&row->cell_limit)))
		return (struct tally_counter){ 0, NULL };
	return (struct tally_counter){ position.cell * sizeof(int64_t), row->chunks };
}

/* The same for a position that is known to be good. */
static inline struct tally_counter tally_counter_at(struct tally_map *map,
						    struct tally_position position)
{
	struct tally_counter counter = tally_ready_counter(map, position);

	if (likely(counter.row))
		return counter;
	return (struct tally_counter){ position.cell * sizeof(int64_t),
				       tally_row_make(map, position.chunk, 0)->chunks };
}

static inline struct tally_counter tally_dropped_counter(const struct tally_map *map)
{
	return (struct tally_counter){ 0, (map ? map->dropped_row : &tally_nowhere_row)->chunks };
}
