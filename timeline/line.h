/* A short text, put together faster than printf() could. What does not fit is cut off. */
#pragma once

#include <stdint.h>
#include <string.h>

#include "libcounter/guest.h"

#define LINE_ROOM 200

/* Set the length to zero to begin. */
struct line {
	size_t length;
	char text[LINE_ROOM + 1];
};

static inline void line_add_bytes(struct line *line, const char *bytes, size_t length)
{
	if (length <= LINE_ROOM - line->length) {
		memcpy(line->text + line->length, bytes, length);
		line->length += length;
	} else {
		memcpy(line->text + line->length, bytes, LINE_ROOM - line->length);
		memcpy(line->text + LINE_ROOM - 3, "...", 3);
		line->length = LINE_ROOM;
	}
}

static inline void line_add(struct line *line, const char *text)
{
	line_add_bytes(line, text, strlen(text));
}

static inline void line_add_decimal(struct line *line, int64_t value)
{
	char buffer[TALLY_DECIMAL_SIZE];
	struct tally_part digits = tally_decimal(value, buffer);

	line_add_bytes(line, digits.text, digits.length);
}

static inline void line_add_hex(struct line *line, uint64_t value)
{
	char buffer[16], *end = buffer + sizeof(buffer), *start = end;

	do
		*--start = "0123456789abcdef"[value % 16];
	while (value /= 16);
	line_add(line, "0x");
	line_add_bytes(line, start, (size_t)(end - start));
}

/* A value of unknown meaning: large ones tend to be addresses or flags. */
static inline void line_add_value(struct line *line, int64_t value)
{
	if (value > -1000000 && value < 1000000)
		line_add_decimal(line, value);
	else
		line_add_hex(line, (uint64_t)value);
}

static inline const char *line_text(struct line *line)
{
	line->text[line->length] = '\0';
	return line->text;
}
