#include "report/format/sink.h"

#include <errno.h>
#include <unistd.h>

#include "report/format/number.h"
#include "util/text.h"

#define BUFFER_SIZE ((size_t)64 << 10)

static void allocate(struct sink *sink, size_t size)
{
	sink->start = sink->at = xreallocarray(sink->start, size, 1);
	sink->end = sink->start + size;
}

void sink_open(struct sink *sink, FILE *file)
{
	*sink = (struct sink){ .file = file, .terminal = isatty(fileno(file)) };
	allocate(sink, BUFFER_SIZE);
}

static void write_out(struct sink *sink, const char *start, const char *end)
{
	size_t size = (size_t)(end - start);

	if (!sink->error && fwrite(start, 1, size, sink->file) != size)
		sink->error = errno ? -errno : -EIO;
}

static void drain(struct sink *sink)
{
	size_t size = (size_t)(sink->at - sink->start);

	if (sink->terminal) {
		char *safe = xreallocarray(NULL, size, TEXT_ESCAPE_GROWTH);

		write_out(sink, safe, text_escape_into(safe, sink->start, size, TEXT_ESCAPE_LINES));
		free(safe);
	} else {
		write_out(sink, sink->start, sink->at);
	}
	sink->at = sink->start;
}

void sink_make_room(struct sink *sink, size_t size)
{
	drain(sink);
	if (size > (size_t)(sink->end - sink->start))
		allocate(sink, size);
}

int sink_close(struct sink *sink)
{
	drain(sink);
	free(sink->start);
	if (fflush(sink->file) && !sink->error)
		return -errno;
	return sink->error;
}

void sink_repeat(struct sink *sink, char character, size_t count)
{
	sink->at = (char *)memset(sink_room(sink, count), character, count) + count;
}

void sink_integer(struct sink *sink, wide_int value)
{
	sink->at = number_integer(sink_room(sink, NUMBER_SIZE), value);
}

void sink_seconds(struct sink *sink, uint64_t ns)
{
	sink->at = number_scaled(sink_room(sink, NUMBER_SIZE), ns, scale_of(SECONDS_PER_NS));
}

static char *escape_for_json(char *to, uint32_t character)
{
	static const char plain[] = "\"\\\n\r\t", letters[] = "\"\\nrt";
	const char *known = character < 0x80 ? strchr(plain, (int)character) : NULL;

	if (known)
		return to + sprintf(to, "\\%c", letters[known - plain]);
	return to + sprintf(to, "\\u%04x", character);
}

void sink_json(struct sink *sink, const char *text)
{
	const char *end = text + strlen(text);
	char *to = sink_room(sink, (size_t)(end - text) * strlen("\\u0000") + sizeof("\"\""));

	*to++ = '"';
	while (text < end) {
		uint32_t character;
		size_t size;

		if (*text >= ' ' && *text <= '~' && *text != '"' && *text != '\\') {
			*to++ = *text++;
			continue;
		}
		size = text_decode(text, (size_t)(end - text), &character);
		if (size > 1 && !text_is_control(character))
			to = mempcpy(to, text, size);
		else
			to = escape_for_json(to, character);
		text += size ? size : 1;
	}
	*to++ = '"';
	sink->at = to;
}

void sink_flags(struct sink *sink, uint32_t flags)
{
	for (; flags; flags &= flags - 1) {
		sink_text(sink, series_flag_names[__builtin_ctz(flags)]);
		if (flags & (flags - 1))
			sink_char(sink, ' ');
	}
}
