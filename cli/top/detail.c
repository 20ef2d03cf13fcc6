#include "cli/top/detail.h"

#include "cli/top/pen.h"
#include "cli/top/words.h"
#include "report/histogram.h"

#define AXIS_COLUMNS 10

static void draw_figure(struct pen *pen, const char *name, struct words value)
{
	pen_print(pen, STYLE_FAINT, "  %s ", name);
	pen_text(pen, STYLE_STRONG, value.text);
}

static void draw_caveats(struct pen *pen, const struct series *total)
{
	if (series_detail(total)->unreadable)
		pen_print(pen, STYLE_WARNING, "  %s unreadable",
			  words_count(series_detail(total)->unreadable).text);
	if (total->flags & (SERIES_OVERFLOW | SERIES_UNDERFLOW))
		pen_text(pen, STYLE_WARNING, "  out of range");
}

static void draw_heading(const struct row *row, int line)
{
	struct pen pen = pen_on(line, 0);
	struct buffer key = { 0 };

	words_key(row, &key);
	pen_text(&pen, STYLE_FAINT, pen_either("── ", "-- "));
	pen_print(&pen, STYLE_NAME, "%s ", row->map->name);
	pen_print(&pen, STYLE_STRONG, "%s%s", key.bytes, *key.bytes ? " " : "");
	if (row->map->help)
		pen_print(&pen, STYLE_FAINT, "(%s) ", row->map->help);
	while (pen.column < COLS)
		pen_text(&pen, STYLE_FAINT, pen_either("─", "-"));
	free(key.bytes);
}

static void draw_chart(const struct board *board, const struct row *row, int top, int lines)
{
	int room = COLS - AXIS_COLUMNS - 1,
	    stretch = room > HISTORY_LENGTH ? room / HISTORY_LENGTH : 1;
	int columns = room < stretch * HISTORY_LENGTH ? room : stretch * HISTORY_LENGTH;
	double peak = board_peak(board, row, columns > 0 ? (size_t)(columns / stretch) : 0);

	for (int line = 0; line < lines; line++) {
		struct pen pen = pen_on(top + line, 0);
		const struct words label = !line	       ? words_amount(row, peak)
					   : line == lines - 1 ? (struct words){ "0" }
							       : (struct words){ "" };

		pen_print(&pen, STYLE_FAINT, "%*s %s", AXIS_COLUMNS - 2, label.text,
			  pen_either("│", "|"));
		for (int column = columns - 1; column >= 0; column--) {
			double value = board_history(board, row, (size_t)(column / stretch));

			pen_level(&pen,
				  pen_eighths(value, peak, lines) - (lines - 1 - line) * EIGHTHS);
		}
	}
}

static void draw_history(const struct board *board, const struct row *row, int top, int lines)
{
	bool is_gauge = row->map->kind == SNAPSHOT_GAUGE;
	struct pen pen = pen_on(top, 0);
	double sum = 0;

	for (size_t age = 0; age < board->intervals; age++)
		sum += board_history(board, row, age);
	draw_figure(&pen, is_gauge ? "value" : "total", words_total(row, SIZE_MAX));
	draw_figure(&pen, is_gauge ? "change/s" : "rate/s", words_amount(row, row->rate));
	draw_figure(&pen, "mean", words_amount(row, sum / (double)(board->intervals ?: 1)));
	draw_figure(&pen, "peak", words_amount(row, board_peak(board, row, HISTORY_LENGTH)));
	draw_caveats(&pen, row->total);
	draw_chart(board, row, top + 1, lines - 1);
}

static void draw_bound(struct pen *pen, const struct snapshot_map *map, size_t first, size_t last)
{
	bool is_above = histogram_row_bound(map, last) == UINT64_MAX && first;
	uint64_t bound = histogram_row_bound(map, is_above ? first - 1 : last);

	pen_print(pen, STYLE_FAINT, "  %2s", is_above ? ">" : "<=");
	pen_print(pen, STYLE_PLAIN, " %7s", words_value(map, (double)bound).text);
}

/* Rows are put together until they fit. */
static void draw_bars(const struct snapshot_map *map, const struct series *series, int top,
		      int lines)
{
	struct histogram_rows rows = histogram_rows(map, series);
	size_t step = (rows.last - rows.first) / (size_t)lines + 1;

	for (size_t row = rows.first; row <= rows.last; row++) {
		uint64_t *joined = &rows.counts[row - (row - rows.first) % step];

		*joined += joined == &rows.counts[row] ? 0 : rows.counts[row];
		rows.most = *joined > rows.most ? *joined : rows.most;
	}
	for (size_t row = rows.first; row <= rows.last; row += step) {
		struct pen pen = pen_on(top++, 0);
		double count = (double)rows.counts[row];

		draw_bound(&pen, map, row, row + step <= rows.last ? row + step - 1 : rows.last);
		pen_print(&pen, STYLE_PLAIN, " %7s", words_short(count).text);
		pen_print(&pen, STYLE_FAINT, " %5.1f%% ", 100 * count / (double)series->value);
		if (pen.column + 1 < COLS)
			pen_bar(&pen, pen_eighths(count, (double)rows.most, COLS - 1 - pen.column));
	}
	free(rows.counts);
}

static void draw_histogram(const struct row *row, bool is_total, int top, int lines)
{
	static const struct series nothing;
	const struct series *series = is_total ? row->total : row->recent ?: &nothing;
	struct pen pen = pen_on(top, 0);

	draw_figure(&pen, is_total ? "in all" : "this interval", words_count(series->value));
	if (series->value > 0) {
		draw_figure(&pen, "mean",
			    words_value(row->map, (double)series_detail(series)->sum /
							  (double)series->value));
		draw_figure(&pen, "p50", words_percentile(row->map, series, 50));
		draw_figure(&pen, "p90", words_percentile(row->map, series, 90));
		draw_figure(&pen, "p99", words_percentile(row->map, series, 99));
		draw_figure(&pen, "max", words_percentile(row->map, series, 100));
		draw_bars(row->map, series, top + 1, lines - 1);
	} else if (!is_total) {
		pen_text(&pen, STYLE_FAINT, "  (t shows the totals)");
	}
	draw_caveats(&pen, row->total);
}

void detail_draw(const struct view *view, const struct board *board, int top, int lines)
{
	const struct row *row = view->shown.items[view->cursor].row;

	draw_heading(row, top);
	if (row->map->kind == SNAPSHOT_HISTOGRAM)
		draw_histogram(row, view->details_total, top + 1, lines - 1);
	else
		draw_history(board, row, top + 1, lines - 1);
}
