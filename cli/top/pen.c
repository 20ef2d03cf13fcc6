#include "cli/top/pen.h"

#include <langinfo.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <wchar.h>

#include "util/alloc.h"
#include "util/text.h"

#define WRAP_INDENT 3

static bool is_utf8;

void pen_init(void)
{
	const char *no_colour = getenv("NO_COLOR");

	is_utf8 = strcmp(nl_langinfo(CODESET), "UTF-8") == 0;
	if ((no_colour && *no_colour) || start_color() != OK || use_default_colors() != OK)
		return;
	init_pair(PAIR_NUMBER(STYLE_GRAPH), COLOR_GREEN, -1);
	init_pair(PAIR_NUMBER(STYLE_NAME), COLOR_CYAN, -1);
	init_pair(PAIR_NUMBER(STYLE_WARNING), COLOR_YELLOW, -1);
}

const char *pen_either(const char *fancy, const char *plain)
{
	return is_utf8 ? fancy : plain;
}

struct pen pen_on(int line, attr_t ground)
{
	attrset(STYLE_PLAIN);
	mvhline(line, 0, ' ' | ground, COLS);
	return (struct pen){ line, .ground = ground };
}

static void put(struct pen *pen, wchar_t character)
{
	int width = wcwidth(character);

	if (pen->wraps && pen->column + width > COLS) {
		pen->line++;
		pen->column = WRAP_INDENT;
	}
	if (pen->column + width <= COLS)
		mvaddnwstr(pen->line, pen->column, &character, 1);
	else if (pen->column <= COLS)
		mvaddwstr(pen->line, COLS - 1, is_utf8 ? L"…" : L">");
	pen->column += width;
}

static void put_escaped(struct pen *pen, uint32_t character)
{
	char text[sizeof("\\U0010ffff")];

	snprintf(text, sizeof(text), character > UINT16_MAX ? "\\U%08x" : "\\u%04x",
		 character & 0x1fffff);
	for (const char *at = text; *at; at++)
		put(pen, (wchar_t)*at);
}

void pen_text(struct pen *pen, attr_t style, const char *text)
{
	char *safe = text_escape(text);
	const char *end = safe + strlen(safe);

	attrset((int)(pen->ground ? pen->ground | (style & STYLE_STRONG) : style));
	for (const char *at = safe; at < end && pen->column <= COLS;) {
		uint32_t character;

		at += text_decode(at, (size_t)(end - at), &character);
		if (character < 0x80 || (is_utf8 && wcwidth((wchar_t)character) >= 0))
			put(pen, (wchar_t)character);
		else
			put_escaped(pen, character);
	}
	free(safe);
}

void pen_print(struct pen *pen, attr_t style, const char *format, ...)
{
	va_list arguments;
	char *text;

	va_start(arguments, format);
	text = xvasprintf(format, arguments);
	va_end(arguments);
	pen_text(pen, style, text);
	free(text);
}

int pen_eighths(double value, double peak, int cells)
{
	int eighths = value > 0 ? (int)(value / peak * cells * EIGHTHS + 0.5) : 0;

	return value > 0 && !eighths ? 1 : eighths;
}

void pen_level(struct pen *pen, int eighths)
{
	static const char *const blocks[] = { " ", "▁", "▂", "▃", "▄", "▅", "▆", "▇", "█" };
	static const char *const plain[] = { " ", "_", ".", "-", ":", "=", "+", "*", "#" };

	eighths = eighths < 0 ? 0 : eighths > EIGHTHS ? EIGHTHS : eighths;
	pen_text(pen, STYLE_GRAPH, pen_either(blocks[eighths], plain[eighths]));
}

void pen_bar(struct pen *pen, int eighths)
{
	static const char *const blocks[] = { "▏", "▎", "▍", "▌", "▋", "▊", "▉", "█" };

	for (; eighths > 0; eighths -= EIGHTHS)
		pen_text(pen, STYLE_GRAPH,
			 pen_either(blocks[(eighths < EIGHTHS ? eighths : EIGHTHS) - 1], "#"));
}
