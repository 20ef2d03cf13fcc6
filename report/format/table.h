/* What the parts of the table format share. */
#pragma once

#include "report/format/grid.h"

struct table {
	struct sink *sink;
	bool begun;
};

/* Leaves an empty line, except at the top. */
void table_paragraph(struct table *table);

/* Writes text with its control characters escaped. */
void table_text(struct table *table, const char *text);

/* Counts have commas on a terminal; what goes to a file or a pipe is easier to parse without. */
void table_count(struct table *table, wide_int count);
void table_count_cell(const struct table *table, struct grid *grid, wide_int count);

/* A cell for one of the map's values, or for a number derived from them, in its unit. */
void table_value_cell(const struct table *table, struct grid *grid, const struct snapshot_map *map,
		      wide_int value);
void table_rounded_cell(const struct table *table, struct grid *grid,
			const struct snapshot_map *map, double value);

/* table_histogram.c */
#define TABLE_SUMMARY_COLUMNS 6U
void table_summary_header(struct grid *grid);
void table_summary_cells(const struct table *table, struct grid *grid,
			 const struct snapshot_map *map, const struct series *series);
void table_bars(struct table *table, const struct snapshot_map *map);

/* table_remarks.c */
void table_remarks(struct table *table, const struct snapshot *snapshot);
