/* What the user has chosen to see of the board, and the keys that change it. */
#pragma once

#include <wchar.h>

#include "cli/top/board.h"

enum view_order {
	ORDER_RATE,
	ORDER_TOTAL,
	ORDER_P99,
	ORDER_NAME,
};

enum view_page {
	PAGE_ROWS,
	PAGE_KEYS,
	PAGE_WARNINGS,
};

struct ranked_row {
	double rank, second_rank;
	const struct row *row;
};

struct view {
	const char *title;
	const char *absence; /* what to say when there is no row */
	uint64_t interval_ns;
	enum view_page page;
	enum view_order order;
	bool is_reversed, hides_idle, is_paused, must_quit;
	bool has_detail, details_total;
	char filter[256];
	bool is_typing;

	VECTOR(struct ranked_row) shown;
	size_t cursor;
	const struct row *chosen; /* which the cursor follows, once the user has moved it */
	size_t first, page_rows;  /* on the screen, as last drawn */
};

/* After the board has changed. */
void view_arrange(struct view *view, const struct board *board);

/* These take a key of curses, such as KEY_UP, or a character. Arrange the view if they say so. */
bool view_take_key(struct view *view, const struct board *board, int key);
bool view_take_character(struct view *view, const struct board *board, wchar_t character);
