/* The Prometheus text format and OpenMetrics, which have the same samples under other headers. */
#include <fnmatch.h>

#include "report/format/metric_names.h"
#include "report/format/number.h"
#include "report/format/writers.h"

struct metrics {
	struct sink *sink;
	bool open; /* OpenMetrics */
	struct names names;
};

/* The samples that share a name and labels. */
struct family {
	const char *name;
	const char *help;
	const char *const *labels;
	size_t label_count;
	enum snapshot_kind kind;
	bool negative; /* it has a value below zero, which no OpenMetrics counter may */
};

/* Copies up to the NUL, at most doubling the size, and moves `text` past it. */
static inline char *copy_escaped(char *to, const char **text, bool quotes)
{
	const char *from = *text;

	for (char byte; (byte = *from++); *to++ = byte) {
		if (__builtin_expect(byte == '\\' || byte == '\n' || (byte == '"' && quotes), 0)) {
			*to++ = '\\';
			byte = (char)(byte == '\n' ? 'n' : byte);
		}
	}
	*text = from;
	return to;
}

static void put_header(struct metrics *metrics, const struct family *family)
{
	static const char *const also_owned[] = { "", "_created", NULL };
	const char *type = snapshot_kind_names[family->kind], *help = family->help;
	const char *ending = family->kind == SNAPSHOT_COUNTER ? "_total" : "";
	struct sink *sink = metrics->sink;
	char *name;

	/* Where OpenMetrics would refuse a counter, its samples keep their name and lose their
	 * type. */
	if (metrics->open && family->kind == SNAPSHOT_COUNTER) {
		if (!family->negative && names_try(&metrics->names, family->name, also_owned))
			ending = "";
		else
			type = "unknown";
	}
	/* Only a counter may have a counter's ending. */
	if (family->kind == SNAPSHOT_GAUGE && fnmatch("*_total", family->name, 0) == 0)
		type = metrics->open ? "unknown" : "untyped";
	name = xasprintf("%s%s ", family->name, ending);
	sink_text(sink, "# HELP ");
	sink_text(sink, name);
	sink->at = copy_escaped(sink_room(sink, 2 * strlen(help)), &help, metrics->open);
	sink_text(sink, "\n# TYPE ");
	sink_text(sink, name);
	sink_text(sink, type);
	sink_char(sink, '\n');
	free(name);
}

/* Writes a sample's name and labels, leaving the braces open if there are any. */
static inline void put_key(struct sink *sink, const struct family *family, const char *ending,
			   const char *key, size_t key_size)
{
	sink_text(sink, family->name);
	sink_text(sink, ending);
	for (size_t i = 0; i < family->label_count; i++) {
		sink_char(sink, i ? ',' : '{');
		sink_text(sink, family->labels[i]);
		sink_text(sink, "=\"");
		sink->at = copy_escaped(sink_room(sink, 2 * key_size), &key, true);
		sink_char(sink, '"');
	}
}

static inline void put_value(struct sink *sink, bool braces, wide_int value, struct scale scale)
{
	char *to = sink_room(sink, NUMBER_SIZE + sizeof("} \n"));

	if (braces)
		*to++ = '}';
	*to++ = ' ';
	to = number_scaled(to, value, scale);
	*to++ = '\n';
	sink->at = to;
}

#define UNSCALED ((struct scale){ 1, 0 })

static inline void put_sample(struct sink *sink, const struct family *family, const char *ending,
			      const struct series *series, wide_int value, struct scale scale)
{
	put_key(sink, family, ending, series->key, series->key_size);
	put_value(sink, family->label_count, value, scale);
}

struct edge {
	uint64_t bound;
	char text[NUMBER_SIZE];
};

struct edges {
	VECTOR(struct edge) list;
	struct dictionary seen;
	struct scale scale;
};

