/* The queue of commands to one program. */
#include <errno.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/socket.h>

#include "abi/command.h"
#include "abi/daemon.h"
#include "abi/socket.h"

#define COMMANDS_PER_SEND 64

/* The kernel limits them per user, so a stopped program must not hold many. */
#define MAX_DESCRIPTORS_IN_FLIGHT 16
#define DESCRIPTOR_PATIENCE_MS 5000

struct abi_request {
	STAILQ_ENTRY(abi_request) link;
	uint32_t handle, type;
	tally_abi_done *done;
	void *context;
	int fd; /* -1 if there is none, or once it is sent */
	bool fd_is_sent;
	size_t fd_offset; /* of the byte that it travels on */
	size_t sent;
	size_t sendable; /* less than the size while an acknowledgement is due */
	size_t size;
	unsigned char bytes[];
};

static int request_new(uint32_t version, const struct tally_abi_command *command,
		       struct abi_request **result)
{
	struct abi_frame frame;
	ssize_t encoded = abi_command_encode(version, command, NULL, &frame);
	size_t size = (size_t)encoded, header_size = abi_header_size(version);
	struct abi_request *request;

	if (encoded < 0)
		return (int)encoded;
	if (frame.descriptor && command->fd < 0)
		return -EBADF;
	request = malloc(sizeof(*request) + size);
	if (!request)
		return -ENOMEM;
	*request = (struct abi_request){
		.handle = command->handle,
		.type = command->type,
		.fd = frame.descriptor ? command->fd : -1,
		.fd_offset = frame.carrier ? size - 1 : header_size,
		.sendable = frame.acknowledged ? header_size : size,
		.size = size,
	};
	abi_command_encode(version, command, request->bytes, &frame);
	*result = request;
	return 0;
}

int tally_abi_app_send(struct tally_abi_app *app, const struct tally_abi_command *command,
		       tally_abi_done *done, void *context)
{
	struct abi_request *request = NULL;
	int err = app->state == ABI_APP_LIVE ? 0 : -EPIPE;

	if (!err)
		err = request_new(app->version, command, &request);
	if (!err && app != app->server->current)
		err = abi_channel_watch(&app->command, EPOLLIN | EPOLLOUT);
	if (err || !request) {
		free(request);
		return err;
	}
	request->done = done;
	request->context = context;
	STAILQ_INSERT_TAIL(&app->requests, request, link);
	if (!app->unsent)
		app->unsent = request;
	return 0;
}

/* liblttng-ust hangs up on a payload that arrives in pieces, as it may from a full socket. */
static bool is_pipelined(const struct tally_abi_app *app)
{
	return app->version >= 11 && app->registration.flags & TALLY_ABI_EXTENDED;
}

/*
 * Collects what one send can take. A descriptor reaches the receiver with the send's first byte,
 * so it always starts one.
 */
static size_t gather(const struct tally_abi_app *app, struct iovec *parts, int *fd)
{
	struct abi_request *request = app->unsent;
	size_t count = 0;

	for (; request && count < COMMANDS_PER_SEND; request = STAILQ_NEXT(request, link)) {
		size_t end = request->sendable;

		if (request != STAILQ_FIRST(&app->requests) && !is_pipelined(app))
			break;
		if (request->fd >= 0 && end > request->fd_offset) {
			if (request->sent == request->fd_offset &&
			    app->descriptors_in_flight < MAX_DESCRIPTORS_IN_FLIGHT)
				*fd = request->fd;
			else
				end = request->fd_offset;
		}
		if (end > request->sent)
			parts[count++] = (struct iovec){ request->bytes + request->sent,
							 end - request->sent };
		if (end < request->size)
			break;
	}
	return count;
}

static void mark_sent(struct tally_abi_app *app, size_t size, bool with_descriptor)
{
	if (with_descriptor) {
		app->unsent->fd = -1;
		app->unsent->fd_is_sent = true;
		app->descriptors_in_flight++;
		app->refused_since_ms = 0;
	}
	while (size > 0) {
		struct abi_request *request = app->unsent;
		size_t left = request->size - request->sent;
		size_t taken = size < left ? size : left;

		request->sent += taken;
		size -= taken;
		if (taken == left)
			app->unsent = STAILQ_NEXT(request, link);
	}
}

/* No event says that the user's descriptors in flight have fallen, so we keep trying a while. */
static bool may_retry_descriptor(struct tally_abi_app *app)
{
	if (!app->refused_since_ms)
		app->refused_since_ms = abi_now_ms();
	return abi_now_ms() - app->refused_since_ms < DESCRIPTOR_PATIENCE_MS;
}

int abi_requests_flush(struct tally_abi_app *app)
{
	for (;;) {
		struct iovec parts[COMMANDS_PER_SEND];
		int fd = -1;
		size_t count = gather(app, parts, &fd);
		ssize_t sent;

		if (count == 0)
			return abi_channel_watch(&app->command, EPOLLIN);
		sent = abi_socket_send(app->command.socket, parts, count, fd);
		if (sent == -EAGAIN || (sent == -ETOOMANYREFS && may_retry_descriptor(app)))
			return abi_channel_watch(&app->command, EPOLLIN | EPOLLOUT);
		if (sent == -EPIPE) {
			/* Its last replies are still to be read; make sure that an end follows. */
			shutdown(app->command.socket, SHUT_RD);
			return abi_channel_watch(&app->command, EPOLLIN);
		}
		if (sent < 0)
			return (int)sent;
		mark_sent(app, (size_t)sent, fd >= 0);
	}
}

static void complete_first(struct tally_abi_app *app, int result,
			   const struct tally_abi_reply *reply)
{
	struct abi_request *request = STAILQ_FIRST(&app->requests);

	STAILQ_REMOVE_HEAD(&app->requests, link);
	if (app->unsent == request)
		app->unsent = STAILQ_FIRST(&app->requests);
	app->descriptors_in_flight -= request->fd_is_sent;
	if (request->done)
		request->done(request->context, app, result, reply);
	free(request);
}

int abi_requests_take_reply(struct tally_abi_app *app)
{
	struct abi_request *request = STAILQ_FIRST(&app->requests);
	struct tally_abi_reply reply;
	int err = abi_reply_decode(app->version, app->command.bytes, &reply);

	abi_channel_next(&app->command);
	if (err || !request || request->sent != request->sendable ||
	    reply.handle != request->handle || reply.type != request->type)
		return -EPROTO;
	if (request->sendable < request->size && reply.ret_code == 0)
		request->sendable = request->size;
	else
		complete_first(app, abi_reply_result(&reply), &reply);
	return 0;
}

void abi_requests_cancel(struct tally_abi_app *app, int result)
{
	while (!STAILQ_EMPTY(&app->requests))
		complete_first(app, result, NULL);
}
