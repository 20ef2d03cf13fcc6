/*
 * No cell ever wraps, so a sum in 128 bits is exact whichever CPUs did the adding. Only writers
 * change cells: a reset copies them into baselines.
 */
#include "libcounter/lanes.h"

#include <errno.h>

/* Processors fetch cache lines in pairs, so two CPUs' cells must not share a pair. */
#define LANE_ALIGNMENT (2ull * TALLY_CACHE_LINE)

/* For calls that programs make in their hot paths. */
#define INLINES_ALL __attribute__((flatten))

/* Where a sheet keeps the ref of a place's lane table. */
struct route {
	tally_ref *block;
	uint64_t block_size;
	uint64_t entry;
};

static bool find_route(struct tally_map *map, struct tally_place place, struct route *route)
{
	uint32_t block = tally_log2(place.chunk + 1);
	uint64_t groups = map->shape.groups;
	struct tally_sheet *sheet;

	if (place.sheet == TALLY_HEADER_REF(cells))
		sheet = &map->header->cells;
	else if (place.sheet == TALLY_HEADER_REF(baselines))
		sheet = &map->header->baselines;
	else
		sheet = tally_at(map, place.sheet, sizeof(*sheet));
	if (!sheet)
		return false;
	*route = (struct route){ &sheet->blocks[block], groups * sizeof(tally_ref) << block,
				 (place.chunk + 1 - (1u << block)) * groups + place.group };
	return true;
}

static uint64_t table_size(const struct tally_map *map)
{
	return map->shape.lanes * sizeof(tally_ref);
}

static uint32_t cpu_of(const struct tally_map *map, uint32_t lane)
{
	if (lane < map->cpus)
		return lane;
	return lane < 2 * map->cpus ? lane - map->cpus : TALLY_NO_CPU;
}

static uint64_t lane_size(const struct tally_map *map, uint32_t chunk)
{
	return tally_round_up(tally_chunk_cells(map->shape.chunking, chunk) * sizeof(int64_t),
			      LANE_ALIGNMENT);
}

/* [in use] Before the lane's ref is published. Pairs with tally_next_lane(). */
static void mark_in_use(struct tally_map *map, uint32_t lane)
{
	uint64_t *word = &map->header->lanes_in_use[lane % TALLY_LANE_BITS / 64];
	uint64_t bit = (uint64_t)1 << lane % 64;

	if (!(le_acquire(word) & bit))
		__atomic_fetch_or(le_word(word), le(bit), __ATOMIC_RELEASE);
}

/* Small maps share their pages between CPUs. A large one has an arena's worth of slots before. */
static bool belongs_in_arena(const struct tally_map *map, struct tally_place place, uint32_t lane)
{
	const struct tally_chunking *chunking = &map->shape.chunking;
	uint32_t small_chunks = chunking->last_bits - chunking->first_bits;

	return map->has_arenas && cpu_of(map, lane) != TALLY_NO_CPU &&
	       place.sheet != TALLY_HEADER_REF(baselines) &&
	       place.chunk >= small_chunks + tally_arena_size() / lane_size(map, place.chunk);
}

__attribute__((noinline)) void *tally_lane_claim(struct tally_map *map, struct tally_place place,
						 uint32_t lane)
{
	uint64_t size = lane_size(map, place.chunk);
	tally_ref *block, *table;
	struct route route;

	if (!map->writable || !find_route(map, place, &route))
		return NULL;
	block = tally_claim(map, route.block, route.block_size, TALLY_REF_UNIT);
	if (!block)
		return NULL;
	table = tally_claim(map, &block[route.entry], table_size(map), TALLY_REF_UNIT);
	if (!table)
		return NULL;
	mark_in_use(map, lane);
	if (!le_relaxed(&table[lane]) && belongs_in_arena(map, place, lane))
		tally_claim_near(map, cpu_of(map, lane), &table[lane], size);
	return tally_claim(map, &table[lane], size, LANE_ALIGNMENT);
}

/* Sets *target to where the ref at `place` leads, which is NULL for none. */
static int follow(struct tally_map *map, const tally_ref *place, uint64_t size, uint64_t alignment,
		  void **target)
{
	tally_ref ref = le_acquire(place);

	*target = ref && !(tally_offset(ref) & (alignment - 1)) ? tally_at(map, ref, size) : NULL;
	return ref && !*target ? -EBADMSG : 0;
}

static int find_table(struct tally_map *map, struct tally_place place, const tally_ref **table)
{
	struct route route;
	void *found;
	int err;

	if (!find_route(map, place, &route))
		return -EBADMSG;
	err = follow(map, route.block, route.block_size, TALLY_REF_UNIT, &found);
	if (found)
		err = follow(map, (tally_ref *)found + route.entry, table_size(map), TALLY_REF_UNIT,
			     &found);
	*table = found;
	return err;
}

