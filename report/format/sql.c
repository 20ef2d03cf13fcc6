/* SQL for SQLite: a table for each map. Rows carry the time, so that reports can pile up. */
#include <time.h>

#include "report/format/number.h"
#include "report/format/writers.h"
#include "report/names.h"
#include "util/text.h"

/* Far faster to load than a statement for each row, and within SQLite's limits with any keys. */
#define ROWS_PER_INSERT 500

struct sql {
	struct sink *sink;
	struct names tables;
	uint64_t now_ns;
	char *table; /* the one being filled */
	size_t rows;
};

static void put_quoted(struct sink *sink, const char *text, char quote)
{
	char *to = sink_room(sink, 2 * strlen(text) + 2);

	*to++ = quote;
	for (; *text; *to++ = *text++)
		if (*text == quote)
			*to++ = quote;
	*to++ = quote;
	sink->at = to;
}

static bool has_controls(const char *text)
{
	for (; *text; text++)
		if ((unsigned char)*text < ' ')
			return true;
	return false;
}

/* The sqlite3 shell reads lines, and would change a CR LF inside a string. */
static void put_string(struct sink *sink, const char *text)
{
	sink_char(sink, ',');
	if (!text) {
		sink_text(sink, "NULL");
	} else if (has_controls(text)) {
		sink_text(sink, "CAST(x'");
		for (; *text; text++) {
			sink_char(sink, "0123456789abcdef"[(unsigned char)*text >> 4]);
			sink_char(sink, "0123456789abcdef"[*text & 0xf]);
		}
		sink_text(sink, "' AS TEXT)");
	} else {
		put_quoted(sink, text, '\'');
	}
}

/* SQLite would round what it cannot hold. As text, in a column of no type, it stays exact. */
static void put_integer(struct sink *sink, wide_int value)
{
	bool fits = value >= INT64_MIN && value <= INT64_MAX;

	sink_text(sink, fits ? "," : ",'");
	sink_integer(sink, value);
	if (!fits)
		sink_char(sink, '\'');
}

static char *take_name(struct names *names, const char *prefix, const char *wanted)
{
	char *safe = text_escape(wanted), *whole = xasprintf("%s%s", prefix, safe);
	char *name = names_take(names, whole, NULL);

	free(whole);
	free(safe);
	return name;
}

static void put_label_columns(struct sink *sink, const struct snapshot_map *map)
{
	static const char *const fixed[] = { "time",  "value",	    "count",	  "sum", "before",
					     "flags", "unfinished", "unreadable", "le",	 NULL };
	struct names columns = { .ignore_case = true };

	names_try(&columns, "", fixed);
	for (size_t i = 0; i < map->label_count; i++) {
		char *name = take_name(&columns, "", map->labels[i]);

		put_quoted(sink, name, '"');
		sink_text(sink, " TEXT, ");
		free(name);
	}
	names_free(&columns);
}

/* Takes over the name. The labels of `map`, if there is one, come before the columns. */
static void begin_table(struct sql *sql, char *name, const struct snapshot_map *map,
			const char *columns)
{
	sql->table = name;
	sql->rows = 0;
	sink_text(sql->sink, "CREATE TABLE IF NOT EXISTS ");
	put_quoted(sql->sink, name, '"');
	sink_text(sql->sink, " (time REAL, ");
	if (map)
		put_label_columns(sql->sink, map);
	sink_text(sql->sink, columns);
	sink_text(sql->sink, ");\n");
}

static void end_table(struct sql *sql)
{
	if (sql->rows)
		sink_text(sql->sink, ");\n");
	free(sql->table);
}

static void begin_row(struct sql *sql)
{
	if (sql->rows % ROWS_PER_INSERT) {
		sink_text(sql->sink, "),\n(");
	} else {
		sink_text(sql->sink, sql->rows ? ");\nINSERT INTO " : "INSERT INTO ");
		put_quoted(sql->sink, sql->table, '"');
		sink_text(sql->sink, " VALUES\n(");
	}
	sql->rows++;
	sink_seconds(sql->sink, sql->now_ns);
}

static void begin_series_row(struct sql *sql, const struct series *series)
{
	begin_row(sql);
	for (size_t at = 0; at < series->key_size; at += strlen(series->key + at) + 1)
		put_string(sql->sink, series->key + at);
}

static void put_series(struct sql *sql, const struct snapshot_map *map, const struct series *series)
{
	const struct series_detail *detail = series_detail(series);

	series_look_ahead(map, series);
	begin_series_row(sql, series);
	put_integer(sql->sink, series->value);
	if (map->kind == SNAPSHOT_HISTOGRAM || map->compared)
		put_integer(sql->sink, map->compared ? detail->before : detail->sum);
	sink_text(sql->sink, ",'");
	sink_flags(sql->sink, series->flags);
	sink_char(sql->sink, '\'');
	put_integer(sql->sink, detail->unfinished);
	put_integer(sql->sink, detail->unreadable);
}

