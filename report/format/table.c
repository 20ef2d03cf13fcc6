/* The format for people: a block for each map, numbers first so that long keys stay out of the way.
 */
#include "report/format/table.h"

#include <ctype.h>

#include "report/format/number.h"
#include "report/format/writers.h"
#include "util/text.h"

#define INDENT 1

/* More events that were never hit than this become one line. */
#define MOST_ZEROES 8

void table_paragraph(struct table *table)
{
	if (table->begun)
		sink_char(table->sink, '\n');
	table->begun = true;
}

void table_text(struct table *table, const char *text)
{
	size_t length = strlen(text);
	char *to = sink_room(table->sink, length * TEXT_ESCAPE_GROWTH);

	table->sink->at = text_escape_into(to, text, length, TEXT_ESCAPE_CONTROLS);
}

static char *put_count(const struct table *table, char *to, wide_int count)
{
	return table->sink->terminal ? number_grouped(to, count) : number_integer(to, count);
}

void table_count(struct table *table, wide_int count)
{
	table->sink->at = put_count(table, sink_room(table->sink, NUMBER_SIZE), count);
}

void table_count_cell(const struct table *table, struct grid *grid, wide_int count)
{
	char text[NUMBER_SIZE];

	grid_bytes(grid, text, put_count(table, text, count));
}

void table_rounded_cell(const struct table *table, struct grid *grid,
			const struct snapshot_map *map, double value)
{
	char text[NUMBER_SIZE];

	value *= scale_of_map(map).factor;
	if (map_holds_time(map))
		grid_bytes(grid, text, number_duration(text, value / SECONDS_PER_NS));
	else if (value >= 100 && value < (double)UINT64_MAX)
		table_count_cell(table, grid, (wide_int)(value + 0.5));
	else
		grid_bytes(grid, text, number_rounded(text, value));
}

void table_value_cell(const struct table *table, struct grid *grid, const struct snapshot_map *map,
		      wide_int value)
{
	struct scale scale = scale_of_map(map);
	char text[NUMBER_SIZE];

	if (map_holds_time(map))
		table_rounded_cell(table, grid, map, (double)value);
	else if (scale.places == 0)
		table_count_cell(table, grid, value);
	else
		grid_bytes(grid, text, number_scaled(text, value, scale));
}

#define CHANGE_COLUMNS 3U

static void add_change(const struct table *table, struct grid *grid, const struct snapshot_map *map,
		       const struct series *series)
{
	wide_int before = series_detail(series)->before;
	char text[NUMBER_SIZE] = "";

	if (series->flags & SERIES_NEW)
		grid_text(grid, "-");
	else
		table_value_cell(table, grid, map, before);
	if (series->flags & SERIES_GONE)
		grid_text(grid, "-");
	else
		table_value_cell(table, grid, map, before + series->value);
	if (before)
		number_percent(text,
			       (double)series->value / (double)(before < 0 ? -before : before));
	grid_text(grid, text);
}

static char *put_caveat(const struct table *table, char *to, uint64_t count, const char *what)
{
	return count ? stpcpy(stpcpy(put_count(table, to, count), what), ", ") : to;
}

static void add_caveats(const struct table *table, struct grid *grid, const struct series *series)
{
	char text[4 * NUMBER_SIZE] = "(", *end = text + 1;

	for (size_t bit = 0; series->flags >> bit; bit++)
		if (series->flags >> bit & 1)
			end = stpcpy(stpcpy(end, series_flag_names[bit]), ", ");
	end = put_caveat(table, end, series_detail(series)->unfinished, " unfinished");
	end = put_caveat(table, end, series_detail(series)->unreadable, " unreadable");
	grid_bytes(grid, text, end == text + 1 ? text : stpcpy(end - strlen(", "), ")"));
}

