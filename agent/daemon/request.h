/*
 * What commands ask of the running agent, over its control socket. A request is the version, its
 * kind and a list of rules; the reply is an errno, a text and a list of rules. Each ends where its
 * sender stops writing.
 */
#pragma once

#include "agent/daemon/packing.h"
#include "agent/rule_list.h"

#define REQUEST_SOCKET "agent.control" /* in $TALLY_DIR */
#define REQUEST_VERSION 1
#define REQUEST_MAX_SIZE (256 << 20)

enum request_kind {
	REQUEST_ENABLE,
	REQUEST_DISABLE, /* each text is a name, or a whole rule */
	REQUEST_LOAD,
	REQUEST_RENEW, /* the same rules, in new maps where theirs have been removed */
	REQUEST_RULES,
	REQUEST_STATUS,
	REQUEST_STATUS_JSON,
};

struct reply {
	char *text; /* the status, or else warnings */
	struct rule_list rules, removed;
};

/* -ECONNREFUSED: no agent is running. `rules` may be NULL. Free the reply after a failure too. */
int request_send(enum request_kind kind, const struct rule_list *rules, struct reply *reply,
		 struct error *error);
void reply_free(struct reply *reply);

/* The caller frees it. */
char *request_socket_path(void);

/* Fails if that path does not fit in the address of a socket. */
int request_check_directory(struct error *error);

void pack_rule_list(struct buffer *packed, const struct rule_list *list);
void unpack_rule_list(struct unpacker *unpacker, struct rule_list *list);
