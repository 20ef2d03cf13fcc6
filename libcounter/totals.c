/* Totals go back into the global lane, which writers use only for what fits nowhere else. */
#include "libcounter/totals.h"

#include <errno.h>
#include <stdlib.h>

#include "libcounter/add.h"
#include "libcounter/create.h"
#include "libcounter/estimates.h"
#include "libcounter/keys.h"
#include "libcounter/lanes.h"

uint64_t tally_map_identity(const struct tally_map *map)
{
	return map->seed;
}

uint64_t tally_dropped_baseline(const struct tally_map *map)
{
	/* Pairs with the exchange in read_dropped(). */
	return le_acquire(&map->header->dropped_baseline);
}

static int add_lane(struct tally_map *map, const struct tally_lane *lane, struct tally_total *cells,
		    uint32_t count)
{
	struct tally_lane baselines = { lane->baselines, NULL, lane->cpu };
	struct tally_lane totals = { lane->cells, NULL, lane->cpu };
	int err = 0;

	for (uint32_t i = 0; !err && i < count; i++) {
		struct tally_total part = { 0 };

		err = baselines.cells ? tally_lane_read(map, &baselines, i, 0, &part.baseline) : 0;
		/* [baseline] It comes first. Pairs with the exchange in tally_lane_read(). */
		__atomic_thread_fence(__ATOMIC_ACQUIRE);
		err = err ?: tally_lane_read(map, &totals, i, 0, &part.total);
		cells[i].baseline = tally_sum_plus(cells[i].baseline, part.baseline);
		cells[i].total = tally_sum_plus(cells[i].total, part.total);
	}
	return err;
}

struct reading {
	struct tally_map *map;
	uint32_t keys;
	tally_total_visitor *visit;
	void *context;
};

static int read_place(const struct reading *reading, struct tally_place place, uint32_t first_slot)
{
	struct tally_map *map = reading->map;
	uint32_t count = tally_chunk_cells(map->shape.chunking, place.chunk);
	uint32_t per_slot = map->shape.chunking.slot_cells;
	struct tally_tables tables;
	struct tally_total *cells;
	struct tally_lane lane;
	int result = tally_tables_find(map, place, 0, &tables);

	if (result || !tables.cells)
		return result;
	cells = calloc(count, sizeof(*cells));
	if (!cells)
		return -ENOMEM;
	tally_for_each_lane(number, map, result < 0 ? 0 : tally_summed_lanes(map))
		if ((result = tally_lane_open(map, &tables, number, 0, &lane)) > 0)
			result = add_lane(map, &lane, cells, count);
	for (uint32_t i = 0; i < count && first_slot + i / per_slot < reading->keys; i++) {
		if (tally_sum_is_zero(cells[i].total) && tally_sum_is_zero(cells[i].baseline))
			continue;
		cells[i].key = first_slot + i / per_slot;
		cells[i].cell = place.group * per_slot + i % per_slot;
		reading->visit(&cells[i], reading->context);
	}
	free(cells);
	return result < 0 ? result : 0;
}

int tally_totals_read(struct tally_map *map, uint32_t keys, tally_total_visitor *visit,
		      void *context)
{
	const struct reading reading = { map, keys, visit, context };
	struct tally_place place = { .sheet = TALLY_HEADER_REF(cells) };
	int err = 0;

	for (uint32_t slot = 0; !err && slot < keys; place.chunk++) {
		for (place.group = 0; !err && place.group < map->shape.groups; place.group++)
			err = read_place(&reading, place, slot);
		slot += tally_chunk_cells(map->shape.chunking, place.chunk) /
			map->shape.chunking.slot_cells;
	}
	return tally_relaxed(&map->truncated) ? -EBADMSG : err;
}

int tally_totals_open(const char *name, const struct tally_options *options, struct tally_map **map)
{
	struct tally_recipe recipe;
	int err = tally_map_open(name, options, map);

	tally_map_close(*map);
	*map = NULL;
	if (err && err != -EEXIST)
		return err;
	err = tally_recipe_make(options, &recipe) ?: tally_map_find(NULL, name, map);
	if (err)
		return err;
	recipe.options.width = (*map)->options.width;
	recipe.options.arithmetic = (*map)->options.arithmetic;
	recipe.options.reserve = 0;
	return tally_recipe_accepts(&recipe, *map) ? 0 : -EEXIST;
}

uint64_t tally_totals_settled_keys(struct tally_map *map)
{
	uint64_t keys = map->options.kind == TALLY_GAUGE ? tally_map_keys(map) : 0;
	struct tally_place place = { .sheet = TALLY_HEADER_REF(cells) };
	struct tally_tables tables;

	for (; keys && place.chunk < tally_chunk_count(map->shape.chunking, keys); place.chunk++)
		if (tally_tables_find(map, place, TALLY_READ_TOTAL, &tables) == 0 && tables.cells &&
		    le_relaxed(&tables.cells[tally_shared_lane(map, TALLY_LANE_GLOBAL)]))
			return keys;
	return 0;
}

int64_t tally_totals_add_key(struct tally_map *map, const struct tally_part *key, size_t parts)
{
	uint32_t slot = TALLY_NO_SLOT;

	if (parts == map->label_count)
		slot = tally_key_insert(map, key, parts, tally_query_of(map, key, parts).tag);
	return slot == TALLY_NO_SLOT ? -ENOSPC : (int64_t)slot;
}

static int add_to_global_lane(struct tally_map *map, struct tally_place place, uint32_t cell,
			      tally_sum amount, bool is_resumed)
{
	struct tally_wide_state unused = { 0 };
	tally_wide *cells;
	int err;

	if (tally_sum_is_zero(amount))
		return 0;
	cells = tally_shared_claim(map, place, TALLY_LANE_GLOBAL);
	if (!cells)
		return -ENOSPC;
	err = is_resumed ? tally_wide_replace(map, &cells[cell], &unused, amount)
			 : tally_wide_add(map, &cells[cell], amount);
	return err == -EAGAIN ? 0 : err;
}

int tally_totals_add(struct tally_map *map, const struct tally_total *total, bool is_resumed)
{
	uint32_t per_slot = map->shape.chunking.slot_cells;
	struct tally_position position = tally_position_of(map->shape.chunking, total->key);
	struct tally_place cells = { TALLY_HEADER_REF(cells), position.chunk,
				     total->cell / per_slot };
	struct tally_place baselines = { TALLY_HEADER_REF(baselines), cells.chunk, cells.group };
	uint32_t cell = position.cell + total->cell % per_slot;
	int err;

	if (cells.group >= map->shape.groups)
		return -EBADMSG;
	/* A baseline is read only where its lane has cells. */
	if (!tally_shared_claim(map, cells, TALLY_LANE_GLOBAL))
		return -ENOSPC;
	err = add_to_global_lane(map, cells, cell, total->total, is_resumed);
	err = err ?: add_to_global_lane(map, baselines, cell, total->baseline, is_resumed);
	if (map->options.sum_step)
		tally_estimate_refresh(map, cells, cell);
	return err;
}

void tally_totals_add_dropped(struct tally_map *map, uint64_t total, uint64_t baseline,
			      bool is_resumed)
{
	if (!map->writable || (is_resumed && tally_dropped_total(map->header) >= total))
		return;
	tally_drop(map, total);
	le_add(&map->header->dropped_baseline, baseline);
}
