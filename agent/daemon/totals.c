/*
 * Totals are saved as they are before wrapping or clamping, so a restored map reads just as the old
 * one did. They go back into the global lane, which writers use only for what fits nowhere else.
 */
#include "agent/daemon/totals.h"

#include <errno.h>

#include "libcounter/add.h"
#include "libcounter/create.h"
#include "libcounter/keys.h"
#include "libcounter/lanes.h"
#include "libcounter/maps.h"

struct cell {
	tally_sum total, baseline;
};

static void pack_sum(struct packer *packer, tally_sum sum)
{
	pack_number(packer, (wide_int)((unsigned __int128)sum.high << 64 | sum.low));
}

static tally_sum unpack_sum(struct unpacker *unpacker)
{
	wide_int number = unpack_number(unpacker);

	return (tally_sum){ (uint64_t)number, (uint64_t)(number >> 64) };
}

static void pack_options(struct packer *packer, const struct tally_options *options)
{
	uint64_t scale;

	memcpy(&scale, &options->scale, sizeof(scale));
	pack_number(packer, options->kind);
	pack_number(packer, options->arithmetic);
	pack_text(packer, options->labels);
	pack_text(packer, options->help);
	pack_number(packer, scale);
	pack_number(packer, options->width);
	pack_number(packer, options->reserve);
	pack_number(packer, options->capacity);
	pack_number(packer, options->sum_step);
	pack_number(packer, options->traits);
	pack_number(packer, options->bound_count);
	for (size_t i = 0; i < options->bound_count; i++)
		pack_number(packer, options->bounds[i]);
}

static void unpack_options(struct unpacker *unpacker, struct tally_options *options,
			   uint64_t bounds[TALLY_BOUNDS_MAX])
{
	uint64_t scale;

	options->kind = (enum tally_kind)unpack_up_to(unpacker, TALLY_HISTOGRAM);
	options->arithmetic = (enum tally_arithmetic)unpack_up_to(unpacker, TALLY_SATURATING);
	options->labels = unpack_text(unpacker, NULL);
	options->help = unpack_text(unpacker, NULL);
	scale = unpack_up_to(unpacker, UINT64_MAX);
	memcpy(&options->scale, &scale, sizeof(scale));
	options->width = (uint32_t)unpack_up_to(unpacker, UINT32_MAX);
	options->reserve = (uint32_t)unpack_up_to(unpacker, 1);
	options->capacity = unpack_up_to(unpacker, UINT64_MAX);
	options->sum_step = unpack_up_to(unpacker, UINT64_MAX);
	options->traits = unpack_up_to(unpacker, UINT64_MAX);
	options->bound_count = unpack_up_to(unpacker, TALLY_BOUNDS_MAX);
	options->bounds = options->bound_count ? bounds : NULL;
	for (size_t i = 0; i < options->bound_count; i++)
		bounds[i] = unpack_up_to(unpacker, UINT64_MAX);
}

/* Packs the dropped count and its baseline, then each key after a 1, then a 0. */
static int pack_keys(struct packer *packer, struct tally_map *map, uint32_t *count)
{
	uint64_t dropped_baseline = tally_acquire(&map->header->dropped_baseline);
	const struct tally_series *series;
	struct tally_cursor *cursor;
	int result = tally_cursor_open(map, TALLY_READ_TOTAL, &cursor);

	if (result)
		return result;
	pack_number(packer, tally_cursor_dropped(cursor));
	pack_number(packer, dropped_baseline);
	pack_number(packer, map->label_count);
	for (*count = 0; (result = tally_cursor_next(cursor, &series)) > 0; ++*count) {
		pack_number(packer, 1);
		for (size_t i = 0; i < series->parts; i++)
			pack_bytes(packer, series->key[i], series->key_lengths[i]);
	}
	pack_number(packer, 0);
	tally_cursor_close(cursor);
	return result;
}

static int add_lane(struct tally_map *map, const struct tally_lane *lane, struct cell *cells,
		    uint32_t count)
{
	struct tally_lane baselines = { lane->baselines, NULL, lane->cpu };
	struct tally_lane totals = { lane->cells, NULL, lane->cpu };
	int err = 0;

	for (uint32_t i = 0; !err && i < count; i++) {
		struct cell part = { 0 };

		err = baselines.cells ? tally_lane_read(map, &baselines, i, 0, &part.baseline) : 0;
		/* [baseline] It comes first. Pairs with the exchange in tally_lane_read(). */
		__atomic_thread_fence(__ATOMIC_ACQUIRE);
		err = err ?: tally_lane_read(map, &totals, i, 0, &part.total);
		cells[i].baseline = tally_sum_plus(cells[i].baseline, part.baseline);
		cells[i].total = tally_sum_plus(cells[i].total, part.total);
	}
	return err;
}