static void add_edge(struct edges *edges, uint64_t bound)
{
	struct edge edge = { bound, "+Inf" };
	bool added;

	dictionary_add(&edges->seen, &bound, sizeof(bound), &added);
	if (!added)
		return;
	if (bound != UINT64_MAX)
		*number_scaled(edge.text, bound, edges->scale) = '\0';
	vector_push(&edges->list, edge);
}

static int compare_edges(const void *a, const void *b)
{
	return COMPARE(((const struct edge *)a)->bound, ((const struct edge *)b)->bound);
}

/*
 * Every series of a map gets the same buckets, or they could not be added up. Of the hundreds of
 * default ones, those in use are enough; with their lower edges, where a quantile's estimate
 * starts.
 */
static void find_edges(struct edges *edges, const struct snapshot_map *map)
{
	for (size_t i = 0; i < map->bound_count; i++)
		add_edge(edges, map->bounds[i]);
	add_edge(edges, UINT64_MAX);
	vector_each(series, &map->series) {
		const struct series_detail *detail = series_detail(series);

		for (size_t i = 0; !map->bound_count && i < detail->bucket_count; i++) {
			add_edge(edges, detail->buckets[i].highest);
			add_edge(edges, detail->buckets[i].lowest - 1);
		}
	}
	vector_sort(&edges->list, compare_edges);
}

/* Bounds that differ may be one number to a reader, who keeps them as doubles. */
static bool reads_like_next(const struct edge *edge)
{
	return edge->bound >> 50 && edge->bound != UINT64_MAX &&
	       strtod(edge->text, NULL) == strtod(edge[1].text, NULL);
}

static void put_histogram(struct sink *sink, const struct family *family,
			  const struct series *series, const struct edges *edges)
{
	const struct series_detail *detail = series_detail(series);
	wide_int count = 0;
	size_t next = 0;

	vector_each(edge, &edges->list) {
		while (next < detail->bucket_count && detail->buckets[next].highest <= edge->bound)
			count += detail->buckets[next++].count;
		if (reads_like_next(edge))
			continue;
		put_key(sink, family, "_bucket", series->key, series->key_size);
		sink_text(sink, family->label_count ? ",le=\"" : "{le=\"");
		sink_text(sink, edge->text);
		sink_char(sink, '"');
		put_value(sink, true, count, UNSCALED);
	}
	put_sample(sink, family, "_count", series, count, UNSCALED);
	put_sample(sink, family, "_sum", series, detail->sum, edges->scale);
}

static void put_histograms(struct sink *sink, const struct family *family,
			   const struct snapshot_map *map)
{
	struct edges edges = { .scale = scale_of_map(map) };

	find_edges(&edges, map);
	vector_each(series, &map->series)
		put_histogram(sink, family, series, &edges);
	vector_free(&edges.list);
	dictionary_free(&edges.seen);
}

static void put_values(struct sink *sink, const struct family *family,
		       const struct snapshot_map *map)
{
	const char *ending = metric_endings[family->kind][0];
	struct scale scale = scale_of_map(map);

	vector_each(series, &map->series)
		put_sample(sink, family, ending, series, series->value, scale);
}

enum caveat {
	CAVEAT_OVERFLOW,
	CAVEAT_UNDERFLOW,
	CAVEAT_UNFINISHED,
	CAVEAT_UNREADABLE,
	CAVEAT_COUNT,
};

static uint64_t caveat_of(const struct series *series, enum caveat caveat)
{
	if (caveat == CAVEAT_UNFINISHED)
		return series_detail(series)->unfinished;
	if (caveat == CAVEAT_UNREADABLE)
		return series_detail(series)->unreadable;
	return !!(series->flags & (caveat == CAVEAT_OVERFLOW ? SERIES_OVERFLOW : SERIES_UNDERFLOW));
}

