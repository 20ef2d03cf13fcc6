#include "cli/top/screen.h"

#include "cli/top/detail.h"
#include "cli/top/pen.h"
#include "cli/top/words.h"
#include "util/clock.h"
#include "util/text.h"

#define NUMBER_COLUMNS 8
#define LONG_TOTAL_COLUMNS 14
#define MOST_MAP_COLUMNS 24
#define HEAD_LINES 2

/* The columns of each part of a row, or zero. The name has the rest. */
struct layout {
	int total, percentile, history, map;
};

static int at_most(int value, int limit)
{
	return value < limit ? value : limit;
}

static int width_of(const char *text)
{
	return (int)text_width(text, strlen(text));
}

/* A rule's map is mostly named after its events, so those come first. */
static bool is_of_events(const struct snapshot_map *map)
{
	return map->label_count && strcmp(map->labels[0], "event") == 0;
}

static struct layout lay_out(const struct board *board)
{
	struct layout layout = {
		.total = COLS >= 100 || (COLS >= 80 && !board->has_histograms) ? LONG_TOTAL_COLUMNS
			 : COLS >= 36					       ? NUMBER_COLUMNS
									       : 0,
		.percentile = COLS >= 76 && board->has_histograms ? NUMBER_COLUMNS : 0,
	};
	int left = COLS - NUMBER_COLUMNS - layout.total - 2 * layout.percentile;

	layout.history = left >= 46 ? at_most((left - 28) * 2 / 5, HISTORY_LENGTH) : 0;
	if (board->snapshot->maps.count > 1)
		vector_each(map, &board->snapshot->maps)
			if (!is_of_events(*map) && width_of((*map)->name) > layout.map)
				layout.map = width_of((*map)->name);
	layout.map = at_most(layout.map, at_most(MOST_MAP_COLUMNS, (left - layout.history) / 3));
	return layout;
}

static void draw_title(const struct view *view, const struct board *board)
{
	uint64_t seconds = board->snapshot->elapsed_ns / NS_PER_SECOND;
	struct pen pen = pen_on(0, 0);

	if (view->is_paused)
		pen_text(&pen, STYLE_WARNING | A_REVERSE, " PAUSED ");
	else
		pen_text(&pen, STYLE_STRONG, " tally  ");
	pen_print(&pen, STYLE_PLAIN, " %ju:%02ju", (uintmax_t)seconds / 60,
		  (uintmax_t)seconds % 60);
	pen_print(&pen, STYLE_FAINT, " every %gs  ", (double)view->interval_ns / NS_PER_SECOND);
	if (view->shown.count != board->rows.count)
		pen_print(&pen, STYLE_PLAIN, "%s of ", words_count(view->shown.count).text);
	pen_print(&pen, STYLE_PLAIN, "%s series, %s active  ", words_count(board->rows.count).text,
		  words_count(board->active_rows).text);
	pen_text(&pen, STYLE_NAME, view->title);
}

static const char *sort_mark(const struct view *view, enum view_order order)
{
	if (view->order != order)
		return "";
	return view->is_reversed == (order == ORDER_NAME) ? pen_either("▼", "v")
							  : pen_either("▲", "^");
}

static void draw_column_name(struct pen *pen, int columns, const char *mark, const char *name)
{
	if (columns)
		pen_print(pen, *mark ? STYLE_STRONG : STYLE_PLAIN, "%*s%s%s",
			  columns - width_of(mark) - width_of(name), "", mark, name);
}

static void draw_head(const struct view *view, const struct board *board, struct layout layout)
{
	const struct snapshot *snapshot = board->snapshot;
	struct pen pen = pen_on(1, A_REVERSE);

	draw_column_name(&pen, NUMBER_COLUMNS, sort_mark(view, ORDER_RATE), "RATE/s");
	draw_column_name(&pen, layout.total, sort_mark(view, ORDER_TOTAL), "TOTAL");
	draw_column_name(&pen, layout.percentile, "", "P50");
	draw_column_name(&pen, layout.percentile, sort_mark(view, ORDER_P99), "P99");
	draw_column_name(&pen, layout.history ? layout.history + 2 : 0, "", "HISTORY");
	pen_print(&pen, view->order == ORDER_NAME ? STYLE_STRONG : STYLE_PLAIN, "  %s%s",
		  sort_mark(view, ORDER_NAME),
		  snapshot->maps.count == 1 ? snapshot->maps.items[0]->name : "NAME");
}

