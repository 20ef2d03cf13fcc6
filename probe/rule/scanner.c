#include "probe/rule/scanner.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "util/alloc.h"
#include "util/text.h"

/* How much of a long rule is shown before and after the start of a mistake, in bytes. */
#define CONTEXT 70U

static bool continues_character(char c)
{
	return (c & 0xc0) == 0x80;
}

/* Moves a position back to the start of its UTF-8 character. */
static size_t character_start(const char *text, size_t at)
{
	for (int steps = 0; steps < 3 && at && continues_character(text[at]); steps++)
		at--;
	return at;
}

/* Appends text[start, end) to `line`, escaped, and gives the columns that it takes. */
static int append_escaped(char *line, const char *text, size_t start, size_t end)
{
	char *from = line + strlen(line);
	char *to = text_escape_into(from, text + start, end - start, TEXT_ESCAPE_CONTROLS);

	*to = '\0';
	return (int)text_width(from, (size_t)(to - from));
}

int span_error(struct error *error, const char *text, struct span span, const char *format, ...)
{
	size_t length = strnlen(text, span.start + CONTEXT + 1);
	size_t first = span.start > CONTEXT ? character_start(text, span.start - CONTEXT) : 0;
	size_t last = length > span.start + CONTEXT ? character_start(text, length - 1) : length;
	size_t end = span.end < last ? span.end : last;
	char line[(2 * CONTEXT + 8) * TEXT_ESCAPE_GROWTH] = "", message[1024];
	char tildes[CONTEXT * TEXT_ESCAPE_GROWTH];
	int indent = append_escaped(line, "...", 0, first ? 3 : 0);
	va_list arguments;

	indent += append_escaped(line, text, first, span.start);

	int width = append_escaped(line, text, span.start, end);

	append_escaped(line, text, end, last);
	memset(tildes, '~', sizeof(tildes));
	va_start(arguments, format);
	vsnprintf(message, sizeof(message), format, arguments);
	va_end(arguments);
	return error_set(error, -EINVAL, "%s\n    %s%s\n    %*s^%.*s", message, line,
			 text[last] ? "..." : "", indent, "", width ? width - 1 : 0, tildes);
}

bool is_blank(char c)
{
	return c == ' ' || (c >= '\t' && c <= '\r');
}

bool is_identifier_char(char c)
{
	return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') ||
	       c == '_';
}

uint32_t scanner_skip_blanks(struct scanner *scanner)
{
	while (is_blank(*scanner_rest(scanner)))
		scanner->at++;
	return scanner->at;
}

bool scanner_take(struct scanner *scanner, const char *text)
{
	size_t length = strlen(text);

	if (strncmp(scanner_rest(scanner), text, length) != 0)
		return false;
	scanner->at += (uint32_t)length;
	return true;
}

struct span scanner_peek(struct scanner *scanner)
{
	uint32_t start = scanner_skip_blanks(scanner), end = start;

	while (is_identifier_char(scanner->text[end]))
		end++;
	if (end == start && scanner->text[end])
		for (end++; continues_character(scanner->text[end]);)
			end++;
	return (struct span){ start, end };
}

bool scanner_take_word(struct scanner *scanner, const char *word)
{
	return scanner_span_is(scanner, scanner_peek(scanner), word) && scanner_take(scanner, word);
}

struct span scanner_take_identifier(struct scanner *scanner)
{
	struct span next = scanner_peek(scanner);
	char first = *scanner_rest(scanner);

	if (is_identifier_char(first) && (first < '0' || first > '9'))
		scanner->at = next.end;
	return scanner_since(scanner, next.start);
}

struct span scanner_take_scoped_name(struct scanner *scanner)
{
	struct span name = scanner_take_identifier(scanner);

	while (name.end > name.start && scanner_take(scanner, "::")) {
		struct span part = scanner_take_identifier(scanner);

		if (part.start != name.end + 2 || part.end == part.start)
			break;
		name.end = part.end;
	}
	scanner->at = name.end;
	return name;
}

bool scanner_at_keyword(struct scanner *scanner)
{
	static const char *const keywords[] = {
		"except", "if", "key", "by", "sum", "hist", "time"
	};
	struct span next = scanner_peek(scanner);

	for (size_t i = 0; i < ARRAY_SIZE(keywords); i++)
		if (scanner_span_is(scanner, next, keywords[i]))
			return true;
	return false;
}

bool scanner_span_is(const struct scanner *scanner, struct span span, const char *text)
{
	return strlen(text) == span.end - span.start &&
	       memcmp(scanner->text + span.start, text, span.end - span.start) == 0;
}

char *scanner_copy(const struct scanner *scanner, struct span span)
{
	return xstrndup(scanner->text + span.start, span.end - span.start);
}
