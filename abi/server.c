#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <time.h>
#include <unistd.h>

#include "abi/daemon.h"
#include "abi/layout.h"

#define SOCKETS_PER_DISPATCH 64

int64_t abi_now_ms(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

/* A shorter struct is extended with zeroes; a longer one must end in them. */
static int copy_callbacks(struct tally_abi_callbacks *copy, const struct tally_abi_callbacks *given)
{
	if (!given)
		return 0;
	if (given->size < sizeof(given->size))
		return -EINVAL;
	if (given->size > sizeof(*copy) && !abi_is_zero(given + 1, given->size - sizeof(*copy)))
		return -E2BIG;
	memcpy(copy, given, given->size < sizeof(*copy) ? given->size : sizeof(*copy));
	return 0;
}

static int watch_listener(struct tally_abi_server *server)
{
	struct epoll_event event = { .events = EPOLLIN, .data.ptr = NULL };
	int flags = fcntl(server->listener, F_GETFL);
	int err;

	if (flags < 0 || fcntl(server->listener, F_SETFL, flags | O_NONBLOCK) != 0)
		return -errno;
	server->epoll = epoll_create1(EPOLL_CLOEXEC);
	if (server->epoll < 0)
		return -errno;
	if (epoll_ctl(server->epoll, EPOLL_CTL_ADD, server->listener, &event) == 0) {
		server->spare = fcntl(server->listener, F_DUPFD_CLOEXEC, 0);
		if (server->spare >= 0)
			return 0;
	}
	err = -errno;
	close(server->epoll);
	return err;
}

int tally_abi_server_new(int listener, const struct tally_abi_callbacks *callbacks, void *context,
			 struct tally_abi_server **result)
{
	struct tally_abi_server *server = calloc(1, sizeof(*server));
	int err;

	if (!server)
		return -ENOMEM;
	server->context = context;
	server->listener = listener;
	TAILQ_INIT(&server->newcomers);
	TAILQ_INIT(&server->apps);
	TAILQ_INIT(&server->freed);
	err = copy_callbacks(&server->callbacks, callbacks) ?: watch_listener(server);
	if (err) {
		free(server);
		return err;
	}
	*result = server;
	return 0;
}

void tally_abi_server_free(struct tally_abi_server *server)
{
	if (!server)
		return;
	while (!TAILQ_EMPTY(&server->apps))
		tally_abi_app_free(TAILQ_FIRST(&server->apps));
	while (!TAILQ_EMPTY(&server->newcomers))
		tally_abi_app_free(TAILQ_FIRST(&server->newcomers));
	if (server->spare >= 0)
		close(server->spare);
	close(server->epoll);
	close(server->listener);
	free(server);
}

int tally_abi_server_fd(const struct tally_abi_server *server)
{
	return server->epoll;
}

void abi_server_hold(struct tally_abi_server *server)
{
	server->holds++;
}

void abi_server_unhold(struct tally_abi_server *server)
{
	struct tally_abi_app *app = TAILQ_FIRST(&server->freed);

	if (--server->holds > 0)
		return;
	TAILQ_INIT(&server->freed);
	while (app) {
		struct tally_abi_app *next = TAILQ_NEXT(app, link);

		free(app->command.bytes);
		free(app->notify.bytes);
		free(app);
		app = next;
	}
}

/* Earlier events of the batch may have closed the socket. */
static void serve(struct abi_channel *channel, uint32_t events)
{
	if (channel->socket < 0)
		return;
	if (channel->app->state == ABI_APP_LIVE)
		abi_app_serve(channel, events);
	else
		abi_newcomer_serve(channel->app);
}

int tally_abi_server_dispatch(struct tally_abi_server *server, int timeout_ms)
{
	struct epoll_event events[SOCKETS_PER_DISPATCH];
	int count = epoll_wait(server->epoll, events, SOCKETS_PER_DISPATCH, timeout_ms);

	if (count < 0)
		return -errno;
	abi_server_hold(server);
	for (int i = 0; i < count; i++) {
		if (events[i].data.ptr)
			serve(events[i].data.ptr, events[i].events);
		else
			abi_server_accept(server);
	}
	abi_server_unhold(server);
	return count;
}
