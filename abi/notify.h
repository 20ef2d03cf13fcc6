/* Messages of the notify socket as bytes: the program's notifications and the daemon's answers. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>
#include <sys/uio.h>
#include <tally/abi.h>

#define ABI_MAX_NOTIFICATION_HEAD 324
#define ABI_MIN_NOTICE 24
#define ABI_MAX_ANSWER 48

/* Counting has no use for an enumeration, but liblttng-ust insists on declaring it. */
struct abi_enumeration {
	uint32_t session;
	char name[TALLY_ABI_NAME_SIZE];
	uint32_t size;
	const void *entries;
};

struct abi_notification {
	uint32_t type; /* enum tally_abi_notification_type, or that of a notice we do not know */
	union {
		struct tally_abi_key key;
		struct abi_enumeration enumeration;
		struct tally_abi_notice notice; /* decoded, its fd is -EMFILE if one was sent */
	};
};

/* The message is the two parts in turn. The first is in `head`, the second is not copied. */
int abi_notification_encode(uint32_t version, const struct abi_notification *notification,
			    unsigned char head[ABI_MAX_NOTIFICATION_HEAD], struct iovec parts[2]);

/* The size of the message that starts with these `size` bytes, as far as they tell; or -EPROTO. */
ssize_t abi_notification_size(uint32_t version, const void *bytes, size_t size);

/* Whether the message that starts with these ABI_MIN_NOTICE bytes is one of our notices. */
bool abi_is_notice(const void *bytes);

/* Decodes a whole message, into which its strings then point. */
int abi_notification_decode(uint32_t version, const void *bytes, size_t size,
			    struct abi_notification *notification);

/* To KEY or ENUM. */
struct abi_answer {
	uint32_t type;
	int32_t ret_code;
	uint64_t value;
};

size_t abi_answer_size(uint32_t version);
size_t abi_answer_encode(uint32_t version, const struct abi_answer *answer,
			 unsigned char bytes[ABI_MAX_ANSWER]);
void abi_answer_decode(uint32_t version, const void *bytes, struct abi_answer *answer);
