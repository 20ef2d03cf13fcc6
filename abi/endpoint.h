/* Where programs and LTTng's session daemons meet. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define ABI_ENDPOINT_PATH_SIZE 160 /* more than a socket's, so one that is cut is never used */

enum abi_endpoint_kind {
	ABI_ENDPOINT_SYSTEM,
	ABI_ENDPOINT_USER,     /* under a home directory */
	ABI_ENDPOINT_EXPLICIT, /* in the first directory of a list with colons */
};

/* The number in an endpoint's names. */
enum abi_endpoint_generation {
	ABI_ENDPOINT_OLD = 8, /* versions 8 to 10 */
	ABI_ENDPOINT_NEW = 11,
};

struct abi_endpoint {
	enum abi_endpoint_kind kind;
	char directory[ABI_ENDPOINT_PATH_SIZE];
	char socket[ABI_ENDPOINT_PATH_SIZE];
	char wait_object[ABI_ENDPOINT_PATH_SIZE];
};

/* The system endpoint takes no `place`. */
void abi_endpoint_locate(struct abi_endpoint *endpoint, enum abi_endpoint_kind kind,
			 const char *place, enum abi_endpoint_generation generation);

/*
 * Opens the wait object, and makes it if need be. Its first word is a futex, on which programs
 * sleep while it is 0: while no daemon listens. Others may be able to shrink the file, so leave it
 * to the kernel to touch a mapping of it. `access` is O_RDONLY or O_RDWR.
 */
int abi_endpoint_open_wait_object(const struct abi_endpoint *endpoint, int access);
