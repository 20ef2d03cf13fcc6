/* Text from users and programs: checking it, showing it safely, guessing what it meant. */
#pragma once

#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* A macro's number as a string literal, for a message about a limit. */
#define SPELL(number) SPELL_AS_IS(number)
#define SPELL_AS_IS(number) #number

/* Decodes the character at `text`. Returns its length, or 0 if the bytes are not valid UTF-8. */
size_t text_decode(const char *text, size_t length, uint32_t *character);

bool text_is_utf8(const char *text, size_t length);

/* Whether a terminal would act on the character rather than show it: controls, bidi marks. */
bool text_is_control(uint32_t character);

enum text_escapes {
	TEXT_ESCAPE_INVALID,  /* only bytes that are not UTF-8, as \xff */
	TEXT_ESCAPE_CONTROLS, /* control characters too, as \n, \x1b or \u202e */
	TEXT_ESCAPE_LINES,    /* the same, but newlines and tabs stay */
};

/* No byte grows to more than this many. */
#define TEXT_ESCAPE_GROWTH 4

/* Copies `length` bytes, escaped, and returns the end of the copy. Adds no NUL. */
char *text_escape_into(char *to, const char *text, size_t length, enum text_escapes escapes);

/* A copy of `text` that is safe on one line of a terminal. The caller frees it. */
char *text_escape(const char *text);

/* Prints "tally: ..." to standard error, with all control characters but newlines escaped. */
void text_print_message(const char *format, va_list arguments)
	__attribute__((format(printf, 1, 0)));

/* The terminal columns that escaped text takes. */
size_t text_width(const char *text, size_t length);

/*
 * The insertions, deletions, replacements and swaps of neighbours that turn `a` into `b`, ignoring
 * case; or `limit` + 1 if that is more than `limit`.
 */
size_t text_distance(const char *a, const char *b, size_t limit);

/*
 * Keeps the few names nearest to one that was not found:
 *
 *	struct near_names near = { .wanted = name };
 *	for (...)
 *		near_names_offer(&near, candidate);
 *	hint = near_names_hint(&near);
 */
struct near_names {
	const char *wanted;
	size_t count;
	struct near_name {
		char *name;
		size_t distance;
	} best[3];
};

/* Copies the name if it is among the nearest so far. Cheap enough for every symbol of a program. */
void near_names_offer(struct near_names *near, const char *name);

/* Whether the nearest is a slip of the fingers, rather than a name that contains the wanted one. */
bool near_names_has_slip(const struct near_names *near);

/* Gives "; did you mean 'a' or 'b'?", or "", for the caller to free, and empties `near`. */
char *near_names_hint(struct near_names *near);
