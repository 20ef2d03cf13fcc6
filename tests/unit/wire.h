/* What the tests of the wire protocol share. */
#pragma once

#include <stdbool.h>
#include <stdio.h>

#include "abi/link.h"
#include "tests/unit/unit.h"

#define PATIENCE_MS 20000

/* Compares two stretches of bytes, sizes included. */
#define assert_bytes(bytes, size, expected, expected_size) \
	do {                                               \
		ck_assert_uint_eq(size, expected_size);    \
		ck_assert_mem_eq(bytes, expected, size);   \
	} while (0)

/* One send or receive in a file of captured traffic, or one image of a file. */
struct capture_record {
	char socket[8], direction[4];
	char case_name[128]; /* from the latest "# case:" line */
	bool has_descriptor;
	size_t size;
	unsigned char bytes[8192];
};

/* Skips the test without the public samples. */
FILE *open_capture(const char *name);

/* The record starts out zeroed, and is passed again for the next. */
bool read_record(FILE *capture, struct capture_record *record);

/* A file of zeroes. */
int new_file(size_t size);

size_t count_descriptors(void);

/* An application's link, and the daemon's ends of its sockets as another. */
void link_pair(uint32_t version, struct abi_link *app, struct abi_link *daemon);

/* A server in the scratch directory, and a link to it that has not registered yet. */
struct tally_abi_server *start_server(const struct tally_abi_callbacks *callbacks, void *context);
struct abi_link connect_link(uint32_t version);
void close_link(const struct abi_link *link);

/* Dispatches until there is nothing to do. */
void settle(struct tally_abi_server *server);

/* In pieces of at most that size, with the descriptor, if not -1, on the first. */
void send_pieces(int socket, const void *bytes, size_t size, size_t piece, int fd);

/* Takes all that has arrived. Counts the descriptors among it, and closes them. */
size_t drain(int socket, unsigned char *bytes, size_t size, size_t *descriptors);
