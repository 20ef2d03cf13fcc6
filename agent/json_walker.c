#include "agent/json_walker.h"

#include <ctype.h>
#include <errno.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>

#include "util/alloc.h"

#define NAME_SIZE 64
#define UTF8_BOM "\xef\xbb\xbf"

/* Stops at the first NUL, which no JSON has, so a binary file is not read to its end. */
static int read_text(struct json_walker *walker, FILE *file)
{
	size_t room = 0;
	ssize_t size = getdelim(&walker->text, &room, '\0', file);

	if (size < 0 && !feof(file))
		return error_from_errno(walker->error, "cannot read %s", walker->path);
	if (size > 0 && !walker->text[size - 1])
		return error_set(walker->error, -EINVAL,
				 "%s: is binary or UTF-16; a report is JSON in UTF-8",
				 walker->path);
	walker->at = walker->text;
	walker->end = size > 0 ? walker->text + size : walker->text;
	if (size > 0 && strncmp(walker->at, UTF8_BOM, strlen(UTF8_BOM)) == 0)
		walker->at += strlen(UTF8_BOM);
	return 0;
}

int walker_open(struct json_walker *walker, const char *path, struct error *error)
{
	bool standard = strcmp(path, "-") == 0;
	FILE *file = standard ? stdin : fopen(path, "re");
	int err;

	*walker = (struct json_walker){ standard ? "standard input" : path, .error = error };
	if (!file)
		return error_from_errno(error, "cannot read %s", path);
	err = read_text(walker, file);
	if (!standard)
		fclose(file);
	walker->tokener = json_tokener_new();
	if (!walker->tokener)
		return error_set(error, -ENOMEM, "out of memory");
	return err;
}

void walker_close(struct json_walker *walker)
{
	if (walker->tokener)
		json_tokener_free(walker->tokener);
	free(walker->text);
}

static bool is_blank(char character)
{
	return character == ' ' || character == '\n' || character == '\r' || character == '\t';
}

bool walker_has_more(struct json_walker *walker)
{
	while (walker->at < walker->end && is_blank(*walker->at))
		walker->at++;
	return walker->at < walker->end;
}

int walker_fail(struct json_walker *walker, const char *format, ...)
{
	char cause[sizeof(walker->error->text)];
	va_list arguments;
	size_t line = 1;

	va_start(arguments, format);
	vsnprintf(cause, sizeof(cause), format, arguments);
	va_end(arguments);
	for (const char *at = walker->text; at < walker->at; at++)
		line += *at == '\n';
	return error_set(walker->error, -EINVAL, "%s:%zu: %s", walker->path, line, cause);
}

static int fail_to_find(struct json_walker *walker, const char *wanted)
{
	if (walker_has_more(walker))
		return walker_fail(walker, "not a JSON report: expected %s", wanted);
	return walker_fail(walker, "the report is cut short");
}

int walker_fail_member(struct json_walker *walker, const char *name, const char *wanted)
{
	if (walker->at == walker->end)
		return fail_to_find(walker, wanted);
	return walker_fail(walker, "\"%s\" must be %s", name, wanted);
}

int walker_value(struct json_walker *walker, struct json_object **value)
{
	enum json_tokener_error result;
	ptrdiff_t left;

	walker_has_more(walker);
	left = walker->end - walker->at;
	json_tokener_reset(walker->tokener);
	*value = json_tokener_parse_ex(walker->tokener, walker->at,
				       left < INT_MAX ? (int)left : INT_MAX - 1);
	result = json_tokener_get_error(walker->tokener);
	walker->at += json_tokener_get_parse_end(walker->tokener);
	if (result == json_tokener_continue)
		return fail_to_find(walker, "a shorter value");
	if (result != json_tokener_success)
		return walker_fail(walker, "not a JSON report: %s",
				   json_tokener_error_desc(result));
	/* json-c takes the white space too, but errors belong to the value's own line. */
	while (is_blank(walker->at[-1]))
		walker->at--;
	return 0;
}

bool walker_is_at(struct json_walker *walker, char character)
{
	return walker_has_more(walker) && *walker->at == character;
}

static bool take(struct json_walker *walker, char character)
{
	bool found = walker_is_at(walker, character);

	walker->at += found;
	return found;
}

bool walker_integer(struct json_walker *walker, __int128 *number)
{
	bool is_negative = take(walker, '-');
	const char *start = walker->at;

	for (*number = 0; walker->at < walker->end && isdigit((unsigned char)*walker->at) &&
			  *number <= UINT64_MAX;
	     walker->at++)
		*number = *number * 10 + (*walker->at - '0');
	*number = is_negative ? -*number : *number;
	return walker->at > start && *number >= INT64_MIN && *number <= UINT64_MAX &&
	       *walker->at != '.' && tolower((unsigned char)*walker->at) != 'e';
}

int walker_string(struct json_walker *walker, walker_visit_text *visit, void *context)
{
	const char *start = walker->at + 1, *end = start + strcspn(start, "\"\\");
	struct json_object *string;
	int err;

	if (*end == '"') {
		walker->at = end + 1;
		return visit(context, start, (size_t)(end - start));
	}
	err = walker_value(walker, &string)
		      ?: visit(context, json_object_get_string(string),
			       (size_t)json_object_get_string_len(string));
	json_object_put(string);
	return err;
}

/* No name that we know is so long that it would be cut. */
static int copy_name(void *name, const char *text, size_t length)
{
	*(char *)mempcpy(name, text, MIN(length, NAME_SIZE - 1)) = '\0';
	return 0;
}

static int visit_member(struct json_walker *walker, walker_visit *visit, void *context)
{
	char name[NAME_SIZE];

	if (!walker_is_at(walker, '"'))
		return fail_to_find(walker, "a name in quotes");
	return walker_string(walker, copy_name, name)
		       ?: take(walker, ':') ? visit(context, name)
					    : fail_to_find(walker, "':'");
}

static int walk(struct json_walker *walker, bool object, walker_visit *visit, void *context)
{
	char closing = object ? '}' : ']';

	if (!take(walker, object ? '{' : '['))
		return fail_to_find(walker, object ? "'{'" : "'['");
	while (!take(walker, closing)) {
		int err = object ? visit_member(walker, visit, context) : visit(context, NULL);

		if (err)
			return err;
		if (!take(walker, ','))
			return take(walker, closing) ? 0 : fail_to_find(walker, "','");
	}
	return 0;
}

int walker_array(struct json_walker *walker, walker_visit *visit, void *context)
{
	return walk(walker, false, visit, context);
}

int walker_object(struct json_walker *walker, walker_visit *visit, void *context)
{
	return walk(walker, true, visit, context);
}
