#include "cli/top/view.h"

#include <curses.h>
#include <fnmatch.h>
#include <limits.h>
#include <math.h>
#include <wctype.h>

#include "cli/top/words.h"
#include "report/histogram.h"
#include "util/clock.h"

#define ESCAPE 0x1b
#define DELETE 0x7f
#define CONTROL(letter) ((letter)&0x1f)

/* Each word of the filter must be found, in any case: as a glob if it looks like one. */
static bool matches(const char *filter, const char *name)
{
	char pattern[sizeof(((struct view *)NULL)->filter) + 2];

	for (size_t length; *filter; filter += length + (filter[length] != '\0')) {
		bool is_glob;

		length = strcspn(filter, " ");
		is_glob = strcspn(filter, "*?") < length;
		*pattern = '*';
		memcpy(mempcpy(pattern + 1, filter, length), is_glob ? "*" : "\0", 2);
		if (is_glob ? fnmatch(pattern, name, FNM_CASEFOLD) != 0
			    : !strcasestr(name, pattern + 1))
			return false;
	}
	return true;
}

static bool is_wanted(const struct view *view, const struct board *board, const struct row *row,
		      struct buffer *name)
{
	if (view->hides_idle && board_is_idle(board, row))
		return false;
	if (!*view->filter)
		return true;
	name->size = 0;
	/* A lone map's name is not shown, and would match every row. */
	if (board->snapshot->maps.count > 1 || !row->map->label_count) {
		buffer_add_text(name, row->map->name);
		buffer_add_text(name, " ");
	}
	words_key(row, name);
	return matches(view->filter, name->bytes);
}

static struct ranked_row rank(const struct row *row, enum view_order order)
{
	double rate = fabs(row->rate), total = (double)row->total->value;

	if (order == ORDER_P99 && row->recent)
		return (struct ranked_row){ (double)histogram_percentile(row->recent, 99) *
						    scale_of_map(row->map).factor,
					    rate, row };
	if (order == ORDER_P99)
		return (struct ranked_row){ -1, rate, row };
	return order == ORDER_RATE ? (struct ranked_row){ rate, total, row }
				   : (struct ranked_row){ total, rate, row };
}

/* Equals stay in one order from reading to reading, so that the screen does not flicker. */
static int compare_ranks(const void *left, const void *right)
{
	const struct ranked_row *a = left, *b = right;

	return COMPARE(b->rank, a->rank) ?: COMPARE(b->second_rank, a->second_rank)
					    ?: COMPARE((uintptr_t)a->row, (uintptr_t)b->row);
}

static int compare_names(const void *left, const void *right)
{
	const struct row *a = ((const struct ranked_row *)left)->row;
	const struct row *b = ((const struct ranked_row *)right)->row;
	const char *one = a->total->key, *other = b->total->key;
	int order = 0;

	if (a->map != b->map)
		return strcmp(a->map->name, b->map->name);
	for (size_t i = 0; !order && i < a->map->label_count; i++) {
		order = strverscmp(one, other);
		one = series_next_part(one);
		other = series_next_part(other);
	}
	return order;
}

static void reverse(struct view *view)
{
	for (size_t i = 0; i < view->shown.count / 2; i++) {
		struct ranked_row *twin = &view->shown.items[view->shown.count - 1 - i],
				  kept = *twin;

		*twin = view->shown.items[i];
		view->shown.items[i] = kept;
	}
}

void view_arrange(struct view *view, const struct board *board)
{
	struct buffer name = { 0 };

	view->shown.count = 0;
	vector_each(row, &board->rows)
		if (is_wanted(view, board, *row, &name))
			vector_push(&view->shown, rank(*row, view->order));
	free(name.bytes);
	vector_sort(&view->shown, view->order == ORDER_NAME ? compare_names : compare_ranks);
	if (view->is_reversed)
		reverse(view);
	view->cursor = 0;
	for (size_t i = 0; view->chosen && i < view->shown.count; i++)
		if (view->shown.items[i].row == view->chosen)
			view->cursor = i;
}

