/* A position in a rule's text, the words that all its parsers share, and errors with a caret. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "util/error.h"

/* Some bytes of a rule's text. */
struct span {
	uint32_t start;
	uint32_t end;
};

struct scanner {
	const char *text;
	uint32_t at;
	struct error *error;
};

/* Sets `error` to three lines: the message, `text`, and a caret under `span`. Gives -EINVAL. */
int span_error(struct error *error, const char *text, struct span span, const char *format, ...)
	__attribute__((format(printf, 4, 5)));

#define scanner_fail(scanner, ...) span_error((scanner)->error, (scanner)->text, __VA_ARGS__)

static inline const char *scanner_rest(const struct scanner *scanner)
{
	return scanner->text + scanner->at;
}

/* From `start` to the position. */
static inline struct span scanner_since(const struct scanner *scanner, uint32_t start)
{
	return (struct span){ start, scanner->at };
}

bool is_blank(char c);
bool is_identifier_char(char c);

/* Gives the new position. */
uint32_t scanner_skip_blanks(struct scanner *scanner);

/* Steps over `text` if it comes next. */
bool scanner_take(struct scanner *scanner, const char *text);

/* Skips blanks, then steps over `word` if it is the whole of the next identifier. */
bool scanner_take_word(struct scanner *scanner, const char *word);

/* Skips blanks, then steps over an identifier. The span is empty if there is none. */
struct span scanner_take_identifier(struct scanner *scanner);

/* The same for a name that may have several parts, as in ns::name. */
struct span scanner_take_scoped_name(struct scanner *scanner);

/* Skips blanks, then gives the next identifier, number or other character without taking it. */
struct span scanner_peek(struct scanner *scanner);

/* Whether the next word starts one of a rule's clauses. */
bool scanner_at_keyword(struct scanner *scanner);

bool scanner_span_is(const struct scanner *scanner, struct span span, const char *text);
char *scanner_copy(const struct scanner *scanner, struct span span);