static void draw_sparkline(struct pen *pen, const struct board *board, const struct row *row,
			   size_t columns)
{
	double peak = board_peak(board, row, columns);

	pen->column++;
	/* Short of the top, so that one row's does not run into the next. */
	while (columns--)
		pen_level(pen, pen_eighths(board_history(board, row, columns),
					   peak * EIGHTHS / (EIGHTHS - 1), 1));
	pen->column++;
}

static void draw_name(struct pen *pen, const struct board *board, const struct row *row,
		      int map_columns, attr_t style)
{
	bool has_map = board->snapshot->maps.count > 1 || !row->map->label_count;
	int key_column = ++pen->column + map_columns;
	struct buffer key = { 0 };

	if (has_map && !is_of_events(row->map)) {
		pen_text(pen, STYLE_NAME | style, row->map->name);
		pen->column = (pen->column < key_column ? key_column : pen->column) + 2;
	}
	words_key(row, &key);
	pen_text(pen, style, key.bytes);
	if (has_map && is_of_events(row->map) && strcmp(key.bytes, row->map->name) != 0)
		pen_print(pen, STYLE_NAME | STYLE_FAINT, "  %s", row->map->name);
	free(key.bytes);
}

static void draw_row(struct pen pen, const struct board *board, const struct row *row,
		     struct layout layout)
{
	bool is_histogram = row->map->kind == SNAPSHOT_HISTOGRAM;
	bool is_inexact = row->total->flags || series_detail(row->total)->unreadable;
	attr_t style = board->intervals && board_is_idle(board, row) ? STYLE_FAINT : STYLE_PLAIN;

	pen_print(&pen, row->rate != 0 ? STYLE_STRONG : STYLE_FAINT, "%*s", NUMBER_COLUMNS,
		  !board->intervals ? ""
		  : row->rate != 0  ? words_amount(row, row->rate).text
				    : "0");
	if (layout.total)
		pen_print(&pen, style, "%*s", layout.total,
			  words_total(row, (size_t)layout.total - 1).text);
	if (layout.percentile)
		pen_print(&pen, style, "%*s%*s", layout.percentile,
			  is_histogram ? words_percentile(row->map, row->recent, 50).text : "",
			  layout.percentile,
			  is_histogram ? words_percentile(row->map, row->recent, 99).text : "");
	pen_text(&pen, STYLE_WARNING, is_inexact ? "!" : " ");
	if (layout.history)
		draw_sparkline(&pen, board, row, (size_t)layout.history);
	draw_name(&pen, board, row, layout.map, style);
}

static void scroll_to_cursor(struct view *view, size_t lines)
{
	view->page_rows = lines;
	if (view->first + lines > view->shown.count)
		view->first = view->shown.count > lines ? view->shown.count - lines : 0;
	if (view->cursor < view->first)
		view->first = view->cursor;
	else if (lines && view->cursor >= view->first + lines)
		view->first = view->cursor + 1 - lines;
}

static void draw_rows(struct view *view, const struct board *board, int lines)
{
	struct layout layout = lay_out(board);
	int detail = view->has_detail && view->shown.count && lines > DETAIL_LEAST_LINES
			     ? at_most(lines - 1, lines * 2 / 5 + DETAIL_LEAST_LINES)
			     : 0;

	draw_head(view, board, layout);
	scroll_to_cursor(view, lines > 0 ? (size_t)(lines - detail) : 0);
	for (size_t i = 0; i < view->page_rows && view->first + i < view->shown.count; i++) {
		bool is_chosen = view->first + i == view->cursor && (view->chosen || detail);

		draw_row(pen_on(HEAD_LINES + (int)i, is_chosen ? A_REVERSE | STYLE_NAME : 0), board,
			 view->shown.items[view->first + i].row, layout);
	}
	if (detail)
		detail_draw(view, board, HEAD_LINES + lines - detail, detail);
	if (!view->shown.count)
		pen_print(&(struct pen){ .line = HEAD_LINES + 1 }, STYLE_FAINT, "  %s",
			  !board->rows.count ? view->absence
			  : *view->filter    ? "Nothing matches the filter; Esc clears it."
					     : "Everything is idle; i shows it.");
}