static void move_cursor(struct view *view, long step)
{
	long last = (long)view->shown.count - 1, wanted = (long)view->cursor + step;

	if (last < 0)
		return;
	view->cursor = (size_t)(wanted < 0 ? 0 : wanted > last ? last : wanted);
	view->chosen = view->shown.items[view->cursor].row;
}

/* Back to the top of the list, whatever is there. */
static bool start_over(struct view *view)
{
	view->chosen = NULL;
	return true;
}

static void change_interval(struct view *view, bool is_longer)
{
	static const uint64_t steps_ms[] = { 100, 250, 500, 1000, 2000, 5000, 10000, 30000, 60000 };

	for (size_t i = 0; i < ARRAY_SIZE(steps_ms); i++) {
		uint64_t step = steps_ms[is_longer ? i : ARRAY_SIZE(steps_ms) - 1 - i] * NS_PER_MS;

		if (is_longer ? step > view->interval_ns : step < view->interval_ns) {
			view->interval_ns = step;
			return;
		}
	}
}

static bool edit_filter(struct view *view, wchar_t character)
{
	size_t length = strlen(view->filter);

	if (character == '\n' || character == ESCAPE)
		view->is_typing = false;
	if (character == ESCAPE || character == CONTROL('U')) {
		length = 0;
	} else if (character == DELETE || character == '\b') {
		/* With the bytes that continue a character of UTF-8. */
		while (length && (view->filter[--length] & 0xc0) == 0x80)
			continue;
	} else if (iswprint((wint_t)character) && length + MB_LEN_MAX < sizeof(view->filter)) {
		int size = wctomb(view->filter + length, character);

		length += size > 0 ? (size_t)size : 0;
	} else {
		return false;
	}
	view->filter[length] = '\0';
	return start_over(view);
}

static bool obey(struct view *view, const struct board *board, wchar_t character)
{
	switch (character) {
	case 's':
		view->order = view->order == ORDER_NAME ? ORDER_RATE : view->order + 1;
		view->order += view->order == ORDER_P99 && !board->has_histograms;
		return start_over(view);
	case 'r':
		view->is_reversed ^= true;
		return start_over(view);
	case 'i':
		view->hides_idle ^= true;
		return true;
	case ESCAPE:
		*view->filter = '\0';
		view->has_detail = false;
		return start_over(view);
	case 'g':
		return start_over(view);
	case 'G':
		move_cursor(view, (long)view->shown.count);
		break;
	case 'j':
	case 'k':
		move_cursor(view, character == 'j' ? 1 : -1);
		break;
	case '\n':
		view->has_detail ^= true;
		move_cursor(view, 0);
		break;
	case '+':
	case '-':
		change_interval(view, character == '+');
		break;
	default:
		view->details_total ^= character == 't';
		view->is_paused ^= character == ' ';
		view->is_typing = character == '/';
		view->must_quit = character == 'q';
		view->page = character == '?' || character == 'h' ? PAGE_KEYS
			     : character == 'w'			  ? PAGE_WARNINGS
								  : PAGE_ROWS;
	}
	return false;
}

bool view_take_character(struct view *view, const struct board *board, wchar_t character)
{
	if (view->page == PAGE_ROWS)
		return view->is_typing ? edit_filter(view, character)
				       : obey(view, board, character);
	view->page = PAGE_ROWS;
	return false;
}

bool view_take_key(struct view *view, const struct board *board, int key)
{
	switch (key) {
	case KEY_BACKSPACE:
		return view_take_character(view, board, DELETE);
	case KEY_ENTER:
		return view_take_character(view, board, '\n');
	case KEY_UP:
	case KEY_DOWN:
		move_cursor(view, key == KEY_UP ? -1 : 1);
		return false;
	case KEY_PPAGE:
	case KEY_NPAGE:
		move_cursor(view, (key == KEY_PPAGE ? -1 : 1) * (long)view->page_rows);
		return false;
	case KEY_HOME:
	case KEY_END:
		return obey(view, board, key == KEY_HOME ? 'g' : 'G');
	default:
		return false;
	}
}
