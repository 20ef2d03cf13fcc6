#include <errno.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "abi/daemon.h"
#include "abi/socket.h"

#define USUAL_CAPACITY 512

int abi_channel_watch(struct abi_channel *channel, uint32_t events)
{
	struct epoll_event event = { .events = events, .data.ptr = channel };
	int operation = channel->events ? EPOLL_CTL_MOD : EPOLL_CTL_ADD;

	if (events == channel->events)
		return 0;
	if (epoll_ctl(channel->app->server->epoll, operation, channel->socket, &event) != 0)
		return -errno;
	channel->events = events;
	return 0;
}

static int reserve(struct abi_channel *channel, size_t size)
{
	size_t capacity = size > USUAL_CAPACITY ? size : USUAL_CAPACITY;
	unsigned char *bytes;

	if (size <= channel->capacity)
		return 0;
	bytes = realloc(channel->bytes, capacity);
	if (!bytes)
		return -ENOMEM;
	channel->bytes = bytes;
	channel->capacity = capacity;
	return 0;
}

int abi_channel_receive(struct abi_channel *channel, abi_message_size *size_of, int *descriptor)
{
	for (;;) {
		uint32_t version = channel->app->version;
		ssize_t whole = size_of(version, channel->bytes, channel->size);
		ssize_t received;

		if (whole < 0)
			return (int)whole;
		if ((size_t)whole == channel->size)
			return 0;
		if (reserve(channel, (size_t)whole))
			return -ENOMEM;
		received = abi_socket_receive(channel->socket, channel->bytes + channel->size,
					      (size_t)whole - channel->size, descriptor);
		if (received < 0)
			return (int)received;
		channel->size += (size_t)received;
	}
}

void abi_channel_next(struct abi_channel *channel)
{
	if (channel->descriptor >= 0)
		close(channel->descriptor);
	channel->descriptor = -1;
	channel->size = 0;
	if (channel->capacity > USUAL_CAPACITY) {
		free(channel->bytes);
		channel->bytes = NULL;
		channel->capacity = 0;
	}
}

/* Closing alone would not end the watch while a forked child has the socket too. */
int abi_channel_release(struct abi_channel *channel)
{
	int socket = channel->socket;

	if (channel->events)
		epoll_ctl(channel->app->server->epoll, EPOLL_CTL_DEL, socket, NULL);
	channel->events = 0;
	channel->socket = -1;
	return socket;
}

/* The message stays, since a callback may be reading it. */
void abi_channel_close(struct abi_channel *channel)
{
	if (channel->socket >= 0)
		close(abi_channel_release(channel));
	if (channel->descriptor >= 0)
		close(channel->descriptor);
	channel->descriptor = -1;
}