static void put_buckets(struct sql *sql, const struct snapshot_map *map, const char *table)
{
	begin_table(sql, take_name(&sql->tables, table, "_buckets"), map, "le, count");
	vector_each(series, &map->series) {
		const struct series_detail *detail = series_detail(series);

		for (size_t i = 0; i < detail->bucket_count; i++) {
			begin_series_row(sql, series);
			put_integer(sql->sink, detail->buckets[i].highest);
			put_integer(sql->sink, detail->buckets[i].count);
		}
	}
	end_table(sql);
}

#define CAVEAT_COLUMNS "flags TEXT, unfinished, unreadable"

static void put_map(struct sql *sql, const struct snapshot_map *map, const char *table)
{
	const char *columns =
		map->compared ? "value, before, " CAVEAT_COLUMNS : "value, " CAVEAT_COLUMNS;

	if (map->kind == SNAPSHOT_HISTOGRAM)
		columns = "count, sum, " CAVEAT_COLUMNS;
	begin_table(sql, xstrdup(table), map, columns);
	vector_each(series, &map->series)
		put_series(sql, map, series);
	end_table(sql);
	if (map->kind == SNAPSHOT_HISTOGRAM)
		put_buckets(sql, map, table);
}

static void put_description(struct sql *sql, const struct snapshot_map *map, const char *table)
{
	begin_row(sql);
	put_string(sql->sink, map->name);
	put_string(sql->sink, table);
	put_string(sql->sink, snapshot_kind_names[map->kind]);
	put_string(sql->sink, map->help);
	sink_char(sql->sink, ',');
	sql->sink->at = number_real(sink_room(sql->sink, NUMBER_SIZE), scale_of_map(map).factor);
	put_integer(sql->sink, map->dropped);
	put_integer(sql->sink, map->omitted);
	put_integer(sql->sink, map->keys);
	put_integer(sql->sink, map->capacity);
	put_integer(sql->sink, map->bytes);
}

static void put_maps(struct sql *sql, const struct snapshot *snapshot)
{
	char **tables = xcalloc(snapshot->maps.count, sizeof(*tables));

	begin_table(sql, xstrdup("tally_maps"), NULL,
		    "name TEXT, table_name TEXT, kind TEXT, help TEXT, scale REAL, "
		    "dropped, omitted, keys, capacity, bytes");
	for (size_t i = 0; i < snapshot->maps.count; i++) {
		const struct snapshot_map *map = snapshot->maps.items[i];
		bool reserved = strncasecmp(map->name, "sqlite_", strlen("sqlite_")) == 0;

		tables[i] = take_name(&sql->tables, reserved ? "_" : "", map->name);
		put_description(sql, map, tables[i]);
	}
	end_table(sql);
	for (size_t i = 0; i < snapshot->maps.count; i++) {
		if (!snapshot->info_only)
			put_map(sql, snapshot->maps.items[i], tables[i]);
		free(tables[i]);
	}
	free(tables);
}

static void put_remarks(struct sql *sql, const char *table, const char *columns,
			const struct snapshot_remarks *remarks)
{
	begin_table(sql, xstrdup(table), NULL, columns);
	vector_each(remark, &remarks->list) {
		begin_row(sql);
		put_string(sql->sink, remark->subject);
		put_string(sql->sink, remark->text);
		put_integer(sql->sink, remark->count);
	}
	end_table(sql);
}

void write_sql(struct sink *sink, struct format_writer *writer, const struct snapshot *snapshot)
{
	static const char *const own[] = { "maps", "skipped", "unobserved", "notes", NULL };
	struct sql sql = { sink, .tables.ignore_case = true };
	struct timespec now;

	(void)writer;
	clock_gettime(CLOCK_REALTIME, &now);
	sql.now_ns = ((uint64_t)now.tv_sec * 1000 + (uint64_t)now.tv_nsec / 1000000) * 1000000;
	names_try(&sql.tables, "tally_", own);
	sink_text(sink, "BEGIN;\n");
	put_maps(&sql, snapshot);
	put_remarks(&sql, "tally_skipped", "event TEXT, reason TEXT, count", &snapshot->skipped);
	put_remarks(&sql, "tally_unobserved", "program TEXT, reason TEXT, count",
		    &snapshot->unobserved);
	put_remarks(&sql, "tally_notes", "event TEXT, text TEXT, count", &snapshot->notes);
	sink_text(sink, "COMMIT;\n");
	names_free(&sql.tables);
}
