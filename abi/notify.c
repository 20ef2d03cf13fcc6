#include "abi/notify.h"

#include <errno.h>
#include <string.h>

#include "abi/layout.h"

#define MAX_ENUM_ENTRIES_SIZE (16u << 20)
#define MAX_NOTICE_LENGTH 4096u

/* A message is this fixed part, maybe something in the middle, and a tail of text or entries. */
struct head {
	struct abi_notification is;
	uint32_t tail_size;
	uint32_t length;      /* of a notice's fixed part */
	uint32_t descriptors; /* with a notice */
};

static const struct abi_layout key_layout = {
	.size = { 52, 68 },
	.fields = {
		ABI_FIELD(head, is.type, 0, 0),
		ABI_FIELD(head, is.key.session, 4, 4),
		ABI_FIELD(head, is.key.counter, 8, 8),
		ABI_FIELD(head, is.key.dimension, 12, 12),
		ABI_FIELD(head, tail_size, 16, 16),
		ABI_FIELD(head, is.key.user_token, 20, 20),
	},
};

static const struct abi_layout enum_layout = {
	.size = { 300, ABI_MAX_NOTIFICATION_HEAD },
	.fields = {
		ABI_FIELD(head, is.type, 0, 0),
		ABI_FIELD(head, is.enumeration.session, 4, 4),
		ABI_NAME(head, is.enumeration.name, 8, 8),
		ABI_FIELD(head, tail_size, 264, 264),
	},
};

/* The shortest of the three. */
static const struct abi_layout notice_layout = {
	.size = { ABI_MIN_NOTICE, ABI_MIN_NOTICE },
	.fields = {
		ABI_FIELD(head, is.type, 0, 0),
		ABI_FIELD(head, length, 4, 4),
		ABI_FIELD(head, is.notice.module, 8, 8),
		ABI_FIELD(head, is.notice.flags, 12, 12),
		ABI_FIELD(head, descriptors, 16, 16),
		ABI_FIELD(head, tail_size, 20, 20),
	},
};

static const struct abi_layout answer_layout = {
	.size = { ABI_MAX_ANSWER, 36 },
	.fields = {
		ABI_FIELD(abi_answer, type, 0, 0),
		ABI_FIELD(abi_answer, ret_code, 4, 4),
		ABI_FIELD(abi_answer, value, 8, 8),
	},
};

static const struct abi_layout *find_layout(uint32_t type)
{
	if (type == TALLY_ABI_KEY)
		return &key_layout;
	if (type == TALLY_ABI_ENUM)
		return &enum_layout;
	return type >> 16 == TALLY_ABI_PROGRAM >> 16 ? &notice_layout : NULL;
}

bool abi_is_notice(const void *bytes)
{
	uint32_t type;

	memcpy(&type, bytes, sizeof(type));
	return find_layout(type) == &notice_layout;
}

/* Where the tail starts, or 0 if the head makes no sense. */
static size_t tail_offset(const struct head *head, uint32_t version)
{
	size_t size = abi_layout_size(find_layout(head->is.type), version);

	if (head->is.type == TALLY_ABI_ENUM)
		return head->tail_size <= MAX_ENUM_ENTRIES_SIZE ? size : 0;
	if (head->tail_size > TALLY_ABI_TEXT_SIZE)
		return 0;
	if (head->is.type != TALLY_ABI_KEY)
		return head->length >= size && head->length <= MAX_NOTICE_LENGTH ? head->length : 0;
	if (head->is.key.dimension >= TALLY_ABI_MAX_DIMENSIONS)
		return 0;
	return size + head->is.key.dimension * sizeof(uint64_t);
}

static const void *describe_tail(struct head *head)
{
	const char *text;

	if (head->is.type == TALLY_ABI_ENUM) {
		head->tail_size = head->is.enumeration.size;
		return head->is.enumeration.entries;
	}
	text = (head->is.type == TALLY_ABI_KEY ? head->is.key.text : head->is.notice.name) ?: "";
	head->tail_size = (uint32_t)strnlen(text, TALLY_ABI_TEXT_SIZE) + 1;
	return text;
}

int abi_notification_encode(uint32_t version, const struct abi_notification *notification,
			    unsigned char head[ABI_MAX_NOTIFICATION_HEAD], struct iovec parts[2])
{
	const struct abi_layout *layout = find_layout(notification->type);
	struct head fixed = { .is = *notification };
	const void *tail;
	size_t offset;

	if (!layout)
		return -EINVAL;
	tail = describe_tail(&fixed);
	fixed.length = (uint32_t)abi_layout_size(layout, version);
	fixed.descriptors = notification->type == TALLY_ABI_MODULE && notification->notice.fd >= 0;
	offset = tail_offset(&fixed, version);
	if (offset == 0)
		return fixed.tail_size > TALLY_ABI_TEXT_SIZE ? -ENAMETOOLONG : -EINVAL;
	abi_pack(layout, version, &fixed, head);
	memcpy(head + fixed.length, notification->key.indexes, offset - fixed.length);
	parts[0] = (struct iovec){ head, offset };
	parts[1] = (struct iovec){ (void *)tail, fixed.tail_size };
	return 0;
}

/* Returns as abi_notification_size() does. */
static ssize_t decode_head(uint32_t version, const void *bytes, size_t size, struct head *head)
{
	const struct abi_layout *layout = &notice_layout;
	size_t offset;

	memset(head, 0, sizeof(*head));
	if (size >= sizeof(head->is.type)) {
		memcpy(&head->is.type, bytes, sizeof(head->is.type));
		layout = find_layout(head->is.type);
	}
	if (!layout)
		return -EPROTO;
	if (size < abi_layout_size(layout, version))
		return (ssize_t)abi_layout_size(layout, version);
	if (abi_unpack(layout, version, bytes, head))
		return -EPROTO;
	offset = tail_offset(head, version);
	return offset ? (ssize_t)(offset + head->tail_size) : -EPROTO;
}

ssize_t abi_notification_size(uint32_t version, const void *bytes, size_t size)
{
	struct head head;

	return decode_head(version, bytes, size, &head);
}

int abi_notification_decode(uint32_t version, const void *bytes, size_t size,
			    struct abi_notification *notification)
{
	struct head head;
	const char *tail;

	if (decode_head(version, bytes, size, &head) != (ssize_t)size)
		return -EPROTO;
	tail = (const char *)bytes + size - head.tail_size;
	if (head.is.type == TALLY_ABI_ENUM) {
		head.is.enumeration.size = head.tail_size;
		head.is.enumeration.entries = tail;
	} else if (!abi_is_text(tail, head.tail_size)) {
		return -EPROTO;
	} else if (head.is.type == TALLY_ABI_KEY) {
		size_t indexes_size = head.is.key.dimension * sizeof(uint64_t);

		memcpy(head.is.key.indexes, tail - indexes_size, indexes_size);
		head.is.key.text = tail;
	} else {
		head.is.notice.type = head.is.type;
		head.is.notice.fd = head.descriptors ? -EMFILE : -1;
		head.is.notice.name = tail;
	}
	*notification = head.is;
	return 0;
}

size_t abi_answer_size(uint32_t version)
{
	return abi_layout_size(&answer_layout, version);
}

size_t abi_answer_encode(uint32_t version, const struct abi_answer *answer,
			 unsigned char bytes[ABI_MAX_ANSWER])
{
	return abi_pack(&answer_layout, version, answer, bytes);
}

void abi_answer_decode(uint32_t version, const void *bytes, struct abi_answer *answer)
{
	abi_unpack(&answer_layout, version, bytes, answer);
}
