/*
 * Wire layouts as tables, and a coder that runs them in either direction, so that a record's
 * layout and the order of the records in a payload are each stated once.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define ABI_OLDEST_VERSION 10u
#define ABI_NEWEST_VERSION 11u
#define ABI_VERSIONS (ABI_NEWEST_VERSION - ABI_OLDEST_VERSION + 1)

struct abi_field {
	uint16_t member; /* offset in the decoded struct */
	uint16_t size;
	uint16_t offset[ABI_VERSIONS]; /* on the wire */
	bool is_name;		       /* it must hold a NUL */
};

/* The fields end at the first of size 0. Bytes that none covers are zero on the wire. */
struct abi_layout {
	uint16_t size[ABI_VERSIONS];
	struct abi_field fields[14];
};

/* clang-format off */
#define ABI_DESCRIBE(type, member, in_10, in_11, is_name) \
	{ offsetof(struct type, member), sizeof(((struct type *)0)->member), { in_10, in_11 }, is_name }
/* clang-format on */
#define ABI_FIELD(type, member, in_10, in_11) ABI_DESCRIBE(type, member, in_10, in_11, false)
#define ABI_NAME(type, member, in_10, in_11) ABI_DESCRIBE(type, member, in_10, in_11, true)

static inline size_t abi_layout_size(const struct abi_layout *layout, uint32_t version)
{
	return layout->size[version - ABI_OLDEST_VERSION];
}

/* Writes the whole record, and returns its size. */
size_t abi_pack(const struct abi_layout *layout, uint32_t version, const void *record, void *bytes);

/* Gives -EINVAL if a name has no end. */
int abi_unpack(const struct abi_layout *layout, uint32_t version, const void *bytes, void *record);

bool abi_is_zero(const void *bytes, size_t size);

/* Whether the bytes are a string, and its NUL the last of them. */
bool abi_is_text(const char *text, size_t size);

/* After an error, which stays, the coder does nothing. */
struct abi_coder {
	uint32_t version;
	bool decoding;
	const unsigned char *input;
	unsigned char *output; /* NULL to measure only */
	size_t size;	       /* of the input, or the most that may be written */
	size_t used;
	int error;
};

/* Returns whether all is well so far. */
bool abi_code_require(struct abi_coder *coder, bool condition);

void abi_code_record(struct abi_coder *coder, const struct abi_layout *layout, void *record);

/* A record of the given length, under the extension rule: what we do not know must be zero. */
void abi_code_element(struct abi_coder *coder, const struct abi_layout *layout, void *record,
		      size_t length);

/* The same, for a record that starts with its length. */
void abi_code_sized(struct abi_coder *coder, const struct abi_layout *layout, void *record);

/* When decoding, reads a record without passing it. */
void abi_code_peek(struct abi_coder *coder, const struct abi_layout *layout, void *record);

/* Bytes as they are. Returns `data` when encoding, and where they are when decoding. */
const void *abi_code_bytes(struct abi_coder *coder, const void *data, size_t size);
