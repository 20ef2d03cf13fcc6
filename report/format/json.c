/* JSON: a series a line, or in a stream a whole document a line. */
#include "report/format/number.h"
#include "report/format/writers.h"

#define INDENT_PER_LEVEL 2

struct json {
	struct sink *sink;
	bool one_line;
};

static void begin_item(const struct json *json, bool first, size_t level)
{
	if (!first)
		sink_char(json->sink, ',');
	if (json->one_line)
		return;
	sink_char(json->sink, '\n');
	sink_repeat(json->sink, ' ', level * INDENT_PER_LEVEL);
}

static inline void put_name(struct sink *sink, const char *name)
{
	sink_text(sink, ", \"");
	sink_text(sink, name);
	sink_text(sink, "\": ");
}

static inline void put_integer(struct sink *sink, const char *name, wide_int value)
{
	put_name(sink, name);
	sink_integer(sink, value);
}

static void put_unless_zero(struct sink *sink, const char *name, uint64_t value)
{
	if (value)
		put_integer(sink, name, value);
}

static void put_string(struct sink *sink, const char *name, const char *text)
{
	put_name(sink, name);
	sink_json(sink, text);
}

static void put_histogram(struct sink *sink, const struct series *series)
{
	const struct series_detail *detail = series_detail(series);

	put_integer(sink, "count", series->value);
	put_integer(sink, "sum", detail->sum);
	sink_text(sink, ", \"buckets\": [");
	for (size_t i = 0; i < detail->bucket_count; i++) {
		sink_text(sink, i ? ", {\"le\": " : "{\"le\": ");
		sink_integer(sink, detail->buckets[i].highest);
		put_integer(sink, "count", detail->buckets[i].count);
		sink_char(sink, '}');
	}
	sink_char(sink, ']');
}

static void put_series(struct sink *sink, const struct snapshot_map *map,
		       const struct series *series)
{
	const struct series_detail *detail = series_detail(series);
	const char *part = series->key;

	sink_text(sink, "{\"key\": [");
	for (size_t i = 0; i < map->label_count; i++) {
		if (i) {
			sink_text(sink, ", ");
			part = series_next_part(part);
		}
		sink_json(sink, part);
	}
	sink_char(sink, ']');
	if (map->kind == SNAPSHOT_HISTOGRAM)
		put_histogram(sink, series);
	else
		put_integer(sink, "value", series->value);
	if (map->compared) {
		put_integer(sink, "before", detail->before);
		put_integer(sink, "after", detail->before + series->value);
	}
	for (size_t bit = 0; series->flags >> bit; bit++) {
		if (series->flags >> bit & 1) {
			put_name(sink, series_flag_names[bit]);
			sink_text(sink, "true");
		}
	}
	put_unless_zero(sink, "unfinished", detail->unfinished);
	put_unless_zero(sink, "unreadable", detail->unreadable);
	sink_char(sink, '}');
}

static void put_description(struct sink *sink, const struct snapshot_map *map)
{
	sink_text(sink, "{\"name\": ");
	sink_json(sink, map->name);
	put_string(sink, "kind", snapshot_kind_names[map->kind]);
	sink_text(sink, ", \"labels\": [");
	for (size_t i = 0; i < map->label_count; i++) {
		sink_text(sink, i ? ", " : "");
		sink_json(sink, map->labels[i]);
	}
	sink_char(sink, ']');
	if (map->help)
		put_string(sink, "help", map->help);
	if (map->unit == SNAPSHOT_NANOSECONDS) {
		put_string(sink, "unit", "nanoseconds");
	} else if (scale_of_map(map).factor != 1) {
		put_name(sink, "scale");
		sink->at = number_real(sink_room(sink, NUMBER_SIZE), map->scale);
	}
	put_integer(sink, "dropped", map->dropped);
	if (map->capacity) {
		put_integer(sink, "keys", map->keys);
		put_integer(sink, "capacity", map->capacity);
	}
	put_unless_zero(sink, "bytes", map->bytes);
	put_unless_zero(sink, "omitted", map->omitted);
}

static void put_map(const struct json *json, const struct snapshot_map *map)
{
	put_description(json->sink, map);
	sink_text(json->sink, ", \"series\": [");
	vector_each(series, &map->series) {
		series_look_ahead(map, series);
		begin_item(json, series == map->series.items, 2);
		put_series(json->sink, map, series);
	}
	sink_text(json->sink, "]}");
}

struct remark_names {
	const char *list, *subject, *text;
	bool counted;
};

static void put_remarks(const struct json *json, const struct snapshot_remarks *remarks,
			const struct remark_names *names)
{
	struct sink *sink = json->sink;

	sink_text(sink, json->one_line ? ", " : ",\n ");
	sink_json(sink, names->list);
	sink_text(sink, ": [");
	vector_each(remark, &remarks->list) {
		begin_item(json, remark == remarks->list.items, 1);
		sink_char(sink, '{');
		sink_json(sink, names->subject);
		sink_text(sink, ": ");
		sink_json(sink, remark->subject);
		if (names->counted)
			put_integer(sink, "count", remark->count);
		put_string(sink, names->text, remark->text);
		sink_char(sink, '}');
	}
	sink_char(sink, ']');
}

void write_json_remarks(struct sink *sink, const struct snapshot *snapshot, bool one_line)
{
	const struct json json = { sink, one_line };

	put_remarks(&json, &snapshot->skipped,
		    &(struct remark_names){ "skipped", "event", "reason", false });
	put_remarks(&json, &snapshot->unobserved,
		    &(struct remark_names){ "unobserved", "program", "reason", true });
	put_remarks(&json, &snapshot->notes,
		    &(struct remark_names){ "notes", "event", "text", false });
}

void write_json(struct sink *sink, struct format_writer *writer, const struct snapshot *snapshot)
{
	const struct json json = { sink, writer->stream };

	sink_text(sink, "{\"version\": 1");
	if (writer->stream) {
		put_name(sink, "time");
		sink_seconds(sink, snapshot->elapsed_ns);
	}
	sink_text(sink, json.one_line ? ", \"maps\": [" : ",\n \"maps\": [");
	vector_each(map, &snapshot->maps) {
		begin_item(&json, map == snapshot->maps.items, 1);
		put_map(&json, *map);
	}
	sink_char(sink, ']');
	write_json_remarks(sink, snapshot, json.one_line);
	sink_text(sink, "}\n");
}
