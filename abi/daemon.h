/* What the files of the daemon's end share. */
#pragma once

#include <stdbool.h>
#include <sys/queue.h>
#include <sys/types.h>
#include <tally/abi.h>

/* Messages taken from one socket in one dispatch, so that a talkative program stalls no other. */
#define ABI_MESSAGES_PER_TURN 64

/* One socket of a program, and the message that is arriving on it. */
struct abi_channel {
	struct tally_abi_app *app;
	int socket;	 /* -1 once closed */
	uint32_t events; /* what epoll is watching for */
	int descriptor;	 /* as abi_socket_receive() leaves it */
	unsigned char *bytes;
	size_t size;   /* of the message, once it is whole */
	size_t filled; /* with that, and any that follow it */
	size_t capacity;
	bool reads_ahead; /* or else it never reads past a message */
};

/* The size of the message that starts with these bytes, as far as they tell; or an error. */
typedef ssize_t abi_message_size(uint32_t version, const void *bytes, size_t size);

int abi_channel_watch(struct abi_channel *channel, uint32_t events);

/* Returns 0 when the channel holds a whole message, or -EAGAIN. */
int abi_channel_receive(struct abi_channel *channel, abi_message_size *size_of, int *descriptor);

/* Forgets the message, and closes a descriptor that no later one can claim. */
void abi_channel_next(struct abi_channel *channel);

/* Stops watching the socket, and returns it. */
int abi_channel_release(struct abi_channel *channel);

void abi_channel_close(struct abi_channel *channel);

enum abi_app_state {
	ABI_APP_ARRIVING, /* one socket, in `command` whichever it turns out to be */
	ABI_APP_UNPAIRED, /* the same, with its registration read */
	ABI_APP_LIVE,
	ABI_APP_GONE,
	ABI_APP_FREED, /* callers up the stack may still be looking at it */
};

struct abi_request;
TAILQ_HEAD(abi_apps, tally_abi_app);

struct tally_abi_app {
	struct tally_abi_server *server;
	struct abi_apps *list;
	TAILQ_ENTRY(tally_abi_app) link;
	enum abi_app_state state;
	bool handed_over;
	void *data;
	struct tally_abi_peer peer;
	struct tally_abi_registration registration;
	uint32_t version; /* whose framing it has */
	struct abi_channel command, notify;

	STAILQ_HEAD(, abi_request) requests; /* oldest first */
	struct abi_request *unsent;	     /* the first that is not wholly sent */
	uint32_t descriptors_in_flight;
	int64_t refused_since_ms; /* when the kernel began to refuse our descriptors, or 0 */
};

struct tally_abi_server {
	struct tally_abi_callbacks callbacks;
	void *context;
	int epoll, listener;
	/* Versions 8 and 9 too. Only their commands that take no arguments are those of 10. */
	bool takes_old_versions;
	int spare; /* given up to turn a connection away when there are no descriptors left */
	struct abi_apps newcomers, apps, freed;
	struct tally_abi_app *current; /* the one being served, which will be flushed anyway */
	unsigned holds;		       /* freed applications stay allocated while there are any */
};

int64_t abi_now_ms(void);

void abi_server_hold(struct tally_abi_server *server);
void abi_server_unhold(struct tally_abi_server *server);

/* Takes the connections that are waiting. */
void abi_server_accept(struct tally_abi_server *server);

/* Acts on the events of a socket that has no partner yet. */
void abi_newcomer_serve(struct tally_abi_app *app);

struct tally_abi_app *abi_app_new(struct tally_abi_server *server, int socket);
void abi_app_move(struct tally_abi_app *app, struct abi_apps *list);

/* Acts on the events of one of a live application's sockets. */
void abi_app_serve(struct abi_channel *channel, uint32_t events);

/* Hangs up on a live application, and tells its owner. */
void abi_app_end(struct tally_abi_app *app, int error);

/* Sends what can be sent now, and watches the socket if more is left. */
int abi_requests_flush(struct tally_abi_app *app);

/* Acts on the whole reply that the command channel holds. */
int abi_requests_take_reply(struct tally_abi_app *app);

void abi_requests_cancel(struct tally_abi_app *app, int result);
