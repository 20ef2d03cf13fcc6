/* A histogram in a table: percentiles for every series, and bars for the first few. */
#include <langinfo.h>
#include <locale.h>

#include "report/format/table.h"
#include "report/histogram.h"

#define MOST_DRAWN 5
#define BAR_COLUMNS 40
#define EIGHTHS 8

void table_summary_header(struct grid *grid)
{
	static const char *const names[TABLE_SUMMARY_COLUMNS] = { "sum", "mean", "p50",
								  "p90", "p99",	 "max" };

	for (size_t i = 0; i < ARRAY_SIZE(names); i++)
		grid_text(grid, names[i]);
}

void table_summary_cells(const struct table *table, struct grid *grid,
			 const struct snapshot_map *map, const struct series *series)
{
	static const unsigned int percents[] = { 50, 90, 99, 100 };
	const struct series_detail *detail = series_detail(series);

	if (!detail->bucket_count) {
		for (size_t i = 0; i < TABLE_SUMMARY_COLUMNS; i++)
			grid_text(grid, "-");
		return;
	}
	table_value_cell(table, grid, map, detail->sum);
	table_rounded_cell(table, grid, map, (double)detail->sum / (double)series->value);
	for (size_t i = 0; i < ARRAY_SIZE(percents); i++) {
		uint64_t bound = histogram_percentile(series, percents[i]);

		if (bound == UINT64_MAX)
			grid_text(grid, "inf");
		else
			table_value_cell(table, grid, map, bound);
	}
}

static bool user_reads_utf8(void)
{
	locale_t locale = newlocale(LC_CTYPE_MASK, "", NULL);
	bool utf8 = locale && strcmp(nl_langinfo_l(CODESET, locale), "UTF-8") == 0;

	if (locale)
		freelocale(locale);
	return utf8;
}

static void add_bar(struct grid *grid, uint64_t count, uint64_t most, bool blocks)
{
	static const char *const parts[EIGHTHS] = { "▏", "▎", "▍", "▌", "▋", "▊", "▉", "█" };
	/* Rounded up, so that a bucket that is not empty never looks it. */
	size_t left = (size_t)(((wide_int)count * BAR_COLUMNS * EIGHTHS + most - 1) / most);
	char text[BAR_COLUMNS * sizeof("█")] = "", *end = text;

	for (size_t step; left; left -= step) {
		step = left < EIGHTHS ? left : EIGHTHS;
		end = stpcpy(end, blocks ? parts[step - 1] : "#");
	}
	grid_bytes(grid, text, end);
}

static void add_bound(const struct table *table, struct grid *grid, const struct snapshot_map *map,
		      size_t row)
{
	bool above = histogram_row_bound(map, row) == UINT64_MAX && row;

	grid_text(grid, above ? ">" : "<=");
	table_value_cell(table, grid, map, histogram_row_bound(map, row - above));
}

static void draw(struct table *table, const struct snapshot_map *map, const struct series *series,
		 bool blocks)
{
	struct grid grid = { .columns = 4, .numbers = 3, .indent = 3 };
	struct histogram_rows rows = histogram_rows(map, series);

	for (size_t row = rows.first; row <= rows.last; row++) {
		add_bound(table, &grid, map, row);
		table_count_cell(table, &grid, rows.counts[row]);
		add_bar(&grid, rows.counts[row], rows.most, blocks);
	}
	grid_finish(&grid, table->sink);
	free(rows.counts);
}

static void write_title(struct table *table, const struct series *series)
{
	struct buffer title = { 0 };

	series_join_key(&title, series, "  ");
	sink_char(table->sink, ' ');
	table_text(table, title.bytes);
	sink_text(table->sink, ":\n");
	free(title.bytes);
}

void table_bars(struct table *table, const struct snapshot_map *map)
{
	bool blocks = user_reads_utf8();
	size_t drawn = 0;

	vector_each(series, &map->series) {
		if (!series_detail(series)->bucket_count)
			continue;
		if (drawn++ == MOST_DRAWN)
			break;
		table_paragraph(table);
		if (map->series.count > 1)
			write_title(table, series);
		draw(table, map, series, blocks);
	}
}
