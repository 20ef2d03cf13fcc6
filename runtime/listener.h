/*
 * Life under a daemon: the runtime's thread keeps connected to it, and obeys its commands.
 *
 * A thread of the program that has new modules makes a *request*, and waits a bounded time for the
 * listener to have served it.
 */
#pragma once

#include "runtime/controller.h"

/* What differs between our agent and a daemon that knows only upstream's ABI. */
struct listener_manner {
	uint32_t version;
	uint32_t (*registration_flags)(void);
	int silence_ms; /* how long a request waits for a daemon that has not said a word */

	/* On the listener's thread. Those that fail end the connection. */
	int (*connected)(struct controller *daemon);
	int (*requested)(struct controller *daemon);
	void (*setup_finished)(struct controller *daemon);
	void (*disconnected)(struct controller *daemon);
};

#define LISTENER_PATIENCE_MS 3000 /* as in LTTng-UST */

/* Both must last. Makes the first request; see listener_request(). */
bool listener_start(const char *address, const struct listener_manner *manner);

/* After a fork or thread_stop(). Returns once the listener has tried to connect. */
void listener_restart(void);

/* Gives whether a daemon has served it. */
bool listener_request(void);

/* For the manner: the latest request, and saying that all up to one have been served. */
uint32_t listener_latest_request(void);
void listener_serve(uint32_t request);
