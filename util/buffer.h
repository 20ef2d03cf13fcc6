/* Bytes that grow at their end. All zeroes is an empty one, and its owner frees the bytes. */
#pragma once

#include <string.h>

#include "util/arena.h"

struct buffer {
	char *bytes;
	size_t size, room;
};

/* Where up to `size` more bytes may be written; then add them to its size. The bytes may move. */
static inline char *buffer_room(struct buffer *buffer, size_t size)
{
	if (size >= buffer->room - buffer->size) {
		buffer->room = 2 * (buffer->size + size + 1);
		buffer->bytes = xrealloc_bulk(buffer->bytes, buffer->room, 1);
	}
	return buffer->bytes + buffer->size;
}

/* A NUL follows them, which is no part of the size. */
static inline void buffer_add(struct buffer *buffer, const void *bytes, size_t size)
{
	*(char *)mempcpy(buffer_room(buffer, size), bytes, size) = '\0';
	buffer->size += size;
}

static inline void buffer_add_text(struct buffer *buffer, const char *text)
{
	buffer_add(buffer, text, strlen(text));
}
