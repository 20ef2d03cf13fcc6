#include "timeline/svg.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "timeline/profile.h"
#include "util/file.h"
#include "util/text.h"

#define ROWS_MOST 400

/* In pixels. The origin is at time zero, below the axis. */
#define NAMES_WIDTH 280
#define VALUES_WIDTH 140
#define AXIS_HEIGHT 28
#define FOOT_HEIGHT 28
#define LINE_HEIGHT 18
#define PLOT_HEIGHT 36
#define BASELINE 13
#define MARGIN 8
#define CHARACTER_WIDTH 7

static const char style[] =
	"text{font:11.5px 'DejaVu Sans Mono',Menlo,Consolas,monospace;fill:#1f2328;"
	"white-space:pre}.faint{fill:#6e7781}.scope{font-weight:bold}.band{fill:#e8ecf1}"
	".grid{stroke:#e1e4e8}.box{stroke:#f1ecfb}.edge{stroke:#8250df}.box,.edge{stroke-width:14}"
	".analog{fill:#0969da;stroke:#0969da}.integer{fill:#1a7f37;stroke:#1a7f37}"
	".area{stroke:none;opacity:.14}.line{stroke-width:1}";

static const struct look {
	char state;
	int thickness;
	const char *meaning, *colour;
} looks[] = {
	{ WAVEFORM_IDLE, 1, "idle", "#afb8c1" },
	{ WAVEFORM_RUNNING, 12, "running", "#e5484d" },
	{ WAVEFORM_USER, 12, "in user space", "#2f6fdd" },
	{ WAVEFORM_WAITING, 6, "waiting", "#12a594" },
	{ WAVEFORM_INTERRUPTED, 12, "interrupted", "#f0b400" },
	{ WAVEFORM_PREEMPTED, 6, "preempted", "#a06cd5" },
	{ WAVEFORM_DEAD, 1, "dead", "#eaeef2" },
};

static const struct look idling = { WAVEFORM_RUNNING, 6, "CPU idle", "#c9d6e8" };

struct picture {
	FILE *file;
	struct profile **profiles;	 /* by signal; NULL for one that is left out */
	const struct row_scope *heading; /* the last that was drawn */
	int y;
	bool has_states, has_idling;
};

static void print_fitted(FILE *file, const char *raw, int pixels)
{
	char *text = rows_fit_text(raw, (size_t)(pixels / CHARACTER_WIDTH));
	size_t length = strlen(text);

	for (size_t at = 0, size; at < length; at += size) {
		uint32_t character;

		size = text_decode(text + at, length - at, &character);
		if (character == '<' || character == '>' || character == '&')
			fprintf(file, "&#%" PRIu32 ";", character);
		else if (character == 0xfffe || character == 0xffff) /* XML cannot say these */
			fputs("&#xfffd;", file);
		else
			fwrite(text + at, 1, size, file);
	}
	free(text);
}

static void draw_text(const struct picture *picture, const char *class, int x, int pixels,
		      const char *text)
{
	fprintf(picture->file, "<text class='%s' x='%d' y='%d'>", class, x, picture->y + BASELINE);
	print_fitted(picture->file, text, pixels);
	fputs("</text>\n", picture->file);
}

static void begin_stroke(const struct picture *picture, const struct look *look)
{
	fprintf(picture->file, "<path stroke='%s' stroke-width='%d' d='", look->colour,
		look->thickness);
}

static void draw_state(const struct picture *picture, const union profile_column *columns,
		       const struct look *look)
{
	bool has_begun = false;

	for (int x = 0, start = 0; x < PROFILE_COLUMNS; start = ++x) {
		while (x < PROFILE_COLUMNS && columns[x].state == look->state)
			x++;
		if (x == start)
			continue;
		if (!has_begun)
			begin_stroke(picture, look);
		has_begun = true;
		fprintf(picture->file, "M%d %dh%d", start, picture->y + LINE_HEIGHT / 2, x - start);
	}
	if (has_begun)
		fputs("'/>\n", picture->file);
}

static void draw_states(struct picture *picture, const struct profile *profile)
{
	picture->has_states = true;
	picture->has_idling |= profile->shows_idling;
	for (const struct look *look = looks; look < looks + ARRAY_SIZE(looks); look++)
		draw_state(picture, profile->columns,
			   profile->shows_idling && look->state == idling.state ? &idling : look);
	picture->y += LINE_HEIGHT;
}

static void draw_box(const struct picture *picture, int x, int width, const char *text)
{
	fprintf(picture->file, "<path class='box' d='M%d %dh%d'/>", x, picture->y + LINE_HEIGHT / 2,
		width);
	if (width > 4 * CHARACTER_WIDTH)
		draw_text(picture, "", x + 3, width - 4, text);
}

