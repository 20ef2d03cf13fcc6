/*
 * Commands and replies as bytes, in versions 10 and 11.
 *
 * A command is a header, whose size the version fixes, and then what its *frame* says: maybe a
 * pause for an acknowledgement, maybe a payload, maybe descriptors.
 */
#pragma once

#include <stdbool.h>
#include <sys/types.h>
#include <tally/abi.h>

#include "abi/layout.h"

#define ABI_MAX_HEADER 612
#define ABI_MAX_PAYLOAD 131072
#define ABI_MAX_REPLY 1132

struct abi_frame {
	uint64_t payload_size;
	bool acknowledged; /* the payload waits for an empty reply */
	bool descriptor; /* one comes with the payload's first byte or, with a carrier, after it */
	bool carrier;	 /* a zero byte follows the payload, for descriptors to travel on */
};

size_t abi_header_size(uint32_t version);

/* Empties the command but for its handle and type, and says what follows the header. */
void abi_header_decode(uint32_t version, const void *header, struct tally_abi_command *command,
		       struct abi_frame *frame);

/*
 * Checks and decodes the arguments, after abi_header_decode(). Strings point into the payload.
 * The error is the one to reply with.
 */
int abi_command_decode(uint32_t version, const void *header, const void *payload, size_t size,
		       struct tally_abi_command *command);

/*
 * Checks a command, and returns the size of its header, payload and carrier together. Writes them
 * unless `bytes` is NULL.
 */
ssize_t abi_command_encode(uint32_t version, const struct tally_abi_command *command, void *bytes,
			   struct abi_frame *frame);

int abi_counter_check(const struct tally_abi_counter *counter);

/* Sets both codes from a new handle, 0 or a negative errno, once the type is set; and back. */
void abi_reply_set_result(struct tally_abi_reply *reply, int result);
int abi_reply_result(const struct tally_abi_reply *reply);

/* The size of the reply that starts with these `size` bytes, as far as they tell. */
size_t abi_reply_size(uint32_t version, const void *bytes, size_t size);

size_t abi_reply_encode(uint32_t version, const struct tally_abi_reply *reply,
			unsigned char bytes[ABI_MAX_REPLY]);
int abi_reply_decode(uint32_t version, const void *bytes, struct tally_abi_reply *reply);