static void add_row(const struct table *table, struct grid *grid, const struct snapshot_map *map,
		    const struct series *series)
{
	const char *part = series->key;

	if (map->kind == SNAPSHOT_HISTOGRAM) {
		table_count_cell(table, grid, series->value);
		table_summary_cells(table, grid, map, series);
	} else {
		if (map->compared && series->value > 0)
			grid_prefix(grid, '+');
		table_value_cell(table, grid, map, series->value);
	}
	if (map->compared)
		add_change(table, grid, map, series);
	for (size_t i = 0; i < map->label_count; i++, part = series_next_part(part))
		grid_text(grid, *part ? part : "\"\"");
	add_caveats(table, grid, series);
}

static struct grid begin_grid(const struct snapshot_map *map)
{
	size_t numbers = 1 + (map->kind == SNAPSHOT_HISTOGRAM ? TABLE_SUMMARY_COLUMNS : 0) +
			 (map->compared ? CHANGE_COLUMNS : 0);
	struct grid grid = { numbers + map->label_count + 1, numbers, .indent = INDENT };

	if (!map->name)
		return grid;
	grid_text(&grid, map->name);
	if (map->kind == SNAPSHOT_HISTOGRAM)
		table_summary_header(&grid);
	if (map->compared) {
		grid_text(&grid, "before");
		grid_text(&grid, "after");
		grid_text(&grid, "%");
	}
	for (size_t i = 0; i < map->label_count; i++)
		grid_text(&grid, map->labels[i]);
	grid_end_row(&grid);
	return grid;
}

/* A row that stands for several series, or for none. */
static void add_footer(const struct table *table, struct grid *grid, const char *value,
		       size_t count, const char *what)
{
	char text[2 * NUMBER_SIZE] = "(";
	char *end = count ? put_count(table, text + 1, count) : text + 1;

	grid_text(grid, value);
	for (size_t i = 1; i < grid->numbers; i++)
		grid_text(grid, "");
	grid_bytes(grid, text, stpcpy(stpcpy(end, what), ")"));
	grid_end_row(grid);
}

static void write_drops(struct table *table, const struct snapshot_map *map)
{
	sink_repeat(table->sink, ' ', INDENT);
	table_count(table, map->dropped);
	sink_text(table->sink, " dropped: ");
	if (map->capacity && map->keys >= map->capacity) {
		sink_text(table->sink, "the map is full, at its capacity of ");
		table_count(table, map->capacity);
		sink_text(table->sink, map->capacity == 1 ? " key\n" : " keys\n");
	} else {
		sink_text(table->sink, "no room for the key, or it did not suit the map\n");
	}
}

static size_t count_folded(const struct snapshot_map *map)
{
	size_t zeroes = 0;

	if (!map->of_rule)
		return 0;
	vector_each(series, &map->series)
		zeroes += series_is_zero(series);
	return zeroes > MOST_ZEROES ? zeroes : 0;
}

static void write_map(struct table *table, const struct snapshot_map *map)
{
	struct grid grid = begin_grid(map);
	size_t folded = count_folded(map);

	vector_each(series, &map->series) {
		series_look_ahead(map, series);
		if (!folded || !series_is_zero(series))
			add_row(table, &grid, map, series);
	}
	if (folded)
		add_footer(table, &grid, "0", folded,
			   folded < map->series.count ? " more, never hit" : " events, never hit");
	if (map->omitted)
		add_footer(table, &grid, "...", map->omitted, " more");
	if (!map->series.count)
		add_footer(table, &grid, map->compared ? "" : "0", 0,
			   map->compared ? "no change" : "nothing counted");
	table_paragraph(table);
	if (map->of_rule && map->help && strchr(map->help, ' ')) {
		sink_repeat(table->sink, ' ', INDENT);
		table_text(table, map->help);
		sink_text(table->sink, ":\n");
	}
	grid_finish(&grid, table->sink);
	if (map->dropped)
		write_drops(table, map);
	if (map->kind == SNAPSHOT_HISTOGRAM)
		table_bars(table, map);
}

/* Whether the map is just a name and a number, which share a block with the others of their kind.
 */
