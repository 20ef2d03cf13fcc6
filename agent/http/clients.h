/* The connections of an evhttp server, which by itself bounds neither their number nor their life.
 */
#pragma once

#include <event2/http.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/queue.h>

struct client {
	struct evhttp_request *request; /* that awaits its reply, or NULL */

	/* Private. */
	struct clients *all;
	TAILQ_ENTRY(client) link;
	struct bufferevent *stream;
	struct evhttp_connection *connection;
	struct evbuffer_cb_entry *on_output;
	struct event *timer;
};

struct clients {
	TAILQ_HEAD(, client) list; /* the one that has been silent for longest comes first */
	size_t count;
	uint64_t cut; /* those that lost a reply */
};

/* Takes charge of the server's connections. The list is empty again after evhttp_free(). */
void clients_watch(struct clients *clients, struct evhttp *http);

/* Notes that a request has arrived whole, and gives its client, whose time starts again. */
struct client *clients_take_request(struct clients *clients, struct evhttp_request *request);

/* Sends the client's request its reply, of which the headers and the body have been set. */
void client_reply(struct client *client, int code);

/* Hangs up on the one that has left a reply unread for longest. Returns false if there is none. */
bool clients_cut_slowest(struct clients *clients);
