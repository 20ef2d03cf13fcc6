/* A program, as its daemon sees it: what it sends, and how it ends. */
#include <errno.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <unistd.h>

#include "abi/command.h"
#include "abi/daemon.h"
#include "abi/notify.h"
#include "abi/socket.h"

struct tally_abi_app *abi_app_new(struct tally_abi_server *server, int socket)
{
	struct tally_abi_app *app = calloc(1, sizeof(*app));

	if (!app)
		return NULL;
	app->server = server;
	app->command = (struct abi_channel){ .app = app, .socket = socket, .descriptor = -1 };
	app->notify = (struct abi_channel){ .app = app, .socket = -1, .descriptor = -1 };
	STAILQ_INIT(&app->requests);
	abi_app_move(app, &server->newcomers);
	return app;
}

void abi_app_move(struct tally_abi_app *app, struct abi_apps *list)
{
	if (app->list)
		TAILQ_REMOVE(app->list, app, link);
	TAILQ_INSERT_TAIL(list, app, link);
	app->list = list;
}

const struct tally_abi_registration *tally_abi_app_registration(const struct tally_abi_app *app)
{
	return &app->registration;
}

const struct tally_abi_peer *tally_abi_app_peer(const struct tally_abi_app *app)
{
	return &app->peer;
}

void tally_abi_app_set_data(struct tally_abi_app *app, void *data)
{
	app->data = data;
}

void *tally_abi_app_data(const struct tally_abi_app *app)
{
	return app->data;
}

/* A program has few answers due, so one whose socket has no room for them is not reading them. */
static int answer(struct tally_abi_app *app, uint32_t type, int64_t value)
{
	struct abi_answer message = { .type = type };
	unsigned char bytes[ABI_MAX_ANSWER];
	struct iovec part = { .iov_base = bytes };
	ssize_t sent;

	if (app->state != ABI_APP_LIVE)
		return 0;
	if (value < 0)
		message.ret_code = value < INT32_MIN ? INT32_MIN : (int32_t)value;
	else
		message.value = (uint64_t)value;
	part.iov_len = abi_answer_encode(app->version, &message, bytes);
	sent = abi_socket_send(app->notify.socket, &part, 1, -1);
	return sent == (ssize_t)part.iov_len || sent == -EPIPE ? 0 : -EPROTO;
}

static void deliver_notice(struct abi_channel *channel, struct tally_abi_notice *notice)
{
	struct tally_abi_server *server = channel->app->server;

	if (!server->callbacks.notice)
		return;
	if (notice->fd != -1 && channel->descriptor >= 0) {
		notice->fd = channel->descriptor;
		channel->descriptor = -1;
	}
	server->callbacks.notice(server->context, channel->app, notice);
	if (notice->fd >= 0)
		close(notice->fd);
}

static int deliver(struct abi_channel *channel, struct abi_notification *notification)
{
	struct tally_abi_app *app = channel->app;
	struct tally_abi_server *server = app->server;
	int64_t index = -ENOSYS;

	switch (notification->type) {
	case TALLY_ABI_KEY:
		if (server->callbacks.key)
			index = server->callbacks.key(server->context, app, &notification->key);
		return answer(app, TALLY_ABI_KEY, index);
	case TALLY_ABI_ENUM:
		return answer(app, TALLY_ABI_ENUM, 0);
	case TALLY_ABI_PROGRAM:
	case TALLY_ABI_MODULE:
	case TALLY_ABI_MODULES_END:
	case TALLY_ABI_MODULE_GONE:
		deliver_notice(channel, &notification->notice);
		return 0;
	default: /* a notice from a later version */
		return 0;
	}
}

static int take_notification(struct abi_channel *channel)
{
	struct abi_notification notification;
	int err = abi_notification_decode(channel->app->version, channel->bytes, channel->size,
					  &notification);

	if (!err)
		err = deliver(channel, &notification);
	abi_channel_next(channel);
	return err;
}

static int receive_notification(struct tally_abi_app *app)
{
	struct abi_channel *channel = &app->notify;
	int err;

	if (channel->socket < 0)
		return -EAGAIN;
	err = abi_channel_receive(channel, abi_notification_size, &channel->descriptor);
	if (err == -EPIPE) {
		/* The program can still take commands. */
		abi_channel_close(channel);
		return -EAGAIN;
	}
	return err ?: take_notification(channel);
}

static ssize_t reply_size(uint32_t version, const void *bytes, size_t size)
{
	return (ssize_t)abi_reply_size(version, bytes, size);
}

/* A reply starts with a handle, which is never as high as the type of a notice. */
static ssize_t reply_or_notice_size(uint32_t version, const void *bytes, size_t size)
{
	if (size < ABI_MIN_NOTICE)
		return ABI_MIN_NOTICE;
	return abi_is_notice(bytes) ? abi_notification_size(version, bytes, size)
				    : reply_size(version, bytes, size);
}

static int receive_on_command_socket(struct tally_abi_app *app)
{
	bool is_sole = app->registration.socket_type == TALLY_ABI_SOLE_SOCKET;
	struct abi_channel *channel = &app->command;
	int err = is_sole ? abi_channel_receive(channel, reply_or_notice_size, &channel->descriptor)
			  : abi_channel_receive(channel, reply_size, NULL);

	if (err)
		return err;
	return is_sole && abi_is_notice(channel->bytes) ? take_notification(channel)
							: abi_requests_take_reply(app);
}

static void disconnect(struct tally_abi_app *app, enum abi_app_state state, int result)
{
	app->state = state;
	abi_channel_close(&app->command);
	abi_channel_close(&app->notify);
	abi_requests_cancel(app, result);
}

void abi_app_end(struct tally_abi_app *app, int error)
{
	struct tally_abi_server *server = app->server;

	if (app->state != ABI_APP_LIVE)
		return;
	disconnect(app, ABI_APP_GONE, -EPIPE);
	if (app->state == ABI_APP_GONE && server->callbacks.gone)
		server->callbacks.gone(server->context, app, error);
}

/* The shutdown bounds what is left to read. */
static void end_after_last_notices(struct tally_abi_app *app)
{
	int err = 0;

	if (app->notify.socket >= 0)
		shutdown(app->notify.socket, SHUT_RD);
	while (!err)
		err = receive_notification(app);
	abi_app_end(app, err == -EAGAIN ? 0 : err);
}

void abi_app_serve(struct abi_channel *channel, uint32_t events)
{
	struct tally_abi_app *app = channel->app;
	int turns = events & ~(uint32_t)EPOLLOUT ? ABI_MESSAGES_PER_TURN : 0;
	int err = 0;

	app->server->current = app;
	/* No event would tell of what has been read ahead, so that is taken even out of turn. */
	while (!err && (turns-- > 0 || channel->filled) && app->state == ABI_APP_LIVE) {
		channel->reads_ahead = turns > 0;
		err = channel == &app->notify ? receive_notification(app)
					      : receive_on_command_socket(app);
	}
	if (app->state == ABI_APP_LIVE && (!err || err == -EAGAIN))
		err = abi_requests_flush(app);
	if (err == -EPIPE)
		end_after_last_notices(app);
	else if (err)
		abi_app_end(app, err);
	app->server->current = NULL;
}

void tally_abi_app_free(struct tally_abi_app *app)
{
	struct tally_abi_server *server;

	if (!app || app->state == ABI_APP_FREED)
		return;
	server = app->server;
	abi_server_hold(server);
	abi_app_move(app, &server->freed);
	disconnect(app, ABI_APP_FREED, -ECANCELED);
	abi_server_unhold(server);
}
