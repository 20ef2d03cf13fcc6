/*
 * No cell ever wraps, so a sum in 128 bits is exact whichever CPUs did the adding. Only writers
 * change cells: a reset copies them into baselines.
 */
#include "libcounter/lanes.h"

#include <errno.h>

/* Processors fetch cache lines in pairs, so two CPUs' cells must not share a pair. */
#define LANE_ALIGNMENT (2ull * TALLY_CACHE_LINE)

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

static bool is_wide(const struct tally_map *map, uint32_t lane)
{
	return lane >= 2 * map->cpus;
}

uint64_t tally_lane_size(const struct tally_map *map, uint32_t chunk, uint32_t lane)
{
	uint64_t cell_size = is_wide(map, lane) ? sizeof(struct tally_wide) : sizeof(int64_t);

	return tally_round_up(tally_chunk_cells(map->shape.chunking, chunk) * cell_size,
			      LANE_ALIGNMENT);
}

void *tally_lane_claim(struct tally_map *map, struct tally_place place, uint32_t lane)
{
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
	return tally_claim(map, &table[lane], tally_lane_size(map, place.chunk, lane),
			   LANE_ALIGNMENT);
}

/* Sets *target to where the ref at `place` leads, which is NULL for none. */
static int follow(struct tally_map *map, const tally_ref *place, uint64_t size, uint64_t alignment,
		  void **target)
{
	tally_ref ref = tally_acquire(place);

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

	if (!tables->cells || !tally_relaxed(&tables->cells[number]))
		return 0;
	size = tally_lane_size(map, tables->place.chunk, number);
	lane->cpu = is_wide(map, number) ? TALLY_NO_CPU : number % map->cpus;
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

/* A 16-byte load would be a write, which a read-only view cannot do. */
tally_sum tally_wide_load(const struct tally_wide *cell)
{
	int64_t high, low;

	do {
		high = tally_acquire(&cell->high);
		low = tally_acquire(&cell->low);
	} while (high != tally_acquire(&cell->high));
	return (tally_sum)(((unsigned __int128)high << 64) + (unsigned __int128)low);
}

static struct tally_wide wide_of(tally_sum value)
{
	int64_t low = (int64_t)value;

	return (struct tally_wide){ low, (int64_t)((uint64_t)(value >> 64) + (low < 0)) };
}

bool tally_wide_replace(struct tally_wide *cell, tally_sum old, tally_sum new)
{
	return tally_wide_exchange(cell, wide_of(old), wide_of(new));
}

static tally_sum load(const struct tally_lane *lane, const void *cells, uint32_t cell)
{
	if (lane->cpu == TALLY_NO_CPU)
		return tally_wide_load((const struct tally_wide *)cells + cell);
	return tally_acquire((const int64_t *)cells + cell);
}

static bool move_baseline(const struct tally_lane *lane, uint32_t cell, tally_sum from,
			  tally_sum to)
{
	int64_t expected = (int64_t)from;

	if (lane->cpu == TALLY_NO_CPU)
		return tally_wide_replace((struct tally_wide *)lane->baselines + cell, from, to);
	return tally_exchange((int64_t *)lane->baselines + cell, &expected, (int64_t)to);
}

tally_sum tally_lane_read(const struct tally_lane *lane, uint32_t cell, unsigned int how)
{
	tally_sum baseline, value;

	if (!lane->baselines)
		return load(lane, lane->cells, cell);
	/* Baseline first: pairs with move_baseline(), so the cell is no older than its baseline. */
	do {
		baseline = load(lane, lane->baselines, cell);
		value = load(lane, lane->cells, cell);
	} while (how & TALLY_READ_RESET && value != baseline &&
		 !move_baseline(lane, cell, baseline, value));
	return how & TALLY_READ_TOTAL ? value : tally_sum_less(value, baseline);
}

int tally_cell_read(struct tally_map *map, struct tally_place place, uint32_t cell, uint32_t lanes,
		    unsigned int how, tally_sum *sum)
{
	struct tally_tables tables;
	int err = tally_tables_find(map, place, how, &tables);

	*sum = 0;
	for (uint32_t number = 0; number < lanes && err != -EBADMSG; number++) {
		struct tally_lane lane;
		int found = tally_lane_open(map, &tables, number, how, &lane);

		if (found > 0)
			*sum = tally_sum_plus(*sum, tally_lane_read(&lane, cell, how));
		else if (found < 0)
			err = found;
	}
	return err;
}

/* Summing afresh, unlike adding a step, also makes up for a writer that died before it got here. */
void tally_estimate_refresh(struct tally_map *map, struct tally_place place, uint32_t cell)
{
	struct tally_wide *estimates =
		tally_lane_claim(map, place, tally_wide_lane(map, TALLY_LANE_ESTIMATE));
	tally_sum old, sum;

	if (!estimates)
		return;
	do {
		old = tally_wide_load(&estimates[cell]);
		if (tally_cell_read(map, place, cell, tally_summed_lanes(map), 0, &sum) != 0)
			return;
	} while (!tally_wide_replace(&estimates[cell], old, sum));
}
