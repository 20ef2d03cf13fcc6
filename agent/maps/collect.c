#include "agent/maps/collect.h"

#include <glob.h>

#include "libcounter/maps.h"

static const struct collect_options plain;

struct collector {
	struct snapshot_map *map;
	const struct collect_options *options;
	struct buffer key;
	bool split;
	VECTOR(size_t) nodes; /* of each CPU, plus one; zero until it is needed */
	VECTOR(int64_t) by_node;
};

static void describe(struct snapshot_map *map, const struct tally_options *options)
{
	if (options->help && *options->help)
		map->help = snapshot_text(map->arena, options->help);
	map->scale = options->scale;
	map->unit = options->traits & TALLY_NANOSECONDS ? SNAPSHOT_NANOSECONDS : SNAPSHOT_UNITLESS;
	map->may_fall = options->traits & TALLY_MAY_FALL;
	map->capacity = options->capacity;
	if (options->bounds) {
		map->bound_count = options->bound_count;
		map->bounds = arena_copy(map->arena, options->bounds,
					 options->bound_count * sizeof(*options->bounds));
	}
}

static void add_map(struct collector *collector, struct snapshot *snapshot, const char *name,
		    const struct tally_map *from)
{
	const struct tally_options *options = tally_map_options(from);
	enum snapshot_kind kind =
		options->kind == TALLY_COUNTER ? SNAPSHOT_COUNTER : SNAPSHOT_GAUGE;
	size_t count = 0, own_count;
	const char *const *own = tally_map_labels(from, &own_count);
	const char *labels[TALLY_LABELS_MAX + 2];

	if (options->kind == TALLY_HISTOGRAM)
		kind = SNAPSHOT_HISTOGRAM;
	collector->split = collector->options->split != COLLECT_SUMMED && kind == SNAPSHOT_COUNTER;
	if (collector->options->source)
		labels[count++] = "source";
	for (size_t i = 0; i < own_count; i++)
		labels[count++] = own[i];
	if (collector->split)
		labels[count++] = collector->options->split == COLLECT_PER_CPU ? "cpu" : "node";
	collector->map = snapshot_add_map(snapshot, name, kind, labels, count);
	describe(collector->map, options);
}

static void set_buckets(struct snapshot_map *map, struct series_detail *detail,
			const struct tally_series *from)
{
	if (from->bucket_count > detail->bucket_room) {
		detail->bucket_room += from->bucket_count;
		detail->buckets =
			arena_alloc(map->arena, detail->bucket_room * sizeof(*detail->buckets));
	}
	detail->sum = from->sum;
	detail->bucket_count = from->bucket_count;
	for (size_t i = 0; i < from->bucket_count; i++) {
		const struct tally_bucket *bucket = &from->buckets[i];

		detail->buckets[i] =
			(struct series_bucket){ bucket->lowest, bucket->highest, bucket->count };
	}
}

static void set_values(struct snapshot_map *map, struct series *series,
		       const struct tally_series *from)
{
	series->value = from->value;
	series->flags = (from->flags & TALLY_OVERFLOW ? SERIES_OVERFLOW : 0U) |
			(from->flags & TALLY_UNDERFLOW ? SERIES_UNDERFLOW : 0U);
	if (map->kind == SNAPSHOT_HISTOGRAM)
		set_buckets(map, snapshot_detail(map, series), from);
}

static struct series *append(struct collector *collector, const struct tally_series *from)
{
	struct series *series =
		snapshot_append(collector->map, collector->key.bytes, collector->key.size);

	set_values(collector->map, series, from);
	return series;
}

static void add_share(struct collector *collector, const struct tally_series *from,
		      struct tally_part owner, int64_t share)
{
	size_t size = collector->key.size;

	key_add_part(&collector->key, owner.text, owner.length);
	append(collector, from)->value = share;
	collector->key.size = size;
}

/* libnuma forgets a CPU that has gone offline. A kernel without NUMA has no link, and one node. */
static size_t read_node(size_t cpu)
{
	char *pattern = xasprintf("/sys/devices/system/cpu/cpu%zu/node[0-9]*", cpu);
	size_t node = 0;
	glob_t links;

	if (glob(pattern, 0, NULL, &links) == 0)
		node = strtoul(strrchr(links.gl_pathv[0], '/') + strlen("/node"), NULL, 10);
	globfree(&links);
	free(pattern);
	return node;
}

static int64_t *share_of_node(struct collector *collector, size_t cpu)
{
	while (collector->nodes.count <= cpu)
		vector_push(&collector->nodes, 0);
	if (!collector->nodes.items[cpu])
		collector->nodes.items[cpu] = read_node(cpu) + 1;
	while (collector->by_node.count < collector->nodes.items[cpu])
		vector_push(&collector->by_node, 0);
	return &collector->by_node.items[collector->nodes.items[cpu] - 1];
}

