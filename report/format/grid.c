#include "report/format/grid.h"

#include "util/text.h"

#define GAP 2

/* A wider cell pushes the rest of its own row aside instead of widening every row. */
#define WIDEST_COLUMN 72

void grid_bytes(struct grid *grid, const char *text, const char *end)
{
	size_t size = (size_t)(end - text);
	char *copy = buffer_room(&grid->text, 1 + size * TEXT_ESCAPE_GROWTH);

	*copy = grid->prefix;
	size = (size_t)(text_escape_into(copy + !!grid->prefix, text, size, TEXT_ESCAPE_CONTROLS) -
			copy);
	grid->prefix = '\0';
	grid->text.size += size;
	vector_push(&grid->cells,
		    (struct grid_cell){ (uint32_t)size, (uint32_t)text_width(copy, size) });
}

void grid_text(struct grid *grid, const char *text)
{
	grid_bytes(grid, text, text + strlen(text));
}

void grid_prefix(struct grid *grid, char prefix)
{
	grid->prefix = prefix;
}

void grid_end_row(struct grid *grid)
{
	while (grid->cells.count % grid->columns)
		grid_text(grid, "");
}

/* Whether only empty cells follow in the row, so that a text cell may run on over them. */
static bool ends_row(const struct grid *grid, const struct grid_cell *row, size_t column)
{
	while (++column < grid->columns)
		if (row[column].size)
			return false;
	return true;
}

static void measure_row(const struct grid *grid, const struct grid_cell *row, size_t *widths)
{
	for (size_t column = 0; column < grid->columns; column++) {
		size_t width = row[column].width;

		if (width > 1 && column >= grid->numbers &&
		    (width > WIDEST_COLUMN || ends_row(grid, row, column)))
			width = 1;
		if (width > widths[column])
			widths[column] = width;
	}
}

/* Returns the end of the row's text. */
static const char *write_row(const struct grid *grid, const struct grid_cell *row,
			     const size_t *widths, const char *text, struct sink *sink)
{
	size_t spaces = grid->indent;

	for (size_t column = 0; column < grid->columns; column++) {
		const struct grid_cell *cell = &row[column];
		size_t padding = widths[column] > cell->width ? widths[column] - cell->width : 0;
		size_t before = column < grid->numbers ? padding : 0;

		spaces += before;
		if (cell->size) {
			sink_repeat(sink, ' ', spaces);
			sink_bytes(sink, text, cell->size);
			text += cell->size;
			spaces = 0;
		}
		spaces += widths[column] ? padding - before + GAP : 0;
	}
	sink_char(sink, '\n');
	return text;
}

void grid_finish(struct grid *grid, struct sink *sink)
{
	size_t *widths = xcalloc(grid->columns, sizeof(*widths));
	const char *text = grid->text.bytes;

	for (size_t at = 0; at < grid->cells.count; at += grid->columns)
		measure_row(grid, &grid->cells.items[at], widths);
	for (size_t at = 0; at < grid->cells.count; at += grid->columns)
		text = write_row(grid, &grid->cells.items[at], widths, text, sink);
	free(widths);
	free(grid->text.bytes);
	vector_free(&grid->cells);
}
