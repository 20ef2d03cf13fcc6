/* Text in aligned columns. Cells are added row by row; an empty column takes no room. */
#pragma once

#include "report/format/sink.h"

struct grid_cell {
	uint32_t size, width;
};

struct grid {
	size_t columns;
	size_t numbers; /* this many columns come first and are aligned to the right */
	size_t indent;

	/* Private. */
	VECTOR(struct grid_cell) cells;
	struct buffer text;
	char prefix;
};

/* Adds a cell. Control characters are escaped. */
void grid_bytes(struct grid *grid, const char *text, const char *end);
void grid_text(struct grid *grid, const char *text);

/* Makes the next cell begin with this ASCII character. */
void grid_prefix(struct grid *grid, char prefix);

/* Fills the rest of the row, if any, with empty cells. */
void grid_end_row(struct grid *grid);

/* Writes the grid and frees it. */
void grid_finish(struct grid *grid, struct sink *sink);
