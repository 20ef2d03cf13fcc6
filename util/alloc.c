#include "util/alloc.h"

#include <stdio.h>
#include <string.h>

/* The status that wrappers such as env and timeout use for a failure of their own. */
#define EXIT_OUT_OF_MEMORY 125

void *alloc_checked(void *memory)
{
	if (!memory) {
		fputs("tally: out of memory\n", stderr);
		exit(EXIT_OUT_OF_MEMORY);
	}
	return memory;
}

void *xcalloc(size_t count, size_t size)
{
	return alloc_checked(calloc(count ? count : 1, size));
}

void *xreallocarray(void *old, size_t count, size_t size)
{
	return alloc_checked(reallocarray(old, count ? count : 1, size));
}

char *xstrdup(const char *text)
{
	return alloc_checked(strdup(text));
}

char *xstrndup(const char *text, size_t length)
{
	return alloc_checked(strndup(text, length));
}

char *xvasprintf(const char *format, va_list arguments)
{
	char *text;

	return alloc_checked(vasprintf(&text, format, arguments) < 0 ? NULL : text);
}

char *xasprintf(const char *format, ...)
{
	va_list arguments;
	char *text;

	va_start(arguments, format);
	text = xvasprintf(format, arguments);
	va_end(arguments);
	return text;
}

void xappend(char **text, const char *format, ...)
{
	va_list arguments;
	char *tail, *whole;

	va_start(arguments, format);
	tail = xvasprintf(format, arguments);
	va_end(arguments);
	whole = xasprintf("%s%s", *text ?: "", tail);
	free(tail);
	free(*text);
	*text = whole;
}
