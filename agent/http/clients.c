#include "agent/http/clients.h"

#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <event2/event.h>

#include "util/alloc.h"

#define MOST_CLIENTS 128
#define MOST_HEADER_BYTES 16384
#define MOST_INPUT_BYTES (4 * (size_t)MOST_HEADER_BYTES)
#define MOST_BYTES_A_WRITE (1 << 20)
#define PATIENCE_SECONDS 70

/* For sending a request; and again for reading its reply and sending the next. */
static const struct timeval patience = { .tv_sec = PATIENCE_SECONDS };

static void forget(struct evhttp_connection *connection, void *context)
{
	struct client *client = context;
	struct evbuffer *output = bufferevent_get_output(client->stream);

	(void)connection;
	TAILQ_REMOVE(&client->all->list, client, link);
	client->all->count--;
	evbuffer_remove_cb_entry(output, client->on_output);
	/* Its reply is let go now, not whenever libevent frees the buffer. */
	evbuffer_unfreeze(output, true);
	evbuffer_drain(output, evbuffer_get_length(output));
	bufferevent_decref(client->stream);
	event_free(client->timer);
	free(client);
}

/*
 * libevent 2.1 tells of a new connection only by asking for its bufferevent, whose callbacks then
 * get the connection as their argument. Returns false, and forgets the client, if that has failed.
 */
static bool adopt(struct client *client)
{
	void *connection;

	if (client->connection)
		return true;
	bufferevent_getcb(client->stream, NULL, NULL, NULL, &connection);
	if (!connection) {
		forget(NULL, client);
		return false;
	}
	client->connection = connection;
	evhttp_connection_set_closecb(connection, forget, client);
	evtimer_add(client->timer, &patience);
	return true;
}

static bool has_unread_reply(const struct client *client)
{
	return evbuffer_get_length(bufferevent_get_output(client->stream)) > 0;
}

static void cut(struct client *client)
{
	client->all->cut += client->request || has_unread_reply(client);
	if (adopt(client))
		evhttp_connection_free(client->connection);
}

static void on_timer(evutil_socket_t fd, short what, void *context)
{
	struct client *client = context;

	(void)fd;
	if (what & EV_TIMEOUT)
		cut(client);
	else
		adopt(client);
}

static void note_activity(struct client *client)
{
	TAILQ_REMOVE(&client->all->list, client, link);
	TAILQ_INSERT_TAIL(&client->all->list, client, link);
}

static void on_output(struct evbuffer *output, const struct evbuffer_cb_info *change, void *client)
{
	(void)output;
	if (change->n_deleted)
		note_activity(client);
}

static struct bufferevent *welcome(struct event_base *base, void *context)
{
	struct client *client = xcalloc(1, sizeof(*client));
	struct clients *clients = context;

	if (clients->count == MOST_CLIENTS)
		cut(TAILQ_FIRST(&clients->list));
	TAILQ_INSERT_TAIL(&clients->list, client, link);
	clients->count++;
	client->all = clients;
	client->stream = alloc_checked(bufferevent_socket_new(base, -1, BEV_OPT_CLOSE_ON_FREE));
	bufferevent_incref(client->stream);
	bufferevent_setwatermark(client->stream, EV_READ, 0, MOST_INPUT_BYTES);
	bufferevent_set_max_single_write(client->stream, MOST_BYTES_A_WRITE);
	client->on_output = alloc_checked(
		evbuffer_add_cb(bufferevent_get_output(client->stream), on_output, client));
	/* To be adopted, before the loop next looks for input. */
	client->timer = alloc_checked(evtimer_new(base, on_timer, client));
	event_active(client->timer, EV_READ, 0);
	return client->stream;
}

void clients_watch(struct clients *clients, struct evhttp *http)
{
	TAILQ_INIT(&clients->list);
	evhttp_set_bevcb(http, welcome, clients);
	evhttp_set_max_headers_size(http, MOST_HEADER_BYTES);
	evhttp_set_max_body_size(http, 0);
}

struct client *clients_take_request(struct clients *clients, struct evhttp_request *request)
{
	struct client *client = TAILQ_FIRST(&clients->list);

	while (client->connection != evhttp_request_get_connection(request))
		client = TAILQ_NEXT(client, link);
	client->request = request;
	note_activity(client);
	evtimer_add(client->timer, &patience);
	return client;
}

void client_reply(struct client *client, int code)
{
	evhttp_send_reply(client->request, code, NULL, NULL);
	client->request = NULL;
	/* evhttp would take a client that has shut down its sending side for one that has left. */
	bufferevent_disable(client->stream, EV_READ);
}

bool clients_cut_slowest(struct clients *clients)
{
	struct client *client = TAILQ_FIRST(&clients->list);

	while (client && !has_unread_reply(client))
		client = TAILQ_NEXT(client, link);
	if (client)
		cut(client);
	return client;
}
