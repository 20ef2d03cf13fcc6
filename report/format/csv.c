/* CSV: one table for all maps, with a column for each label. `kind` says what a row is. */
#include "report/format/writers.h"
#include "report/names.h"

struct csv {
	struct sink *sink;
	const struct snapshot *snapshot;
	bool stream;
	struct dictionary labels; /* in the order of their columns */
	const char **cells;	  /* of those columns, in the next row; NULL is empty */
};

static bool is_number(const char *text)
{
	size_t sign = *text == '-', digits = strspn(text + sign, "0123456789");

	return digits && !text[sign + digits];
}

/*
 * A spreadsheet would run such a cell, unless an apostrophe comes first. A cell that already looks
 * like one that got the apostrophe gets another, so that readers can always take it off again.
 */
static bool is_like_formula(const char *text)
{
	const char *first = text;

	while (*first == '\'' || *first == ' ')
		first++;
	return *first && strchr("=+-@\t\r\n", *first) && !is_number(text);
}

static void put_cell(struct sink *sink, const char *text)
{
	/* Some spreadsheets split at semicolons and tabs too. */
	size_t plain = strcspn(text, "\",;\t\r\n");
	bool guarded = *text <= '@' && is_like_formula(text);

	if (!text[plain] && !guarded) {
		sink_bytes(sink, text, plain);
		return;
	}
	sink_text(sink, guarded ? "\"'" : "\"");
	for (const char *quote; (quote = strchr(text, '"')); text = quote + 1) {
		sink_bytes(sink, text, (size_t)(quote - text));
		sink_text(sink, "\"\"");
	}
	sink_text(sink, text);
	sink_char(sink, '"');
}

/* Up to the comma before `value`. */
static void begin_row(const struct csv *csv, const char *map, const char *kind)
{
	if (csv->stream) {
		sink_seconds(csv->sink, csv->snapshot->elapsed_ns);
		sink_char(csv->sink, ',');
	}
	put_cell(csv->sink, map);
	sink_char(csv->sink, ',');
	sink_text(csv->sink, kind);
	for (size_t i = 0; i < csv->labels.entries.count; i++) {
		sink_char(csv->sink, ',');
		if (csv->cells[i])
			put_cell(csv->sink, csv->cells[i]);
	}
	sink_char(csv->sink, ',');
}

static void put_row(const struct csv *csv, const char *map, const char *kind, wide_int value,
		    const char *detail)
{
	begin_row(csv, map, kind);
	sink_integer(csv->sink, value);
	sink_text(csv->sink, ",,,");
	put_cell(csv->sink, detail);
	sink_char(csv->sink, '\n');
}

static void put_unless_zero(const struct csv *csv, const char *map, const char *kind,
			    uint64_t value)
{
	if (value)
		put_row(csv, map, kind, value, "");
}

static void put_detail(const struct csv *csv, const char *map, const struct series_detail *detail)
{
	for (size_t i = 0; i < detail->bucket_count; i++) {
		begin_row(csv, map, "bucket");
		sink_integer(csv->sink, detail->buckets[i].count);
		sink_text(csv->sink, ",,");
		sink_integer(csv->sink, detail->buckets[i].highest);
		sink_text(csv->sink, ",\n");
	}
	put_unless_zero(csv, map, "unfinished", detail->unfinished);
	put_unless_zero(csv, map, "unreadable", detail->unreadable);
}

static void put_series(const struct csv *csv, const struct snapshot_map *map,
		       const struct series *series)
{
	begin_row(csv, map->name, map->compared ? "change" : snapshot_kind_names[map->kind]);
	sink_integer(csv->sink, series->value);
	sink_char(csv->sink, ',');
	if (map->kind == SNAPSHOT_HISTOGRAM)
		sink_integer(csv->sink, series_detail(series)->sum);
	sink_text(csv->sink, ",,");
	sink_flags(csv->sink, series->flags);
	sink_char(csv->sink, '\n');
	if (series->detail)
		put_detail(csv, map->name, series->detail);
	if (map->compared)
		put_row(csv, map->name, "before", series_detail(series)->before, "");
}

static size_t column_of(struct csv *csv, const char *label)
{
	struct dictionary_entry *entry = dictionary_add(&csv->labels, label, strlen(label), NULL);

	return (size_t)(entry - csv->labels.entries.items);
}

static void put_map(struct csv *csv, const struct snapshot_map *map)
{
	size_t *columns = xcalloc(map->label_count, sizeof(*columns));

	for (size_t i = 0; i < map->label_count; i++)
		columns[i] = column_of(csv, map->labels[i]);
	vector_each(series, &map->series) {
		const char *part = series->key;

		series_look_ahead(map, series);
		for (size_t i = 0; i < map->label_count; i++, part = series_next_part(part))
			csv->cells[columns[i]] = part;
		put_series(csv, map, series);
	}
	for (size_t i = 0; i < map->label_count; i++)
		csv->cells[columns[i]] = NULL;
	free(columns);

	if (csv->snapshot->info_only) {
		put_row(csv, map->name, "bytes", map->bytes, "");
		put_row(csv, map->name, "keys", map->keys, "");
		put_row(csv, map->name, "capacity", map->capacity, "");
	}
	if (csv->snapshot->info_only || map->dropped)
		put_row(csv, map->name, "dropped", map->dropped, "");
	put_unless_zero(csv, map->name, "omitted", map->omitted);
}

static void put_remarks(struct csv *csv, const char *kind, const struct snapshot_remarks *remarks)
{
	vector_each(remark, &remarks->list) {
		csv->cells[column_of(csv, "event")] = remark->subject;
		put_row(csv, "", kind, remark->count, remark->text);
	}
}

/* Returns a hash of the columns. */
static uint64_t choose_columns(struct csv *csv)
{
	const struct snapshot *snapshot = csv->snapshot;
	uint64_t hash = 0;

	if (csv->stream || snapshot->skipped.list.count || snapshot->unobserved.list.count ||
	    snapshot->notes.list.count)
		column_of(csv, "event");
	vector_each(map, &snapshot->maps)
		for (size_t i = 0; i < (*map)->label_count; i++)
			column_of(csv, (*map)->labels[i]);
	csv->cells = xcalloc(csv->labels.entries.count, sizeof(*csv->cells));
	vector_each(label, &csv->labels.entries)
		hash = 31 * hash + label->hash;
	return hash;
}

static void put_header(const struct csv *csv)
{
	static const char *const fixed[] = { "time", "map", "kind",   "value",
					     "sum",  "le",  "detail", NULL };
	struct names names = { .ignore_case = true };

	names_try(&names, "", fixed);
	sink_text(csv->sink, csv->stream ? "time,map,kind" : "map,kind");
	vector_each(label, &csv->labels.entries) {
		char *name = names_take(&names, label->key, NULL);

		sink_char(csv->sink, ',');
		put_cell(csv->sink, name);
		free(name);
	}
	sink_text(csv->sink, ",value,sum,le,detail\n");
	names_free(&names);
}

void write_csv(struct sink *sink, struct format_writer *writer, const struct snapshot *snapshot)
{
	struct csv csv = { sink, snapshot, .stream = writer->stream };
	uint64_t hash = choose_columns(&csv);

	if (!writer->written || hash != writer->header_hash)
		put_header(&csv);
	writer->header_hash = hash;
	vector_each(map, &snapshot->maps)
		put_map(&csv, *map);
	put_remarks(&csv, "skipped", &snapshot->skipped);
	put_remarks(&csv, "unobserved", &snapshot->unobserved);
	put_remarks(&csv, "note", &snapshot->notes);
	dictionary_free(&csv.labels);
	free(csv.cells);
}
