#include "abi/layout.h"

#include <errno.h>
#include <string.h>

size_t abi_pack(const struct abi_layout *layout, uint32_t version, const void *record, void *bytes)
{
	size_t size = abi_layout_size(layout, version);

	memset(bytes, 0, size);
	for (const struct abi_field *field = layout->fields; field->size; field++) {
		const char *member = (const char *)record + field->member;

		memcpy((char *)bytes + field->offset[version - ABI_OLDEST_VERSION], member,
		       field->is_name ? strnlen(member, field->size - 1u) : field->size);
	}
	return size;
}

int abi_unpack(const struct abi_layout *layout, uint32_t version, const void *bytes, void *record)
{
	for (const struct abi_field *field = layout->fields; field->size; field++) {
		const char *from =
			(const char *)bytes + field->offset[version - ABI_OLDEST_VERSION];

		if (field->is_name && !memchr(from, '\0', field->size))
			return -EINVAL;
		memcpy((char *)record + field->member, from, field->size);
	}
	return 0;
}

bool abi_is_zero(const void *bytes, size_t size)
{
	for (size_t i = 0; i < size; i++)
		if (((const unsigned char *)bytes)[i])
			return false;
	return true;
}

bool abi_is_text(const char *text, size_t size)
{
	return size > 0 && strnlen(text, size) == size - 1;
}

bool abi_code_require(struct abi_coder *coder, bool condition)
{
	if (!coder->error && !condition)
		coder->error = -EINVAL;
	return !coder->error;
}

static bool has_room(struct abi_coder *coder, size_t size)
{
	if (!coder->error && size > coder->size - coder->used)
		coder->error = coder->decoding ? -EINVAL : -E2BIG;
	return !coder->error;
}

void abi_code_element(struct abi_coder *coder, const struct abi_layout *layout, void *record,
		      size_t length)
{
	size_t known = abi_layout_size(layout, coder->version);

	if (!abi_code_require(coder, length >= known) || !has_room(coder, length))
		return;
	if (coder->decoding) {
		const unsigned char *bytes = coder->input + coder->used;

		coder->error = abi_is_zero(bytes + known, length - known)
				       ? abi_unpack(layout, coder->version, bytes, record)
				       : -E2BIG;
	} else if (coder->output) {
		abi_pack(layout, coder->version, record, coder->output + coder->used);
	}
	coder->used += length;
}

void abi_code_record(struct abi_coder *coder, const struct abi_layout *layout, void *record)
{
	abi_code_element(coder, layout, record, abi_layout_size(layout, coder->version));
}

void abi_code_sized(struct abi_coder *coder, const struct abi_layout *layout, void *record)
{
	uint32_t length = (uint32_t)abi_layout_size(layout, coder->version);
	size_t start = coder->used;

	if (coder->decoding && has_room(coder, sizeof(length)))
		memcpy(&length, coder->input + start, sizeof(length));
	abi_code_element(coder, layout, record, length);
	if (coder->output && !coder->error)
		memcpy(coder->output + start, &length, sizeof(length));
}

void abi_code_peek(struct abi_coder *coder, const struct abi_layout *layout, void *record)
{
	size_t start = coder->used;

	if (coder->decoding)
		abi_code_record(coder, layout, record);
	coder->used = start;
}

const void *abi_code_bytes(struct abi_coder *coder, const void *data, size_t size)
{
	if (!has_room(coder, size))
		return data;
	if (coder->decoding)
		data = coder->input + coder->used;
	else if (size > 0 && abi_code_require(coder, data != NULL) && coder->output)
		memcpy(coder->output + coder->used, data, size);
	coder->used += size;
	return data;
}
