/*
 * Life under a daemon: the runtime's thread keeps connected to it, and obeys its commands.
 *
 * A thread of the program that has new modules makes a *request*, and waits a bounded time for the
 * listener to have served it.
 */
#pragma once

#include "runtime/control/controller.h"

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

	/* Optional. The second sleeps until a daemon may have come, or gives false if it cannot. */
	bool (*may_connect)(void);
	bool (*await_daemon)(int timeout_ms);

	/* Optional. The listener then connects only once, and calls this before it ends. */
	void (*ended)(struct controller *daemon);
};

#define LISTENER_PATIENCE_MS 3000 /* as in LTTng-UST */
#define LISTENER_MAX_DAEMONS 2

/* Before the start: where a second daemon may listen, to be served at the same time. */
void listener_add(const char *address);

/* Both must last. Makes the first request; see listener_request(). */
bool listener_start(const char *address, const struct listener_manner *manner);

/* The same, but waits as long whether or not the daemon says a word; -1 is for ever. */
bool listener_start_within(const char *address, const struct listener_manner *manner,
			   int timeout_ms);

/* The same for a program that is running already, and so waits for nothing. */
bool listener_join(const char *address, const struct listener_manner *manner);

/* After a fork or thread_stop(). Returns once the listener has tried to connect. */
void listener_restart(void);

/* Gives whether a daemon has served it. */
bool listener_request(void);

/* For the manner: the latest request, and saying that all up to one have been served. */
uint32_t listener_latest_request(void);
void listener_serve(uint32_t request);

/* Whether each daemon that is connected has sent REGISTER_DONE. */
bool listener_is_set_up(void);