/* Packs each cell in use as its key's number from 1, its number in the slot, and its values. */
static int pack_place(struct packer *packer, struct tally_map *map, struct tally_place place,
		      uint32_t first_slot, uint32_t keys)
{
	uint32_t count = tally_chunk_cells(map->shape.chunking, place.chunk), per_slot;
	struct tally_tables tables;
	struct tally_lane lane;
	struct cell *cells;
	int result = tally_tables_find(map, place, 0, &tables);

	if (result || !tables.cells)
		return result;
	per_slot = map->shape.chunking.slot_cells;
	cells = xcalloc(count, sizeof(*cells));
	tally_for_each_lane(number, map, result < 0 ? 0 : tally_summed_lanes(map))
		if ((result = tally_lane_open(map, &tables, number, 0, &lane)) > 0)
			result = add_lane(map, &lane, cells, count);
	for (uint32_t i = 0; i < count && first_slot + i / per_slot < keys; i++) {
		if (tally_sum_is_zero(cells[i].total) && tally_sum_is_zero(cells[i].baseline))
			continue;
		pack_number(packer, first_slot + i / per_slot + 1);
		pack_number(packer, place.group * per_slot + i % per_slot);
		pack_sum(packer, cells[i].total);
		pack_sum(packer, cells[i].baseline);
	}
	free(cells);
	return result < 0 ? result : 0;
}

static int pack_cells(struct packer *packer, struct tally_map *map, uint32_t keys)
{
	struct tally_place place = { .sheet = TALLY_HEADER_REF(cells) };
	int err = 0;

	for (uint32_t slot = 0; !err && slot < keys; place.chunk++) {
		for (place.group = 0; !err && place.group < map->shape.groups; place.group++)
			err = pack_place(packer, map, place, slot, keys);
		slot += tally_chunk_cells(map->shape.chunking, place.chunk) /
			map->shape.chunking.slot_cells;
	}
	pack_number(packer, 0);
	return tally_relaxed(&map->truncated) ? -EBADMSG : err;
}

int totals_save(struct packer *packer, const char *name)
{
	size_t start = packer->size;
	struct tally_map *map;
	uint32_t keys;
	int err = tally_map_find(NULL, name, &map);

	if (err)
		return err;
	if (map->options.kind != TALLY_LIVE_GAUGE) {
		pack_text(packer, name);
		pack_number(packer, map->seed);
		pack_options(packer, &map->options);
		err = pack_keys(packer, map, &keys) ?: pack_cells(packer, map, keys);
	}
	if (err)
		packer->size = start;
	tally_map_release(map);
	return err;
}

struct restoring {
	struct tally_map *map; /* NULL to step over its part */
	bool is_resumed;
	VECTOR(uint32_t) slots; /* of the saved keys; TALLY_NO_SLOT to leave one out */
	int err;
};

static int open_or_make(const char *name, const struct tally_options *options,
			struct tally_map **map)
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
	/* True totals suit any width. */
	recipe.options.width = (*map)->options.width;
	recipe.options.arithmetic = (*map)->options.arithmetic;
	recipe.options.reserve = 0;
	return tally_recipe_accepts(&recipe, *map) ? 0 : -EEXIST;
}

/* How many keys keep the value they have now: a gauge that has been set is newer than ours. */
static uint64_t settled_keys(struct tally_map *map)
{
	uint64_t keys = map && map->options.kind == TALLY_GAUGE ? tally_map_keys(map) : 0;
	struct tally_place place = { .sheet = TALLY_HEADER_REF(cells) };
	struct tally_tables tables;

	for (; keys && place.chunk < tally_chunk_count(map->shape.chunking, keys); place.chunk++)
		if (tally_tables_find(map, place, TALLY_READ_TOTAL, &tables) == 0 && tables.cells &&
		    tally_relaxed(&tables.cells[tally_shared_lane(map, TALLY_LANE_GLOBAL)]))
			return keys;
	return 0;
}

static uint32_t slot_of(struct tally_map *map, const struct tally_part *key, size_t parts)
{
	if (parts != map->label_count)
		return TALLY_NO_SLOT;
	return tally_key_insert(map, key, parts, tally_query_of(map, key, parts).tag);
}

