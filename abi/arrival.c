/* From a listening socket to an application: accepting, registration and pairing. */
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include "abi/daemon.h"
#include "abi/layout.h"
#include "abi/registration.h"

#define SOCKET_TYPE (SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC)

static bool is_dead_socket(const struct sockaddr_un *address)
{
	struct stat status;
	bool dead;
	int probe;

	if (lstat(address->sun_path, &status) != 0 || !S_ISSOCK(status.st_mode))
		return false;
	probe = socket(AF_UNIX, SOCKET_TYPE, 0);
	if (probe < 0)
		return false;
	dead = connect(probe, (const struct sockaddr *)address, sizeof(*address)) != 0 &&
	       errno == ECONNREFUSED;
	close(probe);
	return dead;
}

static int bind_to(int listener, const struct sockaddr_un *address)
{
	return bind(listener, (const struct sockaddr *)address, sizeof(*address)) ? -errno : 0;
}

int tally_abi_listen(const char *path)
{
	struct sockaddr_un address = { .sun_family = AF_UNIX };
	size_t length = strlen(path);
	int listener, err;

	if (length == 0 || length >= sizeof(address.sun_path))
		return length ? -ENAMETOOLONG : -ENOENT;
	memcpy(address.sun_path, path, length + 1);
	listener = socket(AF_UNIX, SOCKET_TYPE, 0);
	if (listener < 0)
		return -errno;

	/* Linux gives the file the socket's mode, so it is never open to others. */
	err = fchmod(listener, S_IRUSR | S_IWUSR) ? -errno : bind_to(listener, &address);
	if (err == -EADDRINUSE && is_dead_socket(&address) && unlink(path) == 0)
		err = bind_to(listener, &address);
	if (!err && listen(listener, SOMAXCONN) != 0)
		err = -errno;
	if (err)
		close(listener);
	return err ?: listener;
}

static void report_refusal(struct tally_abi_server *server, const struct tally_abi_peer *peer,
			   int error)
{
	if (server->callbacks.refused)
		server->callbacks.refused(server->context, peer, error);
}

/* One that merely hangs up is not worth a report: it may only have been looking for us. */
static void refuse(struct tally_abi_app *app, int error)
{
	if (error != -EPIPE)
		report_refusal(app->server, &app->peer, error);
	tally_abi_app_free(app);
}

static bool are_partners(const struct tally_abi_app *one, const struct tally_abi_app *other)
{
	const struct tally_abi_registration *a = &one->registration, *b = &other->registration;

	return memcmp(&one->peer, &other->peer, sizeof(one->peer)) == 0 && a->pid == b->pid &&
	       a->cookie == b->cookie && a->major == b->major && a->socket_type != b->socket_type;
}

/* Newest first: an older one with the same pid is left over from before an exec. */
static struct tally_abi_app *find_partner(const struct tally_abi_app *app)
{
	struct tally_abi_app *other = TAILQ_LAST(&app->server->newcomers, abi_apps);

	while (other && !(other->state == ABI_APP_UNPAIRED && are_partners(app, other)))
		other = TAILQ_PREV(other, abi_apps, link);
	return other;
}

static void hand_over(struct tally_abi_app *app)
{
	struct tally_abi_server *server = app->server;
	int err = abi_channel_watch(&app->command, EPOLLIN);

	if (!err && app->notify.socket >= 0)
		err = abi_channel_watch(&app->notify, EPOLLIN);
	if (err) {
		refuse(app, err);
		return;
	}
	app->state = ABI_APP_LIVE;
	abi_app_move(app, &server->apps);
	if (!server->callbacks.registered)
		return;
	app->handed_over = true;
	server->current = app;
	server->callbacks.registered(server->context, app);
	abi_app_serve(&app->command, EPOLLOUT);
}

static void pair(struct tally_abi_app *app, struct tally_abi_app *notify_half)
{
	app->notify.socket = abi_channel_release(&notify_half->command);
	tally_abi_app_free(notify_half);
	hand_over(app);
}

