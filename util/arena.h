/* Many small allocations that never move and are freed together. All zeroes is an empty one. */
#pragma once

#include "util/vector.h"

struct arena {
	char *next;
	size_t left;
	size_t block_size; /* of the last one; they grow */
	VECTOR(void *) blocks;
};

/* Uninitialised memory, aligned for pointers and 64-bit integers. */
void *arena_alloc(struct arena *arena, size_t size) __attribute__((returns_nonnull));
void *arena_copy(struct arena *arena, const void *data, size_t size)
	__attribute__((returns_nonnull));
char *arena_string(struct arena *arena, const char *text) __attribute__((returns_nonnull));
char *arena_format(struct arena *arena, const char *format, ...)
	__attribute__((format(printf, 2, 3), returns_nonnull));
void arena_free(struct arena *arena);

/*
 * xreallocarray() for what may be many megabytes and is about to be filled, where the faults of
 * small pages would cost more than the filling.
 */
void *xrealloc_bulk(void *old, size_t count, size_t size) __attribute__((returns_nonnull));
