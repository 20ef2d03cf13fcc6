/*
 * Requests wait until the loop has nothing more urgent to do. One snapshot then answers them all,
 * and those that ask for the same style share one body; so a crowd costs little more than one.
 */
#include "agent/http/server.h"

#include <event2/buffer.h>
#include <event2/event.h>
#include <event2/keyvalq_struct.h>
#include <event2/listener.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "agent/http/body.h"
#include "agent/http/clients.h"
#include "agent/http/listen.h"
#include "agent/http/negotiate.h"
#include "agent/http/scrape.h"

/* No snapshot is taken while more than this is still to be sent. */
#define MOST_UNSENT_BYTES ((size_t)256 << 20)

static const struct timeval at_once, wait_for_room = { .tv_sec = 1 };
static const struct timeval wait_for_descriptors = { .tv_usec = 100000 };

struct http_server {
	struct event_base *base;
	struct evhttp *http;
	struct event *answer, *make_room, *stop;
	struct clients clients;
	struct scraper scraper;
	size_t unsent;
	pthread_t thread;
	bool is_running;
};

/* A header that comes several times is one list. The caller frees it. */
static char *header_of(struct evhttp_request *request, const char *name)
{
	struct buffer list = { 0 };
	struct evkeyval *header;

	buffer_add_text(&list, "");
	TAILQ_FOREACH(header, evhttp_request_get_input_headers(request), next)
	{
		if (evutil_ascii_strcasecmp(header->key, name) == 0) {
			buffer_add_text(&list, ",");
			buffer_add_text(&list, header->value);
		}
	}
	return list.bytes;
}

/* Chooses it, and says so in the reply's headers. */
static struct body_style agree_style(struct evhttp_request *request)
{
	struct evkeyvalq *headers = evhttp_request_get_output_headers(request);
	char *formats = header_of(request, "Accept"),
	     *codings = header_of(request, "Accept-Encoding");
	struct body_style style = { negotiate_format(formats), negotiate_gzip(codings) };

	evhttp_add_header(headers, "Content-Type",
			  style.format == FORMAT_OPENMETRICS
				  ? "application/openmetrics-text; version=1.0.0; charset=utf-8"
				  : "text/plain; version=0.0.4; charset=utf-8");
	if (style.gzip)
		evhttp_add_header(headers, "Content-Encoding", "gzip");
	evhttp_add_header(headers, "Vary", "Accept, Accept-Encoding");
	free(formats);
	free(codings);
	return style;
}

static void on_sent(const void *bytes, size_t size, void *context)
{
	struct body *body = context;
	struct http_server *server = body->owner;

	(void)bytes, (void)size;
	server->unsent -= body_release(body);
	if (server->unsent <= MOST_UNSENT_BYTES && evtimer_pending(server->make_room, NULL)) {
		evtimer_del(server->make_room);
		evtimer_add(server->answer, &at_once);
	}
}

static void answer_all(struct http_server *server, const struct snapshot *snapshot)
{
	struct body *bodies[FORMAT_COUNT][2] = { 0 };
	struct client *client;

	TAILQ_FOREACH(client, &server->clients.list, link)
	{
		struct body_style style;
		struct body **body;

		if (!client->request)
			continue;
		style = agree_style(client->request);
		body = &bodies[style.format][style.gzip];
		if (!*body) {
			*body = body_new(snapshot, style, server);
			server->unsent += (*body)->data.size;
		}
		(*body)->references++;
		evbuffer_add_reference(evhttp_request_get_output_buffer(client->request),
				       (*body)->data.bytes, (*body)->data.size, on_sent, *body);
		client_reply(client, HTTP_OK);
	}
}

static void on_answer(evutil_socket_t fd, short what, void *context)
{
	struct http_server *server = context;
	struct snapshot snapshot = { 0 };

	(void)fd, (void)what;
	if (server->unsent > MOST_UNSENT_BYTES) {
		if (!evtimer_pending(server->make_room, NULL))
			evtimer_add(server->make_room, &wait_for_room);
		return;
	}
	scraper_read(&server->scraper, &snapshot);
	vector_push(&snapshot.measures,
		    (struct snapshot_measure){
			    "tally_agent_cut_scrapes",
			    "Scrapes that were cut off for being too slow or too many.",
			    SNAPSHOT_COUNTER, server->clients.cut });
	answer_all(server, &snapshot);
	snapshot_free(&snapshot);
}

static void on_make_room(evutil_socket_t fd, short what, void *context)
{
	struct http_server *server = context;

	(void)fd, (void)what;
	while (server->unsent > MOST_UNSENT_BYTES && clients_cut_slowest(&server->clients))
		;
	evtimer_add(server->answer, &at_once);
}