/* A family beside the map's own, with the series that have the caveat, if any do. */
static void put_caveat(struct metrics *metrics, struct family family,
		       const struct snapshot_map *map, enum caveat caveat)
{
	static const struct family kinds[] = {
		{ "overflow", "The true value is above the map's range.", .kind = SNAPSHOT_GAUGE },
		{ "underflow", "The true value is below the map's range.", .kind = SNAPSHOT_GAUGE },
		{ "unfinished", "Timings that began and have not ended.", .kind = SNAPSHOT_GAUGE },
		{ "unreadable", "Hits whose argument could not be read.",
		  .kind = SNAPSHOT_COUNTER },
	};
	const char *const *endings = metric_endings[kinds[caveat].kind];
	char *wanted = xasprintf("%s_%s", family.name, kinds[caveat].name), *name = NULL;

	family.kind = kinds[caveat].kind;
	family.help = kinds[caveat].help;
	family.negative = false;
	vector_each(series, &map->series) {
		uint64_t value = caveat_of(series, caveat);

		if (value && !name) {
			family.name = name = names_take(&metrics->names, wanted, endings);
			put_header(metrics, &family);
		}
		if (value)
			put_sample(metrics->sink, &family, endings[0], series, value, UNSCALED);
	}
	free(wanted);
	free(name);
}

static void put_map(struct metrics *metrics, const struct snapshot_map *map, const char *name)
{
	char **labels = metric_labels(map), *help = xasprintf("The Tally map %s.", map->name);
	struct family family = { .name = name,
				 .help = map->help ? map->help : help,
				 .labels = (const char *const *)labels,
				 .label_count = map->label_count,
				 .kind = metric_kind(map) };
	bool plain = true;

	vector_each(series, &map->series) {
		family.negative |= series->value < 0;
		plain &= !series->flags && !series->detail;
	}
	put_header(metrics, &family);
	if (map->kind == SNAPSHOT_HISTOGRAM)
		put_histograms(metrics->sink, &family, map);
	else
		put_values(metrics->sink, &family, map);
	for (enum caveat caveat = 0; !plain && caveat < CAVEAT_COUNT; caveat++)
		put_caveat(metrics, family, map, caveat);
	metric_names_free(labels, map->label_count);
	free(help);
}

#define LABELS(...)                           \
	(const char *const[]){ __VA_ARGS__ }, \
		sizeof((const char *[]){ __VA_ARGS__ }) / sizeof(char *)

enum {
	OWN_DROPPED,
	OWN_KEYS,
	OWN_CAPACITY,
	OWN_BYTES,
	OWN_OMITTED,
	OWN_SKIPPED,
	OWN_UNOBSERVED,
	OWN_NOTES,
};

/* clang-format off */
static const struct family own[] = {
	[OWN_DROPPED] = { "tally_dropped", "What found no slot in a map.",
		LABELS("map", "source"), .kind = SNAPSHOT_COUNTER },
	[OWN_KEYS] = { "tally_map_keys", "Keys in a map.",
		LABELS("map", "source"), .kind = SNAPSHOT_GAUGE },
	[OWN_CAPACITY] = { "tally_map_capacity", "Keys that a map has room for.",
		LABELS("map", "source"), .kind = SNAPSHOT_GAUGE },
	[OWN_BYTES] = { "tally_map_bytes", "Memory that a map occupies.",
		LABELS("map", "source"), .kind = SNAPSHOT_GAUGE },
	[OWN_OMITTED] = { "tally_omitted_series", "Series that were left out on request.",
		LABELS("map", "source"), .kind = SNAPSHOT_GAUGE },
	[OWN_SKIPPED] = { "tally_skipped_sites", "Sites that are not counted.",
		LABELS("event", "reason"), .kind = SNAPSHOT_GAUGE },
	[OWN_UNOBSERVED] = { "tally_unobserved_processes", "Processes that ran without being counted.",
		LABELS("program", "reason"), .kind = SNAPSHOT_GAUGE },
	[OWN_NOTES] = { "tally_notes", "What to know when reading the values.",
		LABELS("event", "text"), .kind = SNAPSHOT_GAUGE },
};
/* clang-format on */

