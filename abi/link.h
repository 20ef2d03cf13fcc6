/*
 * The application's end of the protocol. It allocates nothing and keeps no state of its own.
 *
 * Signals do not disturb these calls, and they raise none. Except where noted, a failure means
 * that the socket is out of step and must be closed: -EPIPE if the daemon has gone, -ETIMEDOUT if
 * it is silent. The caller keeps threads from using one socket at once.
 */
#pragma once

#include <tally/abi.h>

#include "abi/command.h"

/* Replies that wait to go together, since each send may wake the daemon at our expense. */
struct abi_link_outbox {
	size_t size;
	unsigned char bytes[16 * ABI_MAX_REPLY];
};

struct abi_link {
	int command, notify; /* connected sockets, blocking or not; the same for a sole one */
	uint32_t version;    /* 10 or 11 */
	int timeout_ms;	     /* the longest pause within a message or before an answer; or -1 */
	struct abi_link_outbox *outbox; /* NULL, unless the daemon sends commands in bursts */
};

/* Describes this process on both sockets. `flags` are TALLY_ABI_EXTENDED and TALLY_ABI_RESUMED. */
int abi_link_register(const struct abi_link *link, uint32_t flags);

/* What a command's strings point into. It is touched only as far as commands are long. */
struct abi_link_buffer {
	unsigned char bytes[ABI_MAX_PAYLOAD];
};

struct abi_received {
	/* 0, or the negative errno to reply with; then only the handle and type mean anything. */
	int refusal;
	struct tally_abi_command command; /* its descriptor is -1 if it has none */
};

/*
 * Receives a command, which must then be given to abi_link_reply(). Returns -EAGAIN, with the
 * socket still in step, if none began within `idle_ms`.
 */
int abi_link_receive(const struct abi_link *link, int idle_ms, struct abi_link_buffer *buffer,
		     struct abi_received *received);

/*
 * Closes the command's descriptor, unless that has been set to -1, and answers with a new handle,
 * 0 or a negative errno. `details` is NULL, or has its union filled in.
 */
int abi_link_reply(const struct abi_link *link, struct tally_abi_command *command, int result,
		   const struct tally_abi_reply *details);

/* Sends what is in the outbox. Receiving does so before it waits or gives -EAGAIN. */
int abi_link_flush(const struct abi_link *link);

/* Gives -ENOKEY, with the socket still in step, if the daemon refuses the key. */
int abi_link_ask_key(const struct abi_link *link, const struct tally_abi_key *key, uint64_t *index);

/* The same in two halves. Answers come in order, and only a few may be due at once. */
#define ABI_MAX_KEYS_DUE 64
int abi_link_send_keys(const struct abi_link *link, const struct tally_abi_key *keys, size_t count);
int abi_link_take_index(const struct abi_link *link, uint64_t *index);

/* A tracepoint that an enabler has matched. */
struct abi_match {
	uint32_t session, counter; /* handles */
	const struct tally_abi_event *event;
	const char *provider, *name;
};

/*
 * Expands and asks for the key of each token dimension in turn, using `text` as scratch space.
 * Integer dimensions get TALLY_ABI_ANY_INDEX. A key that is refused or too long gives -ENOKEY.
 */
int abi_link_ask_indexes(const struct abi_link *link, const struct abi_match *match,
			 char text[TALLY_ABI_TEXT_SIZE],
			 uint64_t indexes[TALLY_ABI_MAX_DIMENSIONS]);

/*
 * The descriptor, which only MODULE has, stays the caller's. The name may be NULL. A name that is
 * too long gives -ENAMETOOLONG, with the socket still in step.
 */
int abi_link_notice(const struct abi_link *link, const struct tally_abi_notice *notice);
