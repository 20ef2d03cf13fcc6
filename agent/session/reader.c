#include "agent/session/reader.h"

#include <errno.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static const struct element nothing = { .name = "", .text = "" };

void reader_fail(struct reader *reader, size_t line, const char *format, ...)
{
	struct error cause;
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(cause.text, sizeof(cause.text), format, arguments);
	va_end(arguments);
	reader->err = reader->err
			      ?: error_set(reader->error, -EINVAL, "%s:%zu: %s", reader->path, line,
					   cause.text);
}

void reader_warn(struct reader *reader, size_t line, const char *format, ...)
{
	struct error cause;
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(cause.text, sizeof(cause.text), format, arguments);
	va_end(arguments);
	if (!reader->err)
		reader->warn("%s:%zu: %s", reader->path, line, cause.text);
}

bool element_is(const struct element *element, const char *name)
{
	return strcmp(element->name, name) == 0;
}

static int word_index(const char *words, const char *word)
{
	for (int index = 0; *words; index++) {
		size_t length = strcspn(words, " ");

		if (strncmp(words, word, length) == 0 && !word[length])
			return index;
		words += length + (words[length] == ' ');
	}
	return -1;
}

static void pass_over(struct reader *reader, const struct element *element)
{
	reader->unknowns++;
	reader_warn(reader, element->line, "<%s> is unknown here", element->name);
}

void reader_expect(struct reader *reader, const struct element *parent, const char *known)
{
	for (const struct element *child = element_first(parent); child; child = child->next)
		if (word_index(known, child->name) < 0)
			pass_over(reader, child);
}

const struct element *reader_seek(struct reader *reader, const struct element *from,
				  const char *name)
{
	for (; from && !element_is(from, name); from = from->next)
		pass_over(reader, from);
	return reader->err ? NULL : from;
}

const struct element *reader_optional(struct reader *reader, const struct element *parent,
				      const char *name)
{
	const struct element *found = NULL;

	for (const struct element *child = element_first(parent); child; child = child->next) {
		if (!element_is(child, name))
			continue;
		if (found)
			reader_fail(reader, child->line, "<%s> has a second <%s>", parent->name,
				    name);
		found = child;
	}
	return found;
}

const struct element *reader_child(struct reader *reader, const struct element *parent,
				   const char *name)
{
	const struct element *child = reader_optional(reader, parent, name);

	if (!child)
		reader_fail(reader, parent->line, "<%s> lacks <%s>", parent->name, name);
	return child ?: &nothing;
}

const struct element *reader_only_child(struct reader *reader, const struct element *parent)
{
	if (!parent->first || parent->first->next)
		reader_fail(reader, parent->line, "<%s> must hold one element", parent->name);
	return parent->first ?: &nothing;
}

const char *reader_optional_text(struct reader *reader, const struct element *parent,
				 const char *name)
{
	const struct element *child = reader_optional(reader, parent, name);

	if (child && child->first)
		reader_fail(reader, child->line, "<%s> must hold text", name);
	return child && *child->text ? child->text : NULL;
}

const char *reader_text(struct reader *reader, const struct element *parent, const char *name)
{
	const char *text = reader_optional_text(reader, parent, name);

	if (!text)
		reader_fail(reader, reader_child(reader, parent, name)->line, "<%s> is empty",
			    name);
	return text ?: "";
}

int reader_choice(struct reader *reader, const struct element *parent, const char *name,
		  const char *words)
{
	const char *text = reader_optional_text(reader, parent, name);
	int index = text ? word_index(words, text) : 0;

	if (index < 0) {
		reader->unknowns++;
		reader_warn(reader, reader_child(reader, parent, name)->line,
			    "<%s> is '%s', which is none of: %s", name, text, words);
	}
	return index;
}

int64_t reader_number(struct reader *reader, const struct element *element, int64_t least,
		      int64_t most)
{
	char *end;
	int64_t number = strtoll(element->text, &end, 10);

	if (*element->text && !*end && number >= least && number <= most)
		return number;
	reader_fail(reader, element->line,
		    "<%s> is '%s', not a decimal number from %" PRId64 " to %" PRId64,
		    element->name, element->text, least, most);
	return least;
}
