#include "libcounter/rows.h"

#include <errno.h>
#include <sys/mman.h>

#define BLOCK_SIZE_MAX (64u << 10)

struct plan {
	size_t row_size;
	uint32_t block_bits; /* a block holds the rows of 2^this chunks */
	size_t blocks;
};

const struct tally_row tally_nowhere_row = { .chunk = TALLY_NO_CHUNK };

static struct plan plan_for(const struct tally_shape *shape, uint64_t capacity)
{
	size_t row_size = (size_t)tally_round_up(
		sizeof(struct tally_row) + 2 * tally_row_length() * sizeof(uintptr_t), 16);
	uint32_t chunks = tally_chunk_count(shape->chunking, capacity);
	uint32_t bits =
		tally_log2(tally_min(BLOCK_SIZE_MAX / (row_size * shape->groups), chunks) | 1);

	return (struct plan){ row_size, bits, ((chunks - 1) >> bits) + 1 };
}

static size_t block_size(const struct tally_map *map)
{
	return map->row_stagger + (map->chunk_rows_size << map->row_block_bits);
}

/* From a block's address to its origin. Only the stagger is 8 modulo 16, so that is never 0. */
static uintptr_t origin_offset(const struct tally_map *map, size_t number)
{
	return map->row_stagger - (number * map->chunk_rows_size << map->row_block_bits);
}

static char *map_block(struct tally_map *map)
{
	char *block = tally_private_pages(block_size(map));
	int saved_errno = errno;

	/* A child has a share of its own, which these rows must not hide from it. */
	if (block && map->options.kind == TALLY_LIVE_GAUGE)
		madvise(block, block_size(map), MADV_WIPEONFORK);
	errno = saved_errno;
	/* The first row is about to be read and then written, which would be two page faults. */
	if (block && !map->options.reserve)
		block[map->row_stagger] = 0;
	return block;
}

static bool claim_block(struct tally_map *map, size_t number)
{
	uintptr_t none = 0;
	char *block;

	if (tally_acquire(&map->row_origins[number]))
		return true;
	block = map_block(map);
	if (block && !tally_exchange(&map->row_origins[number], &none,
				     (uintptr_t)block + origin_offset(map, number)))
		munmap(block, block_size(map));
	return block;
}

/* Racing callers store the same values. */
static struct tally_row *start_row(struct tally_row *row, struct tally_map *map, uint32_t chunk,
				   uint32_t group)
{
	struct tally_chunking chunking = map->shape.chunking;
	uint32_t last_start = tally_chunk_cells(chunking, chunk) - chunking.slot_cells;

	if (!tally_acquire(&row->cell_limit)) {
		__atomic_store_n(&row->map, map, __ATOMIC_RELAXED);
		__atomic_store_n(&row->chunk, chunk, __ATOMIC_RELAXED);
		__atomic_store_n(&row->group, (uint16_t)group, __ATOMIC_RELAXED);
		/* Pairs with the fence in finish_slowly(), after an add that saw this length. */
		tally_release(&row->length, tally_row_length());
		/* Pairs with every load of it: the row is ready. */
		tally_release(&row->cell_limit, (uint16_t)(last_start + 1));
	}
	return row;
}

struct tally_row *tally_row_make(struct tally_map *map, uint32_t chunk, uint32_t group)
{
	uintptr_t first;

	if (!claim_block(map, chunk >> map->row_block_bits))
		return map->dropped_row;
	first = (uintptr_t)tally_chunk_row(map, chunk);
	return start_row((struct tally_row *)(first + group * map->row_size), map, chunk, group);
}

size_t tally_rows_table_size(const struct tally_description *description)
{
	struct tally_shape shape = tally_shape_of(description);
	struct plan plan = plan_for(&shape, description->capacity);

	return plan.row_size + plan.blocks * sizeof(uintptr_t);
}

int tally_rows_open(struct tally_map *map, void *table)
{
	static uint32_t opened;
	struct plan plan = plan_for(&map->shape, map->options.capacity);

	map->row_stagger =
		(uint32_t)tally_stagger(__atomic_fetch_add(&opened, 1, __ATOMIC_RELAXED)) + 8;
	map->chunks = tally_chunk_count(map->shape.chunking, map->options.capacity);
	map->row_size = plan.row_size;
	map->chunk_rows_size = plan.row_size * map->shape.groups;
	map->row_block_bits = plan.block_bits;
	map->dropped_row = start_row(table, map, TALLY_NO_CHUNK, 0);
	map->row_origins = (uintptr_t *)((char *)table + plan.row_size);
	for (size_t i = 0; map->options.reserve && i < plan.blocks; i++)
		if (!claim_block(map, i))
			return -ENOMEM;
	return 0;
}

void tally_rows_close(struct tally_map *map)
{
	size_t blocks = plan_for(&map->shape, map->options.capacity).blocks;

	for (size_t i = 0; i < blocks; i++)
		if (map->row_origins[i])
			munmap((void *)(map->row_origins[i] - origin_offset(map, i)),
			       block_size(map));
}