static void restore_keys(struct restoring *restoring, struct unpacker *unpacker)
{
	size_t parts = unpack_up_to(unpacker, TALLY_LABELS_MAX);
	uint64_t settled = settled_keys(restoring->map);
	struct tally_part key[TALLY_LABELS_MAX];

	while (unpack_number(unpacker)) {
		uint32_t slot;

		for (size_t i = 0; i < parts; i++)
			key[i].text = unpack_text(unpacker, &key[i].length);
		slot = restoring->map ? slot_of(restoring->map, key, parts) : TALLY_NO_SLOT;
		if (restoring->map && slot == TALLY_NO_SLOT)
			restoring->err = -ENOSPC;
		vector_push(&restoring->slots, slot < settled ? TALLY_NO_SLOT : slot);
	}
}

static void add_to_global_lane(struct restoring *restoring, struct tally_place place, uint32_t cell,
			       tally_sum amount)
{
	struct tally_map *map = restoring->map;
	struct tally_wide_state unused = { 0 };
	tally_wide *cells;
	int err;

	if (tally_sum_is_zero(amount))
		return;
	cells = tally_lane_claim(map, place, tally_shared_lane(map, TALLY_LANE_GLOBAL));
	if (!cells)
		err = -ENOSPC;
	else if (restoring->is_resumed)
		err = tally_wide_replace(map, &cells[cell], &unused, amount);
	else
		err = tally_wide_add(map, &cells[cell], amount);
	if (err && err != -EAGAIN)
		restoring->err = err;
}

static void restore_cell(struct restoring *restoring, uint32_t slot, uint32_t number,
			 struct cell values)
{
	struct tally_map *map = restoring->map;
	struct tally_position position = tally_position_of(map->shape.chunking, slot);
	struct tally_place cells = { TALLY_HEADER_REF(cells), position.chunk,
				     number / map->shape.chunking.slot_cells };
	struct tally_place baselines = { TALLY_HEADER_REF(baselines), cells.chunk, cells.group };
	uint32_t cell = position.cell + number % map->shape.chunking.slot_cells;

	if (cells.group >= map->shape.groups) {
		restoring->err = -EBADMSG;
		return;
	}
	/* A baseline is read only where its lane has cells. */
	if (!tally_lane_claim(map, cells, tally_shared_lane(map, TALLY_LANE_GLOBAL)))
		restoring->err = -ENOSPC;
	add_to_global_lane(restoring, cells, cell, values.total);
	add_to_global_lane(restoring, baselines, cell, values.baseline);
	if (map->options.sum_step)
		tally_estimate_refresh(map, cells, cell);
}

static void restore_cells(struct restoring *restoring, struct unpacker *unpacker)
{
	for (uint64_t key; (key = unpack_up_to(unpacker, UINT32_MAX));) {
		uint32_t number = (uint32_t)unpack_up_to(unpacker, UINT32_MAX);
		struct cell values;

		values.total = unpack_sum(unpacker);
		values.baseline = unpack_sum(unpacker);
		if (restoring->map && key <= restoring->slots.count &&
		    restoring->slots.items[key - 1] != TALLY_NO_SLOT)
			restore_cell(restoring, restoring->slots.items[key - 1], number, values);
	}
}

static void restore_dropped(struct restoring *restoring, struct unpacker *unpacker)
{
	uint64_t total = unpack_up_to(unpacker, UINT64_MAX), present = 0;
	uint64_t baseline = unpack_up_to(unpacker, UINT64_MAX);
	struct tally_map *map = restoring->map;

	for (int i = 0; map && i < TALLY_DROPPED_STRIPES; i++)
		present += tally_relaxed(&map->header->dropped[i].count);
	if (!map || !map->writable || (restoring->is_resumed && present >= total))
		return;
	tally_drop(map, total);
	__atomic_fetch_add(&map->header->dropped_baseline, baseline, __ATOMIC_RELAXED);
}

int totals_restore(struct unpacker *unpacker, bool is_resumed, struct error *error)
{
	struct restoring restoring = { .is_resumed = is_resumed };
	struct tally_options options = TALLY_OPTIONS_INIT;
	const char *name = unpack_text(unpacker, NULL);
	uint64_t seed = unpack_up_to(unpacker, UINT64_MAX), bounds[TALLY_BOUNDS_MAX];
	struct tally_map *map = NULL;

	unpack_options(unpacker, &options, bounds);
	restoring.err = unpacker->failed ? -EBADMSG : open_or_make(name, &options, &map);
	/* Each file has a random seed, so this one has the very totals that were saved. */
	if (!restoring.err && map->seed != seed)
		restoring.map = map;
	restore_dropped(&restoring, unpacker);
	restore_keys(&restoring, unpacker);
	restore_cells(&restoring, unpacker);
	vector_free(&restoring.slots);
	tally_map_release(map);
	if (unpacker->failed)
		restoring.err = -EBADMSG;
	return restoring.err ? error_set(error, restoring.err, "cannot restore the map '%s': %s",
					 name, tally_strerror(restoring.err))
			     : 0;
}
