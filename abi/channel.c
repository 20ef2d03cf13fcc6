#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "abi/daemon.h"
#include "abi/socket.h"

#define READ_AHEAD 8192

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
	unsigned char *bytes;

	if (size <= channel->capacity)
		return 0;
	bytes = realloc(channel->bytes, size);
	if (!bytes)
		return -ENOMEM;
	channel->bytes = bytes;
	channel->capacity = size;
	return 0;
}

/* Most programs are silent most of the time. */
static void drop_buffer_if_empty(struct abi_channel *channel)
{
	if (channel->filled)
		return;
	free(channel->bytes);
	channel->bytes = NULL;
	channel->capacity = 0;
}

/*
 * The kernel ends a read with the bytes that a descriptor came with, so it belongs to the last
 * message that has begun. Until that is over we read no further, or the next would be lost.
 */
int abi_channel_receive(struct abi_channel *channel, abi_message_size *size_of, int *descriptor)
{
	for (;;) {
		ssize_t whole = size_of(channel->app->version, channel->bytes, channel->filled);
		size_t end = (size_t)whole;
		ssize_t received;

		if (whole < 0)
			return (int)whole;
		if (end <= channel->filled) {
			channel->size = end;
			return 0;
		}
		if (channel->reads_ahead && channel->descriptor == -1 && end < READ_AHEAD)
			end = READ_AHEAD;
		if (reserve(channel, end))
			return -ENOMEM;
		received = abi_socket_receive(channel->socket, channel->bytes + channel->filled,
					      end - channel->filled, descriptor);
		if (received < 0) {
			drop_buffer_if_empty(channel);
			return (int)received;
		}
		channel->filled += (size_t)received;
	}
}

static void close_descriptor(struct abi_channel *channel)
{
	if (channel->descriptor >= 0)
		close(channel->descriptor);
	channel->descriptor = -1;
}

void abi_channel_next(struct abi_channel *channel)
{
	channel->filled -= channel->size;
	memmove(channel->bytes, channel->bytes + channel->size, channel->filled);
	channel->size = 0;
	if (!channel->filled)
		close_descriptor(channel);
	drop_buffer_if_empty(channel);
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
	close_descriptor(channel);
}