static void draw_keys(void)
{
	static const char *const keys[][2] = {
		{ "Up Down j k", "choose a row; also PgUp, PgDn, End and G" },
		{ "Home g", "go back to the top, and stay there" },
		{ "Enter", "show the row's chart, or its histogram" },
		{ "t", "show a histogram's totals, or the last interval" },
		{ "s", "sort by rate, total, p99 or name" },
		{ "r", "reverse the order" },
		{ "/", "keep the rows that have some words or globs" },
		{ "Esc", "clear the filter and the choice" },
		{ "i", "hide or show idle rows" },
		{ "Space", "pause; counting goes on" },
		{ "+ -", "lengthen or shorten the interval" },
		{ "w", "list what was skipped, dropped or unobserved" },
		{ "q", "quit" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(keys); i++) {
		struct pen pen = { .line = HEAD_LINES + (int)i };

		pen_print(&pen, STYLE_STRONG, "%13s  ", keys[i][0]);
		pen_text(&pen, STYLE_PLAIN, keys[i][1]);
	}
}

static void draw_remarks(int *line, const char *kind, const struct snapshot_remarks *remarks)
{
	for (size_t i = 0; i < remarks->list.count && *line < LINES; i++) {
		const struct snapshot_remark *remark = &remarks->list.items[i];
		struct pen pen = { *line, .wraps = true };

		pen_print(&pen, STYLE_WARNING, " %s ", kind);
		pen_print(&pen, STYLE_NAME, "%s%s", remark->subject, *remark->subject ? ": " : "");
		pen_text(&pen, STYLE_PLAIN, remark->text);
		*line = pen.line + 1;
	}
}

static void draw_warnings(const struct snapshot *snapshot)
{
	int line = HEAD_LINES;

	vector_each(map, &snapshot->maps)
		if ((*map)->dropped)
			pen_print(&(struct pen){ .line = line++ }, STYLE_WARNING,
				  " %s had no room for %s", (*map)->name,
				  words_count((*map)->dropped).text);
	draw_remarks(&line, "unobserved", &snapshot->unobserved);
	draw_remarks(&line, "skipped", &snapshot->skipped);
	draw_remarks(&line, "note", &snapshot->notes);
	if (line == HEAD_LINES)
		pen_text(&(struct pen){ .line = line }, STYLE_FAINT,
			 " There is nothing to warn of.");
}

static void draw_loss(struct pen *pen, uint64_t count, const char *what)
{
	if (count)
		pen_print(pen, STYLE_WARNING, " %s %s ", words_count(count).text, what);
}

/* Gives whether there was anything to say. */
static bool draw_losses(const struct snapshot *snapshot, int line)
{
	struct pen pen = { .line = line };
	uint64_t dropped = 0;

	vector_each(map, &snapshot->maps)
		dropped += (*map)->dropped;
	draw_loss(&pen, dropped, "dropped");
	draw_loss(&pen, snapshot->skipped.list.count, "skipped");
	draw_loss(&pen, snapshot->unobserved.list.count, "unobserved");
	if (pen.column)
		pen_text(&pen, STYLE_FAINT, "(w lists them) ");
	vector_each(note, &snapshot->notes.list)
		if (!*note->subject)
			pen_print(&pen, STYLE_WARNING, " %s ", note->text);
	return pen.column;
}

static void draw_hint(struct pen *pen, const char *key, const char *action)
{
	if (pen->column + width_of(key) + width_of(action) + 3 > COLS)
		return;
	pen_print(pen, STYLE_STRONG, " %s", key);
	pen_print(pen, STYLE_FAINT, " %s ", action);
}

static void draw_hints(const struct view *view)
{
	struct pen pen = pen_on(LINES - 1, 0);

	if (view->page != PAGE_ROWS) {
		draw_hint(&pen, "Any key", "goes back");
		return;
	}
	if (view->is_typing || *view->filter) {
		pen_print(&pen, STYLE_WARNING, " /%s", view->filter);
		pen_text(&pen, view->is_typing ? A_REVERSE : STYLE_PLAIN, " ");
		draw_hint(&pen, "Esc", "clear");
	}
	if (view->is_typing) {
		draw_hint(&pen, "Enter", "keep");
		return;
	}
	draw_hint(&pen, "q", "quit");
	draw_hint(&pen, "?", "help");
	draw_hint(&pen, "Enter", "detail");
	draw_hint(&pen, "s", "sort");
	draw_hint(&pen, "/", "filter");
	draw_hint(&pen, "i", view->hides_idle ? "show idle" : "hide idle");
	draw_hint(&pen, "Space", view->is_paused ? "go on" : "pause");
	draw_hint(&pen, "+ -", "interval");
}

void screen_draw(struct view *view, const struct board *board)
{
	erase();
	draw_title(view, board);
	if (view->page == PAGE_KEYS)
		draw_keys();
	else if (view->page == PAGE_WARNINGS)
		draw_warnings(board->snapshot);
	else
		draw_rows(view, board,
			  LINES - HEAD_LINES - 1 - draw_losses(board->snapshot, LINES - 2));
	draw_hints(view);
	refresh();
}
