#include "report/json_walker.h"

#include <ctype.h>
#include <errno.h>
#include <stdarg.h>
#include <string.h>
#include <sys/param.h>

#include "util/alloc.h"

#define NAME_SIZE 64
#define UTF8_BOM "\xef\xbb\xbf"
#define MAX_VALUE_SIZE ((size_t)1 << 20) /* and that of a run of blanks */
#define WINDOW_SIZE (8 * MAX_VALUE_SIZE)

static size_t current_line(const struct json_walker *walker)
{
	size_t line = walker->lines_before + 1;

	for (const char *at = walker->text; (at = memchr(at, '\n', (size_t)(walker->at - at)));
	     at++)
		line++;
	return line;
}

static void slide_window(struct json_walker *walker)
{
	size_t size = (size_t)(walker->end - walker->at);

	walker->lines_before = current_line(walker) - 1;
	walker->at = memmove(walker->text, walker->at, size);
	size += fread(walker->text + size, 1, WINDOW_SIZE - size, walker->file);
	walker->read_errno = ferror(walker->file) ? errno : 0;
	walker->is_exhausted = size < WINDOW_SIZE;
	walker->text[size] = '\0';
	walker->end = walker->text + size;
}

int walker_open(struct json_walker *walker, const char *path, struct error *error)
{
	bool standard = strcmp(path, "-") == 0;

	*walker = (struct json_walker){ standard ? "standard input" : path,
					standard ? stdin : fopen(path, "re"), .error = error };
	if (!walker->file)
		return error_from_errno(error, "cannot read %s", path);
	walker->tokener = alloc_checked(json_tokener_new());
	walker->at = walker->end = walker->text = xreallocarray(NULL, WINDOW_SIZE + 1, 1);
	slide_window(walker);
	if (strncmp(walker->at, UTF8_BOM, strlen(UTF8_BOM)) == 0)
		walker->at += strlen(UTF8_BOM);
	return 0;
}

void walker_close(struct json_walker *walker)
{
	if (walker->file && walker->file != stdin)
		fclose(walker->file);
	if (walker->tokener)
		json_tokener_free(walker->tokener);
	free(walker->text);
}

static bool is_blank(char character)
{
	return character == ' ' || character == '\n' || character == '\r' || character == '\t';
}

/* Too many blanks, or a failure to read, count as more, which then cannot be parsed. */
bool walker_has_more(struct json_walker *walker)
{
	size_t blanks = 0;

	/* There must be room for the most blanks, and then for the largest value. */
	if ((size_t)(walker->end - walker->at) <= 2 * MAX_VALUE_SIZE && !walker->is_exhausted)
		slide_window(walker);
	while (is_blank(walker->at[blanks]))
		blanks++;
	if (blanks <= MAX_VALUE_SIZE)
		walker->at += blanks;
	return walker->at < walker->end || walker->read_errno;
}

int walker_fail(struct json_walker *walker, const char *format, ...)
{
	char cause[sizeof(walker->error->text)];
	va_list arguments;

	if (walker->read_errno)
		return error_set(walker->error, -walker->read_errno, "cannot read %s: %s",
				 walker->path, strerror(walker->read_errno));
	if (walker->text + strlen(walker->text) < walker->end)
		return error_set(walker->error, -EINVAL,
				 "%s: is binary or UTF-16; a report is JSON in UTF-8",
				 walker->path);
	va_start(arguments, format);
	vsnprintf(cause, sizeof(cause), format, arguments);
	va_end(arguments);
	return error_set(walker->error, -EINVAL, "%s:%zu: %s", walker->path, current_line(walker),
			 cause);
}

static int fail_as_too_large(struct json_walker *walker)
{
	return walker_fail(walker, "a value, or a run of blanks, has at most %zu MiB",
			   MAX_VALUE_SIZE >> 20);
}

static int fail_to_find(struct json_walker *walker, const char *wanted)
{
	if (!walker_has_more(walker))
		return walker_fail(walker, "the report is cut short");
	if (is_blank(*walker->at))
		return fail_as_too_large(walker);
	return walker_fail(walker, "not a JSON report: expected %s", wanted);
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
	size_t size;

	walker_has_more(walker);
	size = MIN((size_t)(walker->end - walker->at), MAX_VALUE_SIZE);
	json_tokener_reset(walker->tokener);
	*value = json_tokener_parse_ex(walker->tokener, walker->at, (int)size);
	result = json_tokener_get_error(walker->tokener);
	if (result == json_tokener_continue && size == MAX_VALUE_SIZE)
		return fail_as_too_large(walker);
	walker->at += json_tokener_get_parse_end(walker->tokener);
	if (result == json_tokener_continue)
		return fail_to_find(walker, "a value");
	if (result == json_tokener_error_depth)
		return walker_fail(walker, "not a JSON report: a value can nest at most %d deep",
				   JSON_TOKENER_DEFAULT_DEPTH);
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

	if (*end == '"' && (size_t)(end - walker->at) < MAX_VALUE_SIZE) {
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

static int drop_value(void *walker, const char *name)
{
	struct json_object *value;
	int err = walker_value(walker, &value);

	(void)name;
	json_object_put(value);
	return err;
}

int walker_skip(struct json_walker *walker)
{
	return walker_is_at(walker, '[') ? walker_array(walker, drop_value, walker)
					 : drop_value(walker, NULL);
}
