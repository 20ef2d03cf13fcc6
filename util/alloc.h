/* Allocation for the command and the agent, which end when memory does. Never for a guest. */
#pragma once

#include <stdarg.h>
#include <stddef.h>
#include <stdlib.h>

#define ARRAY_SIZE(array) (sizeof(array) / sizeof((array)[0]))

/* libiberty has functions of these names too, and the linker must not take its for ours. */
#define xcalloc tally_xcalloc
#define xstrdup tally_xstrdup
#define xstrndup tally_xstrndup
#define xasprintf tally_xasprintf
#define xvasprintf tally_xvasprintf

/* For what other libraries allocate. */
void *alloc_checked(void *memory) __attribute__((returns_nonnull));

void *xcalloc(size_t count, size_t size) __attribute__((returns_nonnull));
void *xreallocarray(void *old, size_t count, size_t size) __attribute__((returns_nonnull));
char *xstrdup(const char *text) __attribute__((returns_nonnull));
char *xstrndup(const char *text, size_t length) __attribute__((returns_nonnull));
char *xasprintf(const char *format, ...) __attribute__((format(printf, 1, 2), returns_nonnull));
char *xvasprintf(const char *format, va_list arguments)
	__attribute__((format(printf, 1, 0), returns_nonnull));

/* Adds to the end of an allocated string, which may move. NULL stands for an empty one. */
void xappend(char **text, const char *format, ...) __attribute__((format(printf, 2, 3)));
