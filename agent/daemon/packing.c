#include "agent/daemon/packing.h"

#define DIGIT_BITS 7
#define DIGIT_MASK 0x7f
#define MORE_DIGITS 0x80
#define MAX_DIGITS 19

typedef unsigned __int128 wide_bits;

void pack_number(struct buffer *packed, wide_int number)
{
	wide_bits bits = number < 0 ? ~((wide_bits)number << 1) : (wide_bits)number << 1;
	char *at = buffer_room(packed, MAX_DIGITS);

	for (; bits > DIGIT_MASK; bits >>= DIGIT_BITS)
		*at++ = (char)(bits | MORE_DIGITS);
	*at++ = (char)bits;
	packed->size = (size_t)(at - packed->bytes);
}

void pack_bytes(struct buffer *packed, const char *bytes, size_t size)
{
	pack_number(packed, size);
	buffer_add(packed, bytes, size);
	buffer_add(packed, "", 1);
}

void pack_text(struct buffer *packed, const char *text)
{
	pack_bytes(packed, text, strlen(text));
}

static int fail(struct unpacker *unpacker)
{
	unpacker->failed = true;
	unpacker->at = unpacker->end;
	return 0;
}

wide_int unpack_number(struct unpacker *unpacker)
{
	wide_bits bits = 0;

	for (unsigned i = 0; i < MAX_DIGITS && unpacker->at < unpacker->end; i++) {
		char digit = *unpacker->at++;

		bits |= (wide_bits)(digit & DIGIT_MASK) << i * DIGIT_BITS;
		if (!(digit & MORE_DIGITS))
			return (wide_int)(bits & 1 ? ~(bits >> 1) : bits >> 1);
	}
	return fail(unpacker);
}

uint64_t unpack_up_to(struct unpacker *unpacker, uint64_t most)
{
	wide_int number = unpack_number(unpacker);

	return (uint64_t)(number >= 0 && number <= most ? number : fail(unpacker));
}

const char *unpack_text(struct unpacker *unpacker, size_t *size)
{
	size_t length = unpack_up_to(unpacker, SIZE_MAX);
	const char *text = unpacker->at;

	if (length >= (size_t)(unpacker->end - text) || text[length])
		fail(unpacker);
	else
		unpacker->at += length + 1;
	if (size)
		*size = unpacker->failed ? 0 : length;
	return unpacker->failed ? "" : text;
}
