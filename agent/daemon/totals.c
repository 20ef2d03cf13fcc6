/* Totals are saved before wrapping or clamping, so a restored map reads as the old one did. */
#include "agent/daemon/totals.h"

#include <errno.h>

#include "libcounter/totals.h"

#define LEFT_OUT UINT32_MAX

static void pack_sum(struct buffer *packed, tally_sum sum)
{
	pack_number(packed, (wide_int)((unsigned __int128)sum.high << 64 | sum.low));
}

static tally_sum unpack_sum(struct unpacker *unpacker)
{
	wide_int number = unpack_number(unpacker);

	return (tally_sum){ (uint64_t)number, (uint64_t)(number >> 64) };
}

static void pack_options(struct buffer *packed, const struct tally_options *options)
{
	uint64_t scale;

	memcpy(&scale, &options->scale, sizeof(scale));
	pack_number(packed, options->kind);
	pack_number(packed, options->arithmetic);
	pack_text(packed, options->labels);
	pack_text(packed, options->help);
	pack_number(packed, scale);
	pack_number(packed, options->width);
	pack_number(packed, options->reserve);
	pack_number(packed, options->capacity);
	pack_number(packed, options->sum_step);
	pack_number(packed, options->traits);
	pack_number(packed, options->bound_count);
	for (size_t i = 0; i < options->bound_count; i++)
		pack_number(packed, options->bounds[i]);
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
static int pack_keys(struct buffer *packed, struct tally_map *map, uint32_t *count)
{
	uint64_t dropped_baseline = tally_dropped_baseline(map);
	const struct tally_series *series;
	struct tally_cursor *cursor;
	size_t parts;
	int result = tally_cursor_open(map, TALLY_READ_TOTAL, &cursor);

	if (result)
		return result;
	pack_number(packed, tally_cursor_dropped(cursor));
	pack_number(packed, dropped_baseline);
	tally_map_labels(map, &parts);
	pack_number(packed, parts);
	for (*count = 0; (result = tally_cursor_next(cursor, &series)) > 0; ++*count) {
		pack_number(packed, 1);
		for (size_t i = 0; i < series->parts; i++)
			pack_bytes(packed, series->key[i], series->key_lengths[i]);
	}
	pack_number(packed, 0);
	tally_cursor_close(cursor);
	return result;
}

/* Its key's number counts from 1, since a 0 ends the cells. */
static void pack_cell(const struct tally_total *total, void *packed)
{
	pack_number(packed, total->key + 1);
	pack_number(packed, total->cell);
	pack_sum(packed, total->total);
	pack_sum(packed, total->baseline);
}

int totals_save(struct buffer *packed, const char *name)
{
	size_t start = packed->size;
	struct tally_map *map;
	uint32_t keys;
	int err = tally_map_find(NULL, name, &map);

	if (err)
		return err;
	if (tally_map_options(map)->kind != TALLY_LIVE_GAUGE) {
		pack_text(packed, name);
		pack_number(packed, tally_map_identity(map));
		pack_options(packed, tally_map_options(map));
		err = pack_keys(packed, map, &keys)
			      ?: tally_totals_read(map, keys, pack_cell, packed);
		pack_number(packed, 0);
	}
	if (err)
		packed->size = start;
	tally_map_release(map);
	return err;
}

struct restoring {
	struct tally_map *map; /* NULL to step over its part */
	bool is_resumed;
	VECTOR(uint32_t) places; /* of the saved keys in that map, or LEFT_OUT */
	int err;
};

static void restore_keys(struct restoring *restoring, struct unpacker *unpacker)
{
	struct tally_map *map = restoring->map;
	size_t parts = unpack_up_to(unpacker, TALLY_LABELS_MAX);
	int64_t settled = map ? (int64_t)tally_totals_settled_keys(map) : 0;
	struct tally_part key[TALLY_LABELS_MAX];

	while (unpack_number(unpacker)) {
		int64_t place;

		for (size_t i = 0; i < parts; i++)
			key[i].text = unpack_text(unpacker, &key[i].length);
		if (!map)
			continue;
		place = tally_totals_add_key(map, key, parts);
		if (place < 0)
			restoring->err = (int)place;
		vector_push(&restoring->places, place < settled ? LEFT_OUT : (uint32_t)place);
	}
}

static void restore_cells(struct restoring *restoring, struct unpacker *unpacker)
{
	for (uint64_t key; (key = unpack_up_to(unpacker, UINT32_MAX));) {
		struct tally_total total;

		total.key = key <= restoring->places.count ? restoring->places.items[key - 1]
							   : LEFT_OUT;
		total.cell = (uint32_t)unpack_up_to(unpacker, UINT32_MAX);
		total.total = unpack_sum(unpacker);
		total.baseline = unpack_sum(unpacker);
		if (total.key != LEFT_OUT)
			restoring->err =
				tally_totals_add(restoring->map, &total, restoring->is_resumed)
					?: restoring->err;
	}
}

static void restore_dropped(struct restoring *restoring, struct unpacker *unpacker)
{
	uint64_t total = unpack_up_to(unpacker, UINT64_MAX);
	uint64_t baseline = unpack_up_to(unpacker, UINT64_MAX);

	if (restoring->map)
		tally_totals_add_dropped(restoring->map, total, baseline, restoring->is_resumed);
}

int totals_restore(struct unpacker *unpacker, bool is_resumed, struct error *error)
{
	struct restoring restoring = { .is_resumed = is_resumed };
	struct tally_options options = TALLY_OPTIONS_INIT;
	const char *name = unpack_text(unpacker, NULL);
	uint64_t identity = unpack_up_to(unpacker, UINT64_MAX), bounds[TALLY_BOUNDS_MAX];
	struct tally_map *map = NULL;

	unpack_options(unpacker, &options, bounds);
	restoring.err = unpacker->failed ? -EBADMSG : tally_totals_open(name, &options, &map);
	/* The same file still has the very totals that were saved. */
	if (!restoring.err && tally_map_identity(map) != identity)
		restoring.map = map;
	restore_dropped(&restoring, unpacker);
	restore_keys(&restoring, unpacker);
	restore_cells(&restoring, unpacker);
	vector_free(&restoring.places);
	tally_map_release(map);
	if (unpacker->failed)
		restoring.err = -EBADMSG;
	return restoring.err ? error_set(error, restoring.err, "cannot restore the map '%s': %s",
					 name, tally_strerror(restoring.err))
			     : 0;
}
