#include "agent/daemon/packing.h"

#define DIGIT_BITS 7
#define DIGIT_MASK 0x7f
#define MORE_DIGITS 0x80
#define MAX_DIGITS 19

typedef unsigned __int128 wide_bits;

static char *make_room(struct packer *packer, size_t size)
{
	if (size > packer->room - packer->size) {
		packer->room = 2 * packer->room + size;
		packer->bytes = xreallocarray(packer->bytes, packer->room, 1);
	}
	return packer->bytes + packer->size;
}

void pack_raw(struct packer *packer, const void *bytes, size_t size)
{
	if (size)
		memcpy(make_room(packer, size), bytes, size);
	packer->size += size;
}

void pack_number(struct packer *packer, wide_int number)
{
	wide_bits bits = number < 0 ? ~((wide_bits)number << 1) : (wide_bits)number << 1;
	char *at = make_room(packer, MAX_DIGITS);

	for (; bits > DIGIT_MASK; bits >>= DIGIT_BITS)
		*at++ = (char)(bits | MORE_DIGITS);
	*at++ = (char)bits;
	packer->size = (size_t)(at - packer->bytes);
}

void pack_bytes(struct packer *packer, const char *bytes, size_t size)
{
	pack_number(packer, size);
	pack_raw(packer, bytes, size);
	pack_raw(packer, "", 1);
}

void pack_text(struct packer *packer, const char *text)
{
	pack_bytes(packer, text, strlen(text));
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
