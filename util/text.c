#include "util/text.h"

#include <ctype.h>
#include <locale.h>
#include <stdio.h>
#include <string.h>
#include <wchar.h>

#include "util/alloc.h"

size_t text_decode(const char *text, size_t length, uint32_t *character)
{
	static const uint32_t smallest[] = { [2] = 0x80, [3] = 0x800, [4] = 0x10000 };
	const unsigned char *bytes = (const unsigned char *)text;
	uint32_t code = bytes[0];
	size_t size = code >= 0xf0 ? 4 : code >= 0xe0 ? 3 : 2;

	*character = code;
	if (code < 0x80)
		return 1;
	if (code < 0xc0 || code >= 0xf8 || size > length)
		return 0;
	code &= 0x7fU >> size;
	for (size_t i = 1; i < size; i++) {
		if ((bytes[i] & 0xc0) != 0x80)
			return 0;
		code = code << 6 | (bytes[i] & 0x3f);
	}
	if (code < smallest[size] || code > 0x10ffff || (code >= 0xd800 && code <= 0xdfff))
		return 0;
	*character = code;
	return size;
}

static bool is_ascii(const char *text, size_t length)
{
	uint64_t seen = 0, word;
	size_t at = 0;

	for (; at + sizeof(word) <= length; at += sizeof(word)) {
		memcpy(&word, text + at, sizeof(word));
		seen |= word;
	}
	for (; at < length; at++)
		seen |= (unsigned char)text[at];
	return !(seen & 0x8080808080808080);
}

bool text_is_utf8(const char *text, size_t length)
{
	uint32_t character;

	if (is_ascii(text, length))
		return true;
	for (size_t at = 0, size; at < length; at += size) {
		size = text_decode(text + at, length - at, &character);
		if (!size)
			return false;
	}
	return true;
}

bool text_is_control(uint32_t character)
{
	if (character < 0xa0)
		return character < ' ' || character >= 0x7f;
	/* Unicode's Bidi_Control, and the line and paragraph separators. */
	return character == 0x061c || character == 0x200e || character == 0x200f ||
	       (character >= 0x2028 && character <= 0x202e) ||
	       (character >= 0x2066 && character <= 0x2069);
}

static char *put_hex_escape(char *to, char letter, uint32_t code, int digits)
{
	*to++ = '\\';
	*to++ = letter;
	while (digits--)
		*to++ = "0123456789abcdef"[code >> 4 * digits & 0xf];
	return to;
}

static char *put_control(char *to, uint32_t character)
{
	switch (character) {
	case '\n':
		return mempcpy(to, "\\n", 2);
	case '\r':
		return mempcpy(to, "\\r", 2);
	case '\t':
		return mempcpy(to, "\\t", 2);
	default:
		return character < 0x80 ? put_hex_escape(to, 'x', character, 2)
					: put_hex_escape(to, 'u', character, 4);
	}
}

static bool needs_escape(uint32_t character, enum text_escapes escapes)
{
	if (escapes == TEXT_ESCAPE_LINES && (character == '\n' || character == '\t'))
		return false;
	return escapes != TEXT_ESCAPE_INVALID && text_is_control(character);
}

char *text_escape_into(char *to, const char *text, size_t length, enum text_escapes escapes)
{
	for (const char *end = text + length; text < end;) {
		uint32_t character;
		size_t size;

		if (*text >= ' ' && *text <= '~') {
			*to++ = *text++;
			continue;
		}
		size = text_decode(text, (size_t)(end - text), &character);
		if (!size)
			to = put_hex_escape(to, 'x', character, 2);
		else if (needs_escape(character, escapes))
			to = put_control(to, character);
		else
			to = mempcpy(to, text, size);
		text += size ? size : 1;
	}
	return to;
}

char *text_escape(const char *text)
{
	size_t length = strlen(text);
	char *copy = xcalloc(length + 1, TEXT_ESCAPE_GROWTH);

	text_escape_into(copy, text, length, TEXT_ESCAPE_CONTROLS);
	return copy;
}

size_t text_width(const char *text, size_t length)
{
	static locale_t utf8;
	locale_t previous;
	size_t width = 0;

	if (is_ascii(text, length))
		return length;
	if (!utf8)
		utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", NULL);
	previous = uselocale(utf8);
	for (size_t at = 0; at < length;) {
		uint32_t character;
		size_t size = text_decode(text + at, length - at, &character);
		int columns = wcwidth((wchar_t)character);

		width += columns < 0 ? 1 : (size_t)columns;
		at += size ? size : 1;
	}
	uselocale(previous);
	return width;
}

static bool same_letter(char a, char b)
{
	return tolower((unsigned char)a) == tolower((unsigned char)b);
}

static size_t smaller(size_t a, size_t b)
{
	return a < b ? a : b;
}

/* Branches only at a mismatch and at most `limit` deep, so it is linear for a small limit. */
size_t text_distance(const char *a, const char *b, size_t limit)
{
	size_t rest;

	while (*a && same_letter(*a, *b))
		a++, b++;
	if (!*a || !*b)
		return strnlen(*a ? a : b, limit + 1);
	if (!limit)
		return 1;
	rest = text_distance(a + 1, b + 1, limit - 1);
	rest = smaller(rest, text_distance(a + 1, b, limit - 1));
	rest = smaller(rest, text_distance(a, b + 1, limit - 1));
	if (same_letter(a[0], b[1]) && same_letter(a[1], b[0]))
		rest = smaller(rest, text_distance(a + 2, b + 2, limit - 1));
	return rest + 1;
}

#define LONGEST_SLIP 3

/* A slip of the fingers is nearest; then comes a name that merely contains the wanted one. */
static size_t nearness(const char *wanted, const char *name)
{
	size_t length = strlen(wanted);
	size_t limit = length < 6 ? 1 : length < 12 ? 2 : LONGEST_SLIP;
	size_t distance = text_distance(wanted, name, limit);

	if (distance <= limit)
		return distance;
	return length >= 3 && strcasestr(name, wanted) ? limit + strlen(name) : SIZE_MAX;
}

void near_names_offer(struct near_names *near, const char *name)
{
	size_t distance = nearness(near->wanted, name), at = 0;

	if (distance == SIZE_MAX)
		return;
	for (; at < near->count && near->best[at].distance <= distance; at++)
		if (strcmp(near->best[at].name, name) == 0)
			return;
	if (at == ARRAY_SIZE(near->best))
		return;
	if (near->count == ARRAY_SIZE(near->best))
		free(near->best[--near->count].name);
	memmove(&near->best[at + 1], &near->best[at], (near->count++ - at) * sizeof(*near->best));
	near->best[at] = (struct near_name){ xstrdup(name), distance };
}

bool near_names_has_slip(const struct near_names *near)
{
	return near->count && near->best[0].distance <= LONGEST_SLIP;
}

char *near_names_hint(struct near_names *near)
{
	char *hint = xstrdup("");

	for (size_t i = 0; i < near->count; i++) {
		bool last = i + 1 == near->count;
		const char *joint = last ? " or" : ",";

		xappend(&hint, "%s '%s'%s", i ? joint : "; did you mean", near->best[i].name,
			last ? "?" : "");
		free(near->best[i].name);
	}
	near->count = 0;
	return hint;
}

void text_print_message(const char *format, va_list arguments)
{
	char *text = xvasprintf(format, arguments);
	size_t length = strlen(text);
	char *safe = xcalloc(length + 1, TEXT_ESCAPE_GROWTH);

	text_escape_into(safe, text, length, TEXT_ESCAPE_LINES);
	fprintf(stderr, "tally: %s\n", safe);
	free(safe);
	free(text);
}