static void draw_texts(struct picture *picture, const union profile_column *columns)
{
	for (int x = 0, end = 1; x < PROFILE_COLUMNS; x = end++) {
		const char *text = columns[x].text;
		bool is_crowded = text && end < PROFILE_COLUMNS && columns[end].text;

		while (end < PROFILE_COLUMNS && !!columns[end].text == is_crowded)
			end++;
		if (is_crowded)
			end--; /* the last of them may have room */
		else if (text && *text)
			draw_box(picture, x, end - x, text);
		/* A text that was emptied within its column still leaves a mark. */
		if (text && (x || *text || is_crowded))
			fprintf(picture->file, "<path class='edge' d='M%d %dh%d'/>", x,
				picture->y + LINE_HEIGHT / 2, is_crowded ? end - x : 1);
	}
	picture->y += LINE_HEIGHT;
}

struct plot {
	double low, high;
	int bottom;
};

static int plot_y(const struct plot *plot, double value)
{
	double share = plot->high > plot->low ? (value - plot->low) / (plot->high - plot->low) : 0;

	return plot->bottom - (int)lround(share * (PLOT_HEIGHT - 6));
}

/* Goes on with a path: to the right along the highs, or back along the lows. */
static void trace_edge(FILE *file, const struct plot *plot, const union profile_column *columns,
		       bool is_upper)
{
	int last = -1;

	for (int i = 0; i < PROFILE_COLUMNS; i++) {
		int x = is_upper ? i : PROFILE_COLUMNS - i;
		int y = plot_y(plot, is_upper ? columns[x].high : columns[x - 1].low);

		if (y != last)
			fprintf(file, "H%dV%d", x, y);
		last = y;
	}
	fprintf(file, "H%d", is_upper ? PROFILE_COLUMNS : 0);
}

static void draw_figure(const struct picture *picture, const char *class, const char *what,
			double value)
{
	bool is_whole = fabs(value) < 1e12 && (value == floor(value) || fabs(value) >= 1000);
	char *text = xasprintf(is_whole ? "%s %.0f" : "%s %.4g", what, value);

	draw_text(picture, class, PROFILE_COLUMNS + MARGIN, VALUES_WIDTH - MARGIN, text);
	free(text);
}

static void draw_numbers(struct picture *picture, const struct profile *profile)
{
	const char *class = profile->kind == WAVEFORM_ANALOG ? "analog" : "integer";
	const union profile_column *columns = profile->columns;
	struct plot plot = { .bottom = picture->y + PLOT_HEIGHT - 3 };
	double most = columns[0].high;
	FILE *file = picture->file;

	for (size_t x = 0; x < PROFILE_COLUMNS; x++) {
		plot.low = fmin(plot.low, columns[x].low);
		most = fmax(most, columns[x].high);
	}
	plot.high = fmax(most, 0);
	fprintf(file, "<path class='%s area' d='M0 %d", class, plot_y(&plot, 0));
	trace_edge(file, &plot, columns, true);
	fprintf(file, "V%dz'/>\n<path class='%s line' d='M0 %d", plot_y(&plot, 0), class,
		plot_y(&plot, columns[0].high));
	trace_edge(file, &plot, columns, true);
	trace_edge(file, &plot, columns, false);
	fputs("z'/>\n", file);
	draw_figure(picture, "", "last", profile->number);
	picture->y += LINE_HEIGHT - 4;
	if (most > profile->number)
		draw_figure(picture, "faint", "max ", most);
	else if (plot.low < 0)
		draw_figure(picture, "faint", "min ", plot.low);
	picture->y += PLOT_HEIGHT - (LINE_HEIGHT - 4);
}

static char *scope_title(const struct row_scope *scope)
{
	char *above = scope->parent ? scope_title(scope->parent) : NULL;
	char *title = above ? xasprintf("%s / %s", above, scope->name) : xstrdup(scope->name);

	free(above);
	return title;
}

static void draw_heading(struct picture *picture, const struct row_scope *scope)
{
	const int width = NAMES_WIDTH + PROFILE_COLUMNS + VALUES_WIDTH;
	char *title = scope_title(scope);

	fprintf(picture->file, "<rect class='band' x='%d' y='%d' width='%d' height='%d'/>",
		-NAMES_WIDTH, picture->y, width, LINE_HEIGHT);
	draw_text(picture, "scope", MARGIN - NAMES_WIDTH, width - 2 * MARGIN, title);
	picture->y += LINE_HEIGHT;
	picture->heading = scope;
	free(title);
}

static void draw_row(const struct waveform_signal *signal, void *context)
{
	struct picture *picture = context;
	const struct profile *profile = picture->profiles[signal->index];

	if (!profile)
		return;
	if (picture->heading != signal->scope)
		draw_heading(picture, signal->scope);
	draw_text(picture, "", 2 * MARGIN - NAMES_WIDTH, NAMES_WIDTH - 3 * MARGIN, signal->name);
	if (signal->kind == WAVEFORM_STATES)
		draw_states(picture, profile);
	else if (signal->kind == WAVEFORM_TEXT)
		draw_texts(picture, profile->columns);
	else
		draw_numbers(picture, profile);
}

