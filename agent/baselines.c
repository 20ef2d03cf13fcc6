#include "agent/baselines.h"

#include <string.h>

#include "libcounter/lanes.h"
#include "util/dictionary.h"

struct baselines {
	struct tally_map *map;
	uint64_t dropped;
	struct dictionary lanes; /* from a lane_name to a copy of its baselines */
};

struct lane_name {
	struct tally_place place;
	uint32_t number;
};

typedef void lane_visit(struct baselines *, const struct lane_name *, const struct tally_lane *);

static void visit_place(struct baselines *saved, struct tally_place place, lane_visit *visit)
{
	struct lane_name name = { place, 0 };
	struct tally_tables tables;
	struct tally_lane lane;

	if (tally_tables_find(saved->map, place, 0, &tables) || !tables.baselines)
		return;
	for (; name.number < tally_summed_lanes(saved->map); name.number++)
		if (tally_lane_open(saved->map, &tables, name.number, 0, &lane) > 0 &&
		    lane.baselines)
			visit(saved, &name, &lane);
}

/* Visits the lanes that have ever been reset. What is damaged is left for the reader to report. */
static void visit_lanes(struct baselines *saved, lane_visit *visit)
{
	const struct tally_shape *shape = &saved->map->shape;
	uint32_t chunks = tally_chunk_count(shape->chunking, tally_map_keys(saved->map));
	struct tally_place place = { .sheet = TALLY_HEADER_REF(cells) };

	for (; place.chunk < chunks; place.chunk++)
		for (place.group = 0; place.group < shape->groups; place.group++)
			visit_place(saved, place, visit);
}

static void save_lane(struct baselines *saved, const struct lane_name *name,
		      const struct tally_lane *lane)
{
	size_t size = tally_lane_size(saved->map, name->place.chunk, name->number);

	dictionary_add(&saved->lanes, name, sizeof(*name), NULL)->pointer =
		memcpy(xreallocarray(NULL, size, 1), lane->baselines, size);
}

struct baselines *baselines_save(struct tally_map *map)
{
	struct baselines *saved = xcalloc(1, sizeof(*saved));

	saved->map = map;
	saved->dropped = tally_relaxed(&map->header->dropped_baseline);
	visit_lanes(saved, save_lane);
	return saved;
}

/* `old` is NULL for a lane that had never been reset. */
static void restore_cell(const struct tally_lane *lane, const void *old, uint32_t cell)
{
	struct tally_wide *wide = lane->baselines;
	tally_sum value;

	if (lane->cpu != TALLY_NO_CPU) {
		tally_release((int64_t *)lane->baselines + cell,
			      old ? ((const int64_t *)old)[cell] : 0);
		return;
	}
	value = old ? tally_wide_load((const struct tally_wide *)old + cell) : 0;
	while (!tally_wide_replace(&wide[cell], tally_wide_load(&wide[cell]), value))
		continue;
}

static void restore_lane(struct baselines *saved, const struct lane_name *name,
			 const struct tally_lane *lane)
{
	const struct dictionary_entry *entry = dictionary_find(&saved->lanes, name, sizeof(*name));
	uint32_t cells = tally_chunk_cells(saved->map->shape.chunking, name->place.chunk);

	for (uint32_t cell = 0; cell < cells; cell++) {
		restore_cell(lane, entry ? entry->pointer : NULL, cell);
		if (saved->map->options.sum_step)
			tally_estimate_refresh(saved->map, name->place, cell);
	}
}

void baselines_restore(struct baselines *saved)
{
	if (!saved->map->writable)
		return;
	tally_release(&saved->map->header->dropped_baseline, saved->dropped);
	visit_lanes(saved, restore_lane);
}

void baselines_free(struct baselines *saved)
{
	vector_each(entry, &saved->lanes.entries)
		free(entry->pointer);
	dictionary_free(&saved->lanes);
	free(saved);
}
