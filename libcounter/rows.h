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
	struct tally_map *map; /* NULL in the row of handles that count nowhere */
	uint32_t chunk;	       /* TALLY_NO_CHUNK there, and in the row of dropped handles */
	uint32_t group;
	uintptr_t length; /* zero until the members above are set */
	uintptr_t
		chunks[]; /* `length` rseq lanes, to which a handle points, then the atomic ones */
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

static inline struct tally_row *tally_row_in(const struct tally_map *map, char *block,
					     uint32_t chunk, uint32_t group)
{
	size_t within = chunk & ((1u << map->row_block_bits) - 1);

	return (struct tally_row *)(block + (within * map->shape.groups + group) * map->row_size);
}

/* The handle of a slot's first cell in its first group. */
static inline struct tally_counter tally_slot_counter(struct tally_map *map, uint32_t slot)
{
	struct tally_position position = tally_position_of(&map->shape, slot);
	char *block = tally_acquire(&map->row_blocks[position.chunk >> map->row_block_bits]);
	struct tally_row *row = block ? tally_row_in(map, block, position.chunk, 0) : NULL;

	if (__builtin_expect(!row || !tally_acquire(&row->length), 0))
		row = tally_row_make(map, position.chunk, 0);
	return (struct tally_counter){ position.cell * sizeof(int64_t), row->chunks };
}

static inline struct tally_counter tally_dropped_counter(const struct tally_map *map)
{
	return (struct tally_counter){ 0, (map ? map->dropped_row : &tally_nowhere_row)->chunks };
}