/* Gives where the next one goes. */
static int draw_legend(const struct picture *picture, const struct look *look, int x)
{
	begin_stroke(picture, look);
	fprintf(picture->file, "M%d %dh16'/>", x, picture->y + LINE_HEIGHT / 2);
	draw_text(picture, "faint", x + 22, PROFILE_COLUMNS, look->meaning);
	return x + 44 + CHARACTER_WIDTH * (int)strlen(look->meaning);
}

static void draw_foot(struct picture *picture, size_t row_count)
{
	int x = 0;

	picture->y += MARGIN;
	if (row_count > ROWS_MOST) {
		char *note = xasprintf("%zu quieter rows left out", row_count - ROWS_MOST);

		draw_text(picture, "scope", MARGIN - NAMES_WIDTH, NAMES_WIDTH - MARGIN, note);
		free(note);
	}
	for (size_t i = 0; picture->has_states && i < ARRAY_SIZE(looks); i++)
		x = draw_legend(picture, &looks[i], x);
	if (picture->has_idling)
		draw_legend(picture, &idling, x);
	picture->y += FOOT_HEIGHT - MARGIN;
}

/* At most ten steps, of 1, 2 or 5 times a power of ten. */
static void draw_axis(FILE *file, uint64_t end_ns, int height)
{
	static const char *const units[] = { "ns", "us", "ms", "s" };
	uint64_t step = 1, unit_ns = 1;
	size_t unit = 0;

	for (int i = 0; end_ns / step > 10; i++)
		step = i % 3 == 1 ? step / 2 * 5 : step * 2;
	for (; unit + 1 < ARRAY_SIZE(units) && step >= 1000 * unit_ns; unit++)
		unit_ns *= 1000;
	for (uint64_t i = 0; end_ns && i <= end_ns / step; i++) {
		int x = (int)((double)(i * step) / (double)end_ns * PROFILE_COLUMNS);

		fprintf(file,
			"<path class='grid' d='M%d.5 -6V%d'/>"
			"<text class='faint' x='%d' y='-10' text-anchor='middle'>%" PRIu64
			" %s</text>\n",
			x, height, x, i * step / unit_ns, units[unit]);
	}
}

/* The head needs the height, so the rows are drawn first. */
static void draw(FILE *file, const struct rows *rows, struct profile **profiles, uint64_t end_ns)
{
	const int width = NAMES_WIDTH + PROFILE_COLUMNS + VALUES_WIDTH;
	struct picture picture = { .profiles = profiles };
	struct text_stream body;
	int height;

	text_stream_open(&body);
	picture.file = body.file;
	rows_visit(rows, &(struct rows_visitor){ .signal = draw_row }, &picture);
	draw_foot(&picture, rows->signals.count);
	height = AXIS_HEIGHT + picture.y;
	fprintf(file,
		"<svg xmlns='http://www.w3.org/2000/svg' width='%d' height='%d' viewBox='0 0 %d %d'>\n"
		"<style>%s</style>\n<rect width='100%%' height='100%%' fill='#fff'/>\n"
		"<g transform='translate(%d %d)'>\n",
		width, height, width, height, style, NAMES_WIDTH, AXIS_HEIGHT);
	draw_axis(file, end_ns, picture.y - FOOT_HEIGHT);
	fprintf(file, "%s</g>\n</svg>\n", text_stream_close(&body));
	free(body.text);
}

static int busiest_first(const void *left, const void *right)
{
	const struct waveform_signal *a = *(struct waveform_signal *const *)left;
	const struct waveform_signal *b = *(struct waveform_signal *const *)right;

	return COMPARE(b->changes, a->changes) ?: COMPARE(a->index, b->index);
}

static struct profile **choose_rows(const struct rows *rows)
{
	struct profile **profiles = xcalloc(rows->signals.count, sizeof(struct profile *));
	VECTOR(struct waveform_signal *) sorted = { 0 };

	vector_each(signal, &rows->signals)
		vector_push(&sorted, *signal);
	vector_sort(&sorted, busiest_first);
	for (size_t i = 0; i < sorted.count && i < ROWS_MOST; i++) {
		struct profile *profile = xcalloc(1, sizeof(*profile));

		profile->kind = sorted.items[i]->kind;
		profile->shows_idling = sorted.items[i]->shows_idling;
		profiles[sorted.items[i]->index] = profile;
	}
	vector_free(&sorted);
	return profiles;
}

int svg_write(const char *path, const char *vcd_path, const struct rows *rows, uint64_t end_ns,
	      struct error *error)
{
	struct profile **profiles = choose_rows(rows);
	int err = profiles_read(profiles, rows->signals.count, vcd_path, end_ns, error);
	struct text_stream stream;

	if (!err) {
		text_stream_open(&stream);
		draw(stream.file, rows, profiles, end_ns);
		text_stream_close(&stream);
		err = file_replace(path, stream.text, stream.size, 0, error);
		free(stream.text);
	}
	for (size_t i = 0; i < rows->signals.count; i++)
		profile_free(profiles[i]);
	free(profiles);
	return err;
}