/* Drops are there from the start, so that the first shows in a rate. */
static void put_figure(struct metrics *metrics, size_t which, const char *map,
		       const struct snapshot_share *share, bool *begun)
{
	const uint64_t figures[] = { share->dropped, share->keys, share->capacity, share->bytes,
				     share->omitted };
	struct family family = own[which];
	struct buffer key = { 0 };

	if (!figures[which] && which != OWN_DROPPED && !(which == OWN_KEYS && share->capacity))
		return;
	if (!*begun)
		put_header(metrics, &family);
	*begun = true;
	key_add_part(&key, map, strlen(map));
	if (share->source)
		key_add_part(&key, share->source, strlen(share->source));
	else
		family.label_count--;
	put_key(metrics->sink, &family, metric_endings[family.kind][0], key.bytes, key.size);
	put_value(metrics->sink, true, figures[which], UNSCALED);
	free(key.bytes);
}

/* One figure about every map. A sum over its sources would fall when one of them went. */
static void put_figures(struct metrics *metrics, const struct snapshot *snapshot, size_t which)
{
	bool begun = false;

	vector_each(each, &snapshot->maps) {
		const struct snapshot_map *map = *each;
		struct snapshot_share whole = snapshot_share_of(map, NULL);

		if (map->shares.count && which != OWN_OMITTED) {
			vector_each(share, &map->shares)
				put_figure(metrics, which, map->name, share, &begun);
		} else {
			put_figure(metrics, which, map->name, &whole, &begun);
		}
	}
}

static void put_measure(struct metrics *metrics, const struct snapshot_measure *measure)
{
	const struct family family = { measure->name, measure->help, .kind = measure->kind };

	put_header(metrics, &family);
	put_key(metrics->sink, &family, metric_endings[family.kind][0], NULL, 0);
	put_value(metrics->sink, false, measure->value, UNSCALED);
}

static void put_remarks(struct metrics *metrics, const struct snapshot_remarks *remarks,
			const struct family *family)
{
	struct buffer key = { 0 };

	if (remarks->list.count)
		put_header(metrics, family);
	vector_each(remark, &remarks->list) {
		key.size = 0;
		key_add_part(&key, remark->subject, strlen(remark->subject));
		key_add_part(&key, remark->text, strlen(remark->text));
		put_key(metrics->sink, family, "", key.bytes, key.size);
		put_value(metrics->sink, true, remark->count, UNSCALED);
	}
	free(key.bytes);
}

void write_metrics(struct sink *sink, struct format_writer *writer, const struct snapshot *snapshot)
{
	struct metrics metrics = { sink, .open = writer->format == FORMAT_OPENMETRICS };
	struct snapshot remarks = { 0 };
	char **names;

	vector_each(note, &snapshot->notes.list)
		snapshot_note(&remarks, note->subject, note->text);
	for (size_t i = 0; i < ARRAY_SIZE(own); i++)
		names_try(&metrics.names, own[i].name, metric_endings[own[i].kind]);
	vector_each(measure, &snapshot->measures)
		names_try(&metrics.names, measure->name, metric_endings[measure->kind]);
	names = metric_names(&metrics.names, snapshot, &remarks);
	for (size_t i = 0; !snapshot->info_only && i < snapshot->maps.count; i++)
		put_map(&metrics, snapshot->maps.items[i], names[i]);
	for (size_t which = OWN_DROPPED; which <= OWN_OMITTED; which++)
		put_figures(&metrics, snapshot, which);
	vector_each(measure, &snapshot->measures)
		put_measure(&metrics, measure);
	put_remarks(&metrics, &snapshot->skipped, &own[OWN_SKIPPED]);
	put_remarks(&metrics, &snapshot->unobserved, &own[OWN_UNOBSERVED]);
	put_remarks(&metrics, &remarks.notes, &own[OWN_NOTES]);
	if (metrics.open)
		sink_text(sink, "# EOF\n");
	metric_names_free(names, snapshot->maps.count);
	names_free(&metrics.names);
	snapshot_free(&remarks);
}
