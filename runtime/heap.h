/* The runtime's own memory, since the program's allocator may be what is being counted. */
#pragma once

#include <stddef.h>

/* These need the control lock. Memory comes zero-filled, or is NULL when there is none. */
void *heap_alloc(size_t size);
void *heap_copy(const void *bytes, size_t size);
char *heap_copy_string(const char *text);
void heap_free(void *memory);