static struct tally_place baselines_of(struct tally_place place)
{
	place.sheet = TALLY_HEADER_REF(baselines);
	return place;
}

int tally_tables_find(struct tally_map *map, struct tally_place place, unsigned int how,
		      struct tally_tables *tables)
{
	int err = 0;

	*tables = (struct tally_tables){ .place = place };
	if (!(how & TALLY_READ_TOTAL))
		err = find_table(map, baselines_of(place), &tables->baselines);
	return err ? err : find_table(map, place, &tables->cells);
}

int tally_lane_open(struct tally_map *map, const struct tally_tables *tables, uint32_t number,
		    unsigned int how, struct tally_lane *lane)
{
	uint64_t size;
	int err;

	if (!tables->cells || !le_relaxed(&tables->cells[number]))
		return 0;
	size = lane_size(map, tables->place.chunk);
	lane->cpu = cpu_of(map, number);
	lane->baselines = NULL;
	err = follow(map, &tables->cells[number], size, LANE_ALIGNMENT, &lane->cells);
	if (!err && tables->baselines)
		err = follow(map, &tables->baselines[number], size, LANE_ALIGNMENT,
			     &lane->baselines);
	if (err || !lane->cells)
		return err;
	if (how & TALLY_READ_RESET && !lane->baselines)
		lane->baselines = tally_lane_claim(map, baselines_of(tables->place), number);
	return how & TALLY_READ_RESET && !lane->baselines ? -ENOSPC : 1;
}

/* [baseline] As in tally_lane_read(). */
int tally_wide_lane_read(struct tally_map *map, const struct tally_lane *lane, uint32_t cell,
			 unsigned int how, tally_sum *part)
{
	tally_wide *baseline = lane->baselines ? (tally_wide *)lane->baselines + cell : NULL;
	struct tally_wide_state before = { 0 }, now = { 0 };
	tally_sum change;
	int err;

	do {
		err = baseline ? tally_wide_load(map, baseline, &before) : 0;
		if (!err)
			err = tally_wide_load(map, (tally_wide *)lane->cells + cell, &now);
		change = tally_sum_less(now.value, before.value);
		if (!err && baseline && how & TALLY_READ_RESET && !tally_sum_is_zero(change))
			err = tally_wide_replace(map, baseline, &before, now.value);
	} while (err == -EAGAIN);
	*part = how & TALLY_READ_TOTAL ? now.value : change;
	if (err)
		*part = tally_sum_of(0);
	return err;
}

static int sum_lanes(struct tally_map *map, const struct tally_tables *tables, uint32_t cell,
		     uint32_t lanes, unsigned int how, tally_sum *sum)
{
	int err = 0;

	*sum = tally_sum_of(0);
	tally_for_each_lane(number, map, lanes) {
		tally_sum part = { 0 };
		struct tally_lane lane;
		int result = tally_lane_open(map, tables, number, how, &lane);

		if (result > 0)
			result = tally_lane_read(map, &lane, cell, how, &part);
		*sum = tally_sum_plus(*sum, part);
		err = result ? result : err;
	}
	return err;
}

INLINES_ALL int tally_cell_read(struct tally_map *map, struct tally_place place, uint32_t cell,
				unsigned int how, tally_sum *sum)
{
	struct tally_tables tables;
	int err = tally_tables_find(map, place, how, &tables);

	*sum = tally_sum_of(0);
	return err ? err : sum_lanes(map, &tables, cell, tally_summed_lanes(map), how, sum);
}

struct tally_shared tally_shared_find(struct tally_map *map, struct tally_place place,
				      enum tally_shared_lane which)
{
	struct tally_tables tables;
	struct tally_lane lane;

	if (tally_tables_find(map, place, TALLY_READ_TOTAL, &tables) != 0 ||
	    tally_lane_open(map, &tables, tally_shared_lane(map, which), TALLY_READ_TOTAL, &lane) <=
		    0)
		return (struct tally_shared){ 0 };
	return (struct tally_shared){ lane.cells, tables.cells };
}

INLINES_ALL int tally_cell_set(struct tally_map *map, struct tally_shared global,
			       struct tally_position position, int64_t value)
{
	const struct tally_tables tables = { .place.chunk = position.chunk, .cells = global.table };
	tally_wide *cell = &global.cells[position.cell];
	struct tally_wide_state old;
	tally_sum added;
	int err;

	/* The global cell first. Pairs with another setter's exchange: our lanes are no older. */
	do {
		err = tally_wide_load(map, cell, &old);
		if (!err)
			err = sum_lanes(map, &tables, position.cell,
					tally_shared_lane(map, TALLY_LANE_GLOBAL), TALLY_READ_TOTAL,
					&added);
		if (!err)
			err = tally_wide_replace(map, cell, &old,
						 tally_sum_less(tally_sum_of(value), added));
	} while (err == -EAGAIN);
	return err;
}
