/*
 * Steps through the objects, arrays, integers and plain strings of a JSON text, and has json-c
 * parse the rest. As one tree, a report of a million series would take a gigabyte. Only a window of
 * the text is in memory.
 */
#pragma once

#include <json-c/json.h>
#include <stdbool.h>
#include <stdio.h>

#include "util/error.h"

struct json_walker {
	const char *path;
	FILE *file;
	bool is_exhausted;
	int read_errno;
	size_t lines_before; /* the window */
	char *text;
	const char *at, *end;
	struct json_tokener *tokener;
	struct error *error;
};

/* "-" is standard input. Close the walker after a failure too. */
int walker_open(struct json_walker *walker, const char *path, struct error *error);
void walker_close(struct json_walker *walker);

/* Skips white space, and tells whether anything follows it. */
bool walker_has_more(struct json_walker *walker);

/* Sets the error, with the file's name and the current line, and returns -EINVAL. */
int walker_fail(struct json_walker *walker, const char *format, ...)
	__attribute__((format(printf, 2, 3)));

/* The same for a member whose value is not what is wanted, such as "a list". */
int walker_fail_member(struct json_walker *walker, const char *name, const char *wanted);

/* Parses the next value, for the caller to put. JSON's null is NULL. */
int walker_value(struct json_walker *walker, struct json_object **value);

/* Whether the next value begins with that character. */
bool walker_is_at(struct json_walker *walker, char character);

/* Takes a signed or unsigned 64-bit integer, exactly; json-c would clamp one that is too large. */
bool walker_integer(struct json_walker *walker, __int128 *number);

/* Takes the string that walker_is_at() has found. Its text may hold a NUL, and need not end in one.
 */
typedef int walker_visit_text(void *context, const char *text, size_t length);
int walker_string(struct json_walker *walker, walker_visit_text *visit, void *context);

/* These call `visit`, which must consume one value, for each item; `name` is NULL in an array. */
typedef int walker_visit(void *context, const char *name);
int walker_array(struct json_walker *walker, walker_visit *visit, void *context);
int walker_object(struct json_walker *walker, walker_visit *visit, void *context);

/* Steps over the next value, which may be an array of any length. */
int walker_skip(struct json_walker *walker);