static void on_metrics(struct evhttp_request *request, void *context)
{
	struct http_server *server = context;
	struct client *client = clients_take_request(&server->clients, request);

	if (evhttp_request_get_command(request) == EVHTTP_REQ_HEAD) {
		agree_style(request);
		client_reply(client, HTTP_OK);
	} else {
		evtimer_add(server->answer, &at_once);
	}
}

static void on_other_path(struct evhttp_request *request, void *context)
{
	struct http_server *server = context;

	evhttp_add_header(evhttp_request_get_output_headers(request), "Content-Type", "text/plain");
	if (evhttp_request_get_command(request) != EVHTTP_REQ_HEAD)
		evbuffer_add_printf(evhttp_request_get_output_buffer(request),
				    "Tally serves /metrics.\n");
	client_reply(clients_take_request(&server->clients, request), HTTP_NOTFOUND);
}

static void resume_accepting(evutil_socket_t fd, short what, void *listener)
{
	(void)fd, (void)what;
	evconnlistener_enable(listener);
}

/* A connection that cannot be accepted stays ready, and would keep the loop spinning. */
static void pause_accepting(struct evconnlistener *listener, void *context)
{
	(void)context;
	evconnlistener_disable(listener);
	event_base_once(evconnlistener_get_base(listener), -1, EV_TIMEOUT, resume_accepting,
			listener, &wait_for_descriptors);
}

static void accept_from(struct http_server *server, int fd)
{
	struct evconnlistener *listener = alloc_checked(evconnlistener_new(
		server->base, NULL, NULL, LEV_OPT_CLOSE_ON_FREE | LEV_OPT_CLOSE_ON_EXEC, 0, fd));
	char *address = listen_address_of(fd);

	evconnlistener_set_error_cb(listener, pause_accepting);
	alloc_checked(evhttp_bind_listener(server->http, listener));
	daemon_log("serving http://%s/metrics", address);
	free(address);
}

static void on_stop(evutil_socket_t fd, short what, void *base)
{
	(void)fd, (void)what;
	event_base_loopbreak(base);
}

static int open_loop(struct http_server *server, struct error *error)
{
	int stop;

	server->base = event_base_new();
	stop = server->base ? eventfd(0, EFD_CLOEXEC) : -1;
	if (stop < 0)
		return error_from_errno(error, "cannot start the loop for HTTP");
	server->stop = alloc_checked(event_new(server->base, stop, EV_READ, on_stop, server->base));
	event_add(server->stop, NULL);
	server->answer = alloc_checked(evtimer_new(server->base, on_answer, server));
	server->make_room = alloc_checked(evtimer_new(server->base, on_make_room, server));
	server->http = alloc_checked(evhttp_new(server->base));
	evhttp_set_allowed_methods(server->http, EVHTTP_REQ_GET | EVHTTP_REQ_HEAD);
	evhttp_set_cb(server->http, "/metrics", on_metrics, server);
	evhttp_set_gencb(server->http, on_other_path, server);
	clients_watch(&server->clients, server->http);
	return 0;
}

static void *run(void *context)
{
	struct http_server *server = context;

	pthread_setname_np(pthread_self(), "tally-http");
	event_base_dispatch(server->base);
	return NULL;
}

static int serve(struct http_server *server, const listen_sockets *sockets, struct error *error)
{
	int err;

	vector_each(fd, sockets)
		accept_from(server, *fd);
	err = -pthread_create(&server->thread, NULL, run, server);
	server->is_running = !err;
	return err ? error_set(error, err, "cannot start the thread for HTTP: %s", strerror(-err))
		   : 0;
}

int http_start(const struct daemon *daemon, struct open_maps *open, struct http_server **out,
	       struct error *error)
{
	const char *address = daemon->options->listen;
	listen_sockets sockets = { 0 };
	int err;

	*out = NULL;
	if (address && strcmp(address, "none") == 0)
		return 0;
	err = listen_on(address ? address : HTTP_DEFAULT_ADDRESS, &sockets, error);
	/* Each user may have an agent, and only one of them can have the default. */
	if (err && !address)
		daemon_log(
			"%s; going on without /metrics, for which --listen can name another port",
			error->text);
	if (err)
		return address ? err : 0;
	*out = xcalloc(1, sizeof(**out));
	err = scraper_open(&(*out)->scraper, daemon, open, error);
	err = err ?: open_loop(*out, error);
	err = err ?: serve(*out, &sockets, error);
	vector_free(&sockets);
	return err;
}

void http_stop(struct http_server *server)
{
	if (!server)
		return;
	if (server->is_running) {
		eventfd_write(event_get_fd(server->stop), 1);
		pthread_join(server->thread, NULL);
	}
	if (server->http) {
		int stop = event_get_fd(server->stop);

		evhttp_free(server->http);
		event_free(server->make_room);
		event_free(server->answer);
		event_free(server->stop);
		close(stop);
	}
	if (server->base)
		event_base_free(server->base);
	scraper_close(&server->scraper);
	free(server);
}