static ssize_t registration_size(uint32_t version, const void *bytes, size_t size)
{
	(void)version, (void)bytes, (void)size;
	return ABI_REGISTRATION_SIZE;
}

static int receive_registration(struct tally_abi_app *app)
{
	int err = abi_channel_receive(&app->command, registration_size, NULL);

	if (!err)
		err = abi_registration_decode(app->command.bytes, &app->registration);
	if (err)
		return err;
	app->version = MAX(app->registration.major, ABI_OLDEST_VERSION);
	if (app->version != app->registration.major && !app->server->takes_old_versions)
		return -EPROTONOSUPPORT;
	abi_channel_next(&app->command);
	app->state = ABI_APP_UNPAIRED;

	/* With neither, two programs' sockets could not be told apart. */
	return app->peer.pid || app->registration.cookie ? 0 : -EACCES;
}

void abi_newcomer_serve(struct tally_abi_app *app)
{
	/* A socket that waits for its partner is watched only for its end. */
	int err = app->state == ABI_APP_ARRIVING ? receive_registration(app) : -EPIPE;
	bool is_whole = !err && app->registration.socket_type == TALLY_ABI_SOLE_SOCKET;
	struct tally_abi_app *partner = err || is_whole ? NULL : find_partner(app);

	if (is_whole)
		hand_over(app);
	else if (partner && app->registration.socket_type == TALLY_ABI_COMMAND_SOCKET)
		pair(app, partner);
	else if (partner)
		pair(partner, app);
	else if (!err || err == -EAGAIN)
		err = abi_channel_watch(&app->command, err ? EPOLLIN : EPOLLRDHUP);
	if (err)
		refuse(app, err);
}

static int read_peer(int socket, struct tally_abi_peer *peer)
{
	struct ucred credentials = { 0, (uid_t)-1, (gid_t)-1 };
	socklen_t size = sizeof(credentials);
	int failed = getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &credentials, &size);

	*peer = (struct tally_abi_peer){ (uint32_t)credentials.pid, credentials.uid,
					 credentials.gid };
	return failed ? -errno : 0;
}

static bool admits(const struct tally_abi_server *server, const struct tally_abi_peer *peer)
{
	if (server->callbacks.admit)
		return server->callbacks.admit(server->context, peer);
	return peer->uid == geteuid();
}

static void welcome(struct tally_abi_server *server, int socket)
{
	struct tally_abi_peer peer;
	bool admitted = read_peer(socket, &peer) == 0 && admits(server, &peer);
	struct tally_abi_app *app = admitted ? abi_app_new(server, socket) : NULL;

	if (!app) {
		close(socket);
		report_refusal(server, &peer, admitted ? -ENOMEM : -EACCES);
		return;
	}
	app->peer = peer;
	abi_newcomer_serve(app);
}

/* Left in the backlog, the connection would hold up its program and keep waking us. */
static bool turn_away(struct tally_abi_server *server, int error)
{
	struct tally_abi_peer peer;
	int socket;

	if (server->spare >= 0)
		close(server->spare);
	socket = accept4(server->listener, NULL, NULL, SOCK_CLOEXEC);
	if (socket >= 0) {
		read_peer(socket, &peer);
		close(socket);
	}
	server->spare = fcntl(server->listener, F_DUPFD_CLOEXEC, 0);
	if (socket >= 0)
		report_refusal(server, &peer, error);
	return socket >= 0;
}

void abi_server_accept(struct tally_abi_server *server)
{
	for (int i = 0; i < ABI_MESSAGES_PER_TURN; i++) {
		int socket = accept4(server->listener, NULL, NULL, SOCK_CLOEXEC);

		if (socket >= 0)
			welcome(server, socket);
		else if ((errno != EMFILE && errno != ENFILE) || !turn_away(server, -errno))
			return;
	}
}
