#include "agent/daemon/control.h"

#include <errno.h>
#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <sys/queue.h>
#include <sys/socket.h>
#include <unistd.h>

#include "agent/agent.h"
#include "agent/daemon/internal.h"

#define SILENCE_SECONDS 10	   /* of a client, in the middle of a request or reply */
#define RETRY_NS (100 * NS_PER_MS) /* to accept, when there was no descriptor for it */

struct client {
	struct control *control;
	struct bufferevent *stream;
	LIST_ENTRY(client) link;
};

struct control {
	struct daemon *daemon;
	char *path;
	struct event *listener, *retry;
	LIST_HEAD(, client) clients;
};

static void drop(struct client *client)
{
	LIST_REMOVE(client, link);
	bufferevent_free(client->stream);
	free(client);
}

static void reply(void *context, const struct daemon_result *result)
{
	struct client *client = context;
	struct buffer packed = { 0 };

	pack_number(&packed, -result->err);
	pack_text(&packed, result->message);
	pack_rule_list(&packed, result->rules);
	pack_rule_list(&packed, result->removed);
	event_base_update_cache_time(client->control->daemon->base);
	if (bufferevent_write(client->stream, packed.bytes, packed.size))
		drop(client);
	free(packed.bytes);
}

static void reply_with_status(struct client *client, bool is_json)
{
	struct error error;
	char *text = NULL;
	int err = status_describe(client->control->daemon, is_json, &text, &error);

	reply(client, &(struct daemon_result){ .err = err, .message = err ? error.text : text });
	free(text);
}

static void serve(struct client *client, struct unpacker *request)
{
	struct daemon *daemon = client->control->daemon;
	bool is_ours = unpack_number(request) == REQUEST_VERSION;
	enum request_kind kind = (enum request_kind)unpack_up_to(request, REQUEST_STATUS_JSON);
	struct rule_list typed = { 0 };

	unpack_rule_list(request, &typed);
	if (!is_ours || request->failed)
		reply(client,
		      &(struct daemon_result){
			      .err = -EPROTO,
			      .message = "the agent is another version of tally; restart it" });
	else if (kind == REQUEST_RULES)
		reply(client, &(struct daemon_result){ .message = "", .rules = &daemon->rules });
	else if (kind == REQUEST_STATUS || kind == REQUEST_STATUS_JSON)
		reply_with_status(client, kind == REQUEST_STATUS_JSON);
	else
		change_begin(daemon, kind, &typed, reply, client);
	rule_list_free(&typed);
}

static void on_input(struct bufferevent *stream, void *client)
{
	if (evbuffer_get_length(bufferevent_get_input(stream)) > REQUEST_MAX_SIZE)
		drop(client);
}

static void on_written(struct bufferevent *stream, void *client)
{
	(void)stream;
	drop(client);
}

/* From the end of the request until the reply, the stream has no events, so the client stays. */
static void on_end(struct bufferevent *stream, short what, void *client)
{
	struct evbuffer *input = bufferevent_get_input(stream);
	size_t size = evbuffer_get_length(input);
	const char *bytes = (const char *)evbuffer_pullup(input, -1);

	if (what == (BEV_EVENT_READING | BEV_EVENT_EOF) && bytes)
		serve(client, &(struct unpacker){ .at = bytes, .end = bytes + size });
	else
		drop(client);
}

static void welcome(struct control *control, int fd)
{
	const struct timeval silence = { .tv_sec = SILENCE_SECONDS };
	struct client *client = xcalloc(1, sizeof(*client));

	client->control = control;
	client->stream = alloc_checked(
		bufferevent_socket_new(control->daemon->base, fd, BEV_OPT_CLOSE_ON_FREE));
	LIST_INSERT_HEAD(&control->clients, client, link);
	bufferevent_setcb(client->stream, on_input, on_written, on_end, client);
	bufferevent_set_timeouts(client->stream, &silence, &silence);
	bufferevent_enable(client->stream, EV_READ);
}

static bool is_admitted(int fd)
{
	struct ucred peer;
	socklen_t size = sizeof(peer);

	return getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 &&
	       (peer.uid == geteuid() || peer.uid == 0);
}

static void on_arrival(int listener, short what, void *context)
{
	struct control *control = context;
	struct timeval delay = clock_timeval(RETRY_NS);
	int fd = accept4(listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);

	(void)what;
	if (fd >= 0 && is_admitted(fd)) {
		welcome(control, fd);
	} else if (fd >= 0) {
		close(fd);
		agent_count_refusal(control->daemon->agent, -EACCES);
		daemon_take_measures(control->daemon);
	} else if (errno != EAGAIN) {
		event_del(control->listener);
		event_add(control->retry, &delay);
	}
}

static void on_retry(int fd, short what, void *context)
{
	(void)fd, (void)what;
	event_add(((struct control *)context)->listener, NULL);
}

int control_start(struct daemon *daemon, struct control **out, struct error *error)
{
	char *path = request_socket_path();
	int fd = tally_abi_listen(path);
	struct control *control;

	if (fd < 0) {
		error_set(error, fd, "cannot listen on %s: %s", path, strerror(-fd));
		free(path);
		return fd;
	}
	control = *out = xcalloc(1, sizeof(*control));
	control->daemon = daemon;
	control->path = path;
	control->listener =
		daemon_watch(daemon, fd, EV_READ | EV_PERSIST, on_arrival, control, NULL);
	control->retry = alloc_checked(evtimer_new(daemon->base, on_retry, control));
	return 0;
}

void control_stop(struct control *control)
{
	struct client *client, *next;
	int listener;

	if (!control)
		return;
	unlink(control->path);
	for (client = LIST_FIRST(&control->clients); client; client = next) {
		struct evbuffer *output = bufferevent_get_output(client->stream);

		/* The loop has ended, so what a reply does not get now it never will. */
		next = LIST_NEXT(client, link);
		send(bufferevent_getfd(client->stream), evbuffer_pullup(output, -1),
		     evbuffer_get_length(output), MSG_NOSIGNAL);
		drop(client);
	}
	listener = event_get_fd(control->listener);
	event_free(control->listener);
	event_free(control->retry);
	close(listener);
	free(control->path);
	free(control);
}
