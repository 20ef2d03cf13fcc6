#include "util/error.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

/* Formats into a copy, so that the old text may be one of the arguments. */
static void format_text(struct error *error, const char *format, va_list arguments)
{
	struct error copy;

	vsnprintf(copy.text, sizeof(copy.text), format, arguments);
	memcpy(error->text, copy.text, strlen(copy.text) + 1);
}

int error_set(struct error *error, int code, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	format_text(error, format, arguments);
	va_end(arguments);
	return code;
}

int error_from_errno(struct error *error, const char *format, ...)
{
	int number = errno;
	va_list arguments;

	va_start(arguments, format);
	format_text(error, format, arguments);
	va_end(arguments);
	return error_set(error, -number, "%s: %s", error->text, strerror(number));
}
