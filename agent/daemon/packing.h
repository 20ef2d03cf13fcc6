/*
 * Numbers and texts as bytes, for checkpoints and control messages. A number is zigzag LEB128 of up
 * to 128 bits. A text is its size, then its bytes and a NUL.
 */
#pragma once

#include "report/snapshot.h"

void pack_number(struct buffer *packed, wide_int number);
void pack_bytes(struct buffer *packed, const char *bytes, size_t size);
void pack_text(struct buffer *packed, const char *text);

/* After a failure, numbers are zero and texts are empty. */
struct unpacker {
	const char *at, *end;
	bool failed;
};

wide_int unpack_number(struct unpacker *unpacker);

/* A number from zero to `most`. */
uint64_t unpack_up_to(struct unpacker *unpacker, uint64_t most);

/* Points into the packed bytes. `size` may be NULL. */
const char *unpack_text(struct unpacker *unpacker, size_t *size);