/* Gives the series' shares by node. */
static const int64_t *sum_by_node(struct collector *collector, const struct tally_series *from,
				  size_t *count)
{
	vector_each(share, &collector->by_node)
		*share = 0;
	for (size_t cpu = 0; cpu < from->cpu_count; cpu++) {
		int64_t *share = from->per_cpu[cpu] ? share_of_node(collector, cpu) : NULL;

		if (share)
			*share = (int64_t)((uint64_t)*share + (uint64_t)from->per_cpu[cpu]);
	}
	*count = collector->by_node.count;
	return collector->by_node.items;
}

/*
 * Only CPUs or nodes that have a share, so that the output follows use. "-" stands for the global
 * shard, and keeps a key that has no share at all in sight.
 */
static void add_shares(struct collector *collector, const struct tally_series *from)
{
	size_t before = collector->map->series.count, count = from->cpu_count;
	const int64_t *shares = collector->options->split == COLLECT_PER_NODE
					? sum_by_node(collector, from, &count)
					: from->per_cpu;
	uint64_t rest = (uint64_t)from->value;
	char text[TALLY_DECIMAL_SIZE];
	int64_t global;

	for (size_t owner = 0; owner < count; owner++) {
		if (!shares[owner])
			continue;
		add_share(collector, from, tally_unsigned_decimal(owner, text), shares[owner]);
		rest -= (uint64_t)shares[owner];
	}
	/* The shares of a value out of range are as they were before it was wrapped or clamped. */
	global = from->flags && collector->map->series.count > before ? 0 : (int64_t)rest;
	if (global || collector->map->series.count == before)
		add_share(collector, from, (struct tally_part){ "-", 1 }, global);
}

static void add_series(struct collector *collector, const struct tally_series *from)
{
	const char *source = collector->options->source;

	collector->key.size = 0;
	if (source)
		key_add_part(&collector->key, source, strlen(source));
	for (size_t i = 0; i < from->parts; i++)
		key_add_part(&collector->key, from->key[i], from->key_lengths[i]);
	if (collector->split)
		add_shares(collector, from);
	else
		append(collector, from);
}

static int read_series(struct collector *collector, struct tally_map *from)
{
	const struct collect_options *options = collector->options;
	const struct tally_series *series;
	struct tally_cursor *cursor;
	int err = tally_cursor_open(
		from, options->how | (collector->split ? TALLY_READ_PER_CPU : 0), &cursor);

	if (err)
		return err;
	while (!options->info_only && (err = tally_cursor_next(cursor, &series)) > 0)
		add_series(collector, series);
	collector->map->dropped = tally_cursor_dropped(cursor);
	tally_cursor_close(cursor);
	return err;
}

int collect_map(struct snapshot *snapshot, const char *name, struct tally_map *map,
		const struct collect_options *options, struct snapshot_map **added)
{
	struct collector collector = { .options = options ? options : &plain };
	int err;

	add_map(&collector, snapshot, name, map);
	if (!collector.options->info_only)
		snapshot_reserve(collector.map, tally_map_keys(map));
	err = read_series(&collector, map);
	free(collector.key.bytes);
	vector_free(&collector.nodes);
	vector_free(&collector.by_node);
	if (err) {
		snapshot_drop_last_map(snapshot);
		return err;
	}
	collector.map->keys = tally_map_keys(map);
	if (collector.options->info_only)
		collector.map->bytes = tally_map_bytes(map);
	if (collector.map->keys_mended && snapshot_merge_equal(collector.map))
		snapshot_note(snapshot, name,
			      "keys that are equal once invalid UTF-8 is escaped were added up");
	if (added)
		*added = collector.map;
	return 0;
}

static void add_late_series(struct snapshot_map *map, const struct tally_series *from)
{
	struct collector collector = { .map = map, .options = &plain };

	add_series(&collector, from);
	free(collector.key.bytes);
}

bool collect_again(struct snapshot_map *map, struct tally_map *from, struct tally_cursor **cursor)
{
	const struct tally_series *series;
	size_t count = 0;
	int result;

	/* Mended keys may have been merged, and then the series are no longer in the map's order.
	 */
	if (map->keys_mended || tally_cursor_reopen(from, map->series.count, cursor) != 0)
		return false;
	for (; (result = tally_cursor_next(*cursor, &series)) > 0; count++)
		if (count < map->series.count)
			set_values(map, &map->series.items[count], series);
		else
			add_late_series(map, series);
	map->keys = count;
	map->dropped = tally_cursor_dropped(*cursor);
	return !result && count == map->series.count && !map->keys_mended;
}
