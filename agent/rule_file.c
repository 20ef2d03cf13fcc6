/* A line is what would follow `tally enable`: options for the map, then a rule. */
#include "agent/rule_file.h"

#include <errno.h>
#include <iconv.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <tally/tally.h>

#include "agent/session/session.h"
#include "util/file.h"

#define MAX_FILE_SIZE (64 << 20)
#define DOS_END_OF_FILE '\x1a'

/* Windows saves "Unicode" as UTF-16 with a byte order mark. */
static int decode(char **text, size_t *size, const char *path, struct error *error)
{
	size_t room = 2 * *size, left = *size;
	char *from = *text, *result, *to;
	iconv_t converter;
	int err = 0;

	if (strncmp(from, "\xff\xfe", 2) != 0 && strncmp(from, "\xfe\xff", 2) != 0)
		return 0;
	converter = iconv_open("UTF-8", "UTF-16");
	if ((intptr_t)converter == -1)
		return error_from_errno(error, "cannot convert %s from UTF-16", path);
	result = to = xcalloc(room + 1, 1);
	if (iconv(converter, &from, &left, &to, &room) == (size_t)-1)
		err = error_set(error, -EILSEQ, "%s begins as UTF-16, but is not", path);
	iconv_close(converter);
	free(*text);
	*text = result;
	*size = (size_t)(to - result);
	return err;
}

static int take_number(struct scanner *scanner, uint64_t most, uint64_t *number)
{
	struct span digits;
	char *end;

	scanner_skip_blanks(scanner);
	scanner_take(scanner, "=");
	digits = scanner_peek(scanner);
	*number = strtoull(scanner_rest(scanner), &end, 10);
	if (end != scanner->text + digits.end || !is_blank(*end) || !*number || *number > most)
		return scanner_fail(scanner, digits,
				    "expected a number from 1 to %" PRIu64 ", then a rule", most);
	scanner->at = digits.end;
	return 0;
}

static int take_option(struct scanner *scanner, struct map_settings *settings)
{
	uint64_t width = 0;

	if (scanner_take_word(scanner, "capacity"))
		return take_number(scanner, TALLY_CAPACITY_MAX, &settings->capacity);
	if (scanner_take_word(scanner, "saturate")) {
		settings->saturate = true;
		return 0;
	}
	if (!scanner_take_word(scanner, "width"))
		return scanner_fail(scanner, scanner_peek(scanner),
				    "the options are --capacity, --width and --saturate");
	if (take_number(scanner, UINT64_MAX, &width) || (width != 32 && width != 64))
		return error_set(scanner->error, -EINVAL, "--width takes 32 or 64, then a rule");
	settings->width = (unsigned int)width;
	return 0;
}

/* Moves the options from the start of the text to the settings. */
static int take_options(struct listed_rule *rule, struct error *error)
{
	struct scanner scanner = { .text = rule->text, .error = error };
	int err = 0;

	while (!err && scanner_take(&scanner, "--")) {
		err = take_option(&scanner, &rule->settings);
		scanner_skip_blanks(&scanner);
	}
	memmove(rule->text, scanner_rest(&scanner), strlen(scanner_rest(&scanner)) + 1);
	return rule_blame(rule, err, error);
}

static int check_format(const char *line, const char *path, struct error *error)
{
	struct scanner scanner = { .text = line };
	const char *format;
	int digits;

	scanner_take(&scanner, "\ufeff");
	scanner_skip_blanks(&scanner);
	if (!scanner_take(&scanner, RULE_FILE_MARK))
		return 0;
	format = scanner_rest(&scanner);
	digits = (int)strspn(format, "0123456789");
	if (!digits || (digits == 1 && *format == *RULE_FILE_FORMAT))
		return 0;
	return error_set(error, -EPROTONOSUPPORT,
			 "%s is from another version of tally: it has format %.*s, and %s is known",
			 path, digits, format, RULE_FILE_FORMAT);
}

static int add_line(struct rule_list *list, const char *line, const char *path, size_t number,
		    struct error *error)
{
	size_t count = list->rules.count;
	char *origin;

	if (!*line)
		return 0;
	origin = xasprintf("%s:%zu", path, number);
	rule_list_add_typed(list, line, origin, NULL);
	free(origin);
	if (list->rules.count == count)
		return 0;
	return rule_blame(&list->rules.items[count], rule_set_check_size(count + 1, 0, error),
			  error)
		       ?: take_options(&list->rules.items[count], error);
}

static int add_lines(struct rule_list *list, char *text, size_t size, const char *path,
		     struct error *error)
{
	char *end = text + size;
	int err = 0;

	for (size_t number = 1; !err && text < end; number++) {
		char *line = text;
		size_t ending;

		text += strcspn(text, "\r\n");
		if (!*text && text < end)
			return error_set(error, -EILSEQ,
					 "%s:%zu: a NUL byte; save the file as UTF-8", path,
					 number);
		ending = strncmp(text, "\r\n", 2) == 0 ? 2 : 1;
		*text = '\0';
		text += ending;
		err = check_format(line, path, error) ?: add_line(list, line, path, number, error);
	}
	return err;
}

static bool is_session_path(const char *path)
{
	return strcasecmp(strrchr(path, '.') ?: "", ".lttng") == 0;
}

/* A rule may begin with a Rust type, as in <T>::f. */
static bool is_xml(struct scanner start)
{
	scanner_skip_blanks(&start);
	if (scanner_take(&start, "<sessions"))
		return is_blank(*scanner_rest(&start)) || strchr("/>", *scanner_rest(&start));
	return scanner_take(&start, "<?xml") || scanner_take(&start, "<!");
}

static int add_text(struct rule_list *list, char *text, size_t size, const char *path,
		    warn_fn *warn, struct error *error)
{
	struct scanner start = { .text = text };

	if (size && text[size - 1] == DOS_END_OF_FILE)
		text[--size] = '\0';
	scanner_take(&start, "\ufeff");
	if (is_session_path(path) || is_xml(start))
		return session_read(text + start.at, size - start.at, path, list, warn, error);
	return add_lines(list, text, size, path, error);
}

int rule_file_read(const char *path, struct rule_list *list, warn_fn *warn, struct error *error)
{
	char *text = NULL;
	size_t size;
	int err = file_read(path, MAX_FILE_SIZE, &text, &size, error);

	err = err ?: decode(&text, &size, path, error);
	err = err ?: add_text(list, text, size, strcmp(path, "-") ? path : "(input)", warn, error);
	free(text);
	return err;
}

char *rule_file_text(const struct rule_list *list)
{
	struct text_stream out;

	text_stream_open(&out);
	vector_each(rule, &list->rules) {
		if (rule->settings.capacity)
			fprintf(out.file, "--capacity %" PRIu64 " ", rule->settings.capacity);
		if (rule->settings.width)
			fprintf(out.file, "--width %u ", rule->settings.width);
		fprintf(out.file, "%s%s\n", rule->settings.saturate ? "--saturate " : "",
			rule->text);
	}
	return text_stream_close(&out);
}

int rule_file_write(const char *path, const struct rule_list *list, warn_fn *warn,
		    struct error *error)
{
	if (is_session_path(path))
		return session_write(path, list, warn, error);

	char *rules = rule_file_text(list), *text = xasprintf(RULE_FILE_HEADING "%s", rules);
	int err = file_replace(path, text, strlen(text), FILE_DURABLE, error);

	free(rules);
	free(text);
	return err;
}
