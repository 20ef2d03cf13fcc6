/*
 * Prometheus always asks for gzip, and with zlib that would be most of a scrape's cost. ISA-L is
 * several times quicker, and takes each piece of text while it is still in the cache.
 */
#include "agent/http/body.h"

#include <isa-l/igzip_lib.h>

#define LEAST_ROOM ((size_t)64 << 10)

struct packer {
	struct body *body;
	struct isal_zstream stream;
	uint8_t workspace[ISAL_DEF_LVL1_DEFAULT];
};

static char *room_for(struct body *body, size_t size)
{
	if (size > body->room - body->size) {
		body->room = 2 * (body->size + size);
		body->bytes = xrealloc_bulk(body->bytes, body->room, 1);
	}
	return body->bytes + body->size;
}

static ssize_t append_plain(void *context, const char *text, size_t size)
{
	struct body *body = context;

	memcpy(room_for(body, size), text, size);
	body->size += size;
	return (ssize_t)size;
}

/* A full output is the only reason for which isal_deflate() leaves work undone. */
static ssize_t append_packed(void *context, const char *text, size_t size)
{
	struct packer *packer = context;
	struct isal_zstream *stream = &packer->stream;

	stream->next_in = (uint8_t *)text;
	stream->avail_in = (uint32_t)size;
	do {
		stream->next_out = (uint8_t *)room_for(packer->body, LEAST_ROOM);
		stream->avail_out = LEAST_ROOM;
		isal_deflate(stream);
		packer->body->size += LEAST_ROOM - stream->avail_out;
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

static void write_packed(struct body *body, const struct snapshot *snapshot, enum format format)
{
	struct packer *packer = xreallocarray(NULL, 1, sizeof(*packer));

	packer->body = body;
	isal_deflate_init(&packer->stream);
	packer->stream.gzip_flag = IGZIP_GZIP;
	packer->stream.level = 1;
	packer->stream.level_buf = packer->workspace;
	packer->stream.level_buf_size = sizeof(packer->workspace);
	write_through(append_packed, packer, snapshot, format);
	packer->stream.end_of_stream = true;
	append_packed(packer, "", 0);
	free(packer);
}

struct body *body_new(const struct snapshot *snapshot, struct body_style style, void *owner)
{
	struct body *body = xcalloc(1, sizeof(*body));

	body->owner = owner;
	if (style.gzip)
		write_packed(body, snapshot, style.format);
	else
		write_through(append_plain, body, snapshot, style.format);
	return body;
}

size_t body_release(struct body *body)
{
	size_t size = body->size;

	if (--body->references)
		return 0;
	free(body->bytes);
	free(body);
	return size;
}
