/* Buffered output, at a few instructions a field. */
#pragma once

#include <stdio.h>

#include "report/snapshot.h"

struct sink {
	FILE *file;
	char *start, *at, *end;
	bool terminal; /* control characters that a format lets through are escaped on the way out
			*/
	int error;     /* the negative errno of the first write that failed */
};

void sink_open(struct sink *sink, FILE *file);
int sink_close(struct sink *sink);
void sink_make_room(struct sink *sink, size_t size);

/* Where up to `size` bytes may be written; then set `at` to their end. */
static inline char *sink_room(struct sink *sink, size_t size)
{
	if (__builtin_expect(size > (size_t)(sink->end - sink->at), 0))
		sink_make_room(sink, size);
	return sink->at;
}

static inline void sink_bytes(struct sink *sink, const char *bytes, size_t size)
{
	sink->at = mempcpy(sink_room(sink, size), bytes, size);
}

static inline void sink_text(struct sink *sink, const char *text)
{
	sink_bytes(sink, text, strlen(text));
}

static inline void sink_char(struct sink *sink, char character)
{
	*sink_room(sink, 1) = character;
	sink->at++;
}

void sink_repeat(struct sink *sink, char character, size_t count);
void sink_integer(struct sink *sink, wide_int value);

/* Nanoseconds as seconds, exactly. */
void sink_seconds(struct sink *sink, uint64_t ns);

/* A JSON string, with its quotes. */
void sink_json(struct sink *sink, const char *text);

/* The names of a series' flags, with spaces between them. */
void sink_flags(struct sink *sink, uint32_t flags);
