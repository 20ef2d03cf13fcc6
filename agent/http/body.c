/*
 * Prometheus always asks for gzip, and with zlib that would be most of a scrape's cost. ISA-L is
 * several times quicker, and takes each piece of text while it is still in the cache.
 */
#include "agent/http/body.h"

#include <isa-l/igzip_lib.h>

#define LEAST_ROOM ((size_t)64 << 10)

struct compressor {
	struct buffer *data;
	struct isal_zstream stream;
	uint8_t workspace[ISAL_DEF_LVL1_DEFAULT];
};

static ssize_t append_plain(void *data, const char *text, size_t size)
{
	buffer_add(data, text, size);
	return (ssize_t)size;
}

/* A full output is the only reason for which isal_deflate() leaves work undone. */
static ssize_t append_compressed(void *context, const char *text, size_t size)
{
	struct compressor *compressor = context;
	struct isal_zstream *stream = &compressor->stream;

	stream->next_in = (uint8_t *)text;
	stream->avail_in = (uint32_t)size;
	do {
		stream->next_out = (uint8_t *)buffer_room(compressor->data, LEAST_ROOM);
		stream->avail_out = LEAST_ROOM;
		isal_deflate(stream);
		compressor->data->size += LEAST_ROOM - stream->avail_out;
	} while (!stream->avail_out && stream->internal_state.state != ZSTATE_END);
	return (ssize_t)size;
}

static void write_through(cookie_write_function_t *append, void *context,
			  const struct snapshot *snapshot, enum format format)
{
	FILE *file = alloc_checked(
		fopencookie(context, "w", (cookie_io_functions_t){ .write = append }));

	setvbuf(file, NULL, _IONBF, 0);
	format_write(&(struct format_writer){ .file = file, .format = format }, snapshot);
	fclose(file);
}

static void write_compressed(struct buffer *data, const struct snapshot *snapshot,
			     enum format format)
{
	struct compressor *compressor = xreallocarray(NULL, 1, sizeof(*compressor));

	compressor->data = data;
	isal_deflate_init(&compressor->stream);
	compressor->stream.gzip_flag = IGZIP_GZIP;
	compressor->stream.level = 1;
	compressor->stream.level_buf = compressor->workspace;
	compressor->stream.level_buf_size = sizeof(compressor->workspace);
	write_through(append_compressed, compressor, snapshot, format);
	compressor->stream.end_of_stream = true;
	append_compressed(compressor, "", 0);
	free(compressor);
}

struct body *body_new(const struct snapshot *snapshot, struct body_style style, void *owner)
{
	struct body *body = xcalloc(1, sizeof(*body));

	body->owner = owner;
	if (style.gzip)
		write_compressed(&body->data, snapshot, style.format);
	else
		write_through(append_plain, &body->data, snapshot, style.format);
	return body;
}

size_t body_release(struct body *body)
{
	size_t size = body->data.size;

	if (--body->references)
		return 0;
	free(body->data.bytes);
	free(body);
	return size;
}