static bool is_single(const struct snapshot_map *map)
{
	return map->kind != SNAPSHOT_HISTOGRAM && map->series.count == 1 &&
	       map->label_count == (map->of_rule ? 1 : 0) && scale_of_map(map).factor == 1 &&
	       !map->dropped && !map->omitted && !map->compared;
}

/* Whether a map's name was made from the event, and so would add nothing to it. */
static bool has_same_letters(const char *name, const char *event)
{
	for (;; name++, event++) {
		while (*name && !isalnum((unsigned char)*name))
			name++;
		while (*event && !isalnum((unsigned char)*event))
			event++;
		if (*name != *event || !*name)
			return *name == *event;
	}
}

/* A rule's own text says best what its number is. */
static char *name_single(const struct snapshot_map *map, const char *event)
{
	if (!map->of_rule)
		return xstrdup(map->name);
	if (map->help && strstr(map->help, event))
		return xstrdup(map->help);
	if (!map->help && has_same_letters(map->name, event))
		return xstrdup(event);
	return xasprintf("%s (%s)", map->help ? map->help : map->name, event);
}

static void add_single(struct snapshot_map *block, const struct snapshot_map *map)
{
	const struct series *series = map->series.items;
	char *name = name_single(map, series->key);
	struct series *row = snapshot_append(block, name, strlen(name) + 1);

	row->value = series->value;
	row->flags = series->flags;
	row->detail = series->detail;
	free(name);
}

static void write_singles(struct table *table, const struct snapshot *snapshot)
{
	struct arena arena = { 0 };
	struct snapshot_map block = { .label_count = 1, .arena = &arena };

	vector_each(map, &snapshot->maps)
		if (is_single(*map))
			add_single(&block, *map);
	snapshot_select_map(&block,
			    &(struct snapshot_selection){ .order = snapshot->selection.order });
	if (block.series.count)
		write_map(table, &block);
	vector_free(&block.series);
	arena_free(&arena);
}

static void add_info(const struct table *table, struct grid *grid, const struct snapshot_map *map)
{
	table_count_cell(table, grid, map->bytes);
	table_count_cell(table, grid, map->keys);
	table_count_cell(table, grid, map->capacity);
	table_count_cell(table, grid, map->dropped);
	grid_text(grid, snapshot_kind_names[map->kind]);
	grid_text(grid, map->name);
	grid_text(grid, map->help ? map->help : "");
}

static void write_info(struct table *table, const struct snapshot *snapshot)
{
	static const char *const header[] = { "bytes", "keys", "capacity", "dropped",
					      "kind",  "map",  "" };
	struct grid grid = { ARRAY_SIZE(header), .numbers = 4, .indent = INDENT };

	for (size_t i = 0; i < ARRAY_SIZE(header); i++)
		grid_text(&grid, header[i]);
	vector_each(map, &snapshot->maps)
		add_info(table, &grid, *map);
	table_paragraph(table);
	grid_finish(&grid, table->sink);
}

static bool is_left_out(const struct snapshot *snapshot, const struct snapshot_map *map)
{
	return (snapshot->selection.non_zero || map->is_unmatched) && !map->series.count &&
	       !map->dropped;
}

void write_table(struct sink *sink, struct format_writer *writer, const struct snapshot *snapshot)
{

	struct table table = { sink, false };

	if (writer->stream) {
		sink_text(sink, writer->written ? "\n--- " : "--- ");
		sink_seconds(sink, snapshot->elapsed_ns / NS_PER_MS * NS_PER_MS);
		sink_text(sink, "s ---\n");
	}
	if (snapshot->compared && !snapshot->maps.count) {
		table_paragraph(&table);
		sink_text(sink, " Nothing changed.\n");
	} else if (snapshot->info_only) {
		write_info(&table, snapshot);
	} else {
		write_singles(&table, snapshot);
		vector_each(map, &snapshot->maps)
			if (!is_single(*map) && !is_left_out(snapshot, *map))
				write_map(&table, *map);
	}
	table_remarks(&table, snapshot);
}
