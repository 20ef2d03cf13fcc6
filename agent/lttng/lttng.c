#include "agent/lttng/lttng.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/futex.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "abi/daemon.h"
#include "abi/endpoint.h"
#include "agent/daemon/internal.h"
#include "agent/lttng/tracer.h"
#include "agent/process.h"

#define DRAIN_NS (100 * NS_PER_MS)

struct door {
	struct lttng *lttng;
	struct abi_endpoint endpoint;
	struct stat socket;
	struct tally_abi_server *server;
	struct event *event;
};

struct lttng {
	struct daemon *daemon;
	uint64_t since;
	struct feeds feeds;
	VECTOR(struct tracer *) tracers;
	struct door new_door, old_door;
	struct event *timer;
};

static void refused(void *context, const struct tally_abi_peer *peer, int error)
{
	(void)peer;
	agent_count_refusal(((struct lttng *)context)->daemon->agent, error);
}

static void registered(void *context, struct tally_abi_app *app)
{
	struct lttng *lttng = context;
	struct tracer *tracer = tracer_new(&lttng->feeds, app, lttng->since);

	if (tracer)
		vector_push(&lttng->tracers, tracer);
}

static int64_t key_asked(void *context, struct tally_abi_app *app, const struct tally_abi_key *key)
{
	(void)context;
	return tracer_key(tally_abi_app_data(app), key);
}

static void gone(void *context, struct tally_abi_app *app, int error)
{
	struct tracer *tracer = tally_abi_app_data(app);
	struct lttng *lttng = context;

	(void)error;
	vector_each(each, &lttng->tracers)
		if (*each == tracer)
			*each = lttng->tracers.items[--lttng->tracers.count];
	tracer_free(tracer);
}

static void on_door(int fd, short what, void *context)
{
	struct door *door = context;

	(void)fd, (void)what;
	tally_abi_server_dispatch(door->server, 0);
	daemon_take_measures(door->lttng->daemon);
	changes_review(door->lttng->daemon, false);
}

static void on_timer(int fd, short what, void *feeds)
{
	(void)fd, (void)what;
	feeds_drain(feeds);
}

/* Tells programs whether a daemon listens, and wakes those that are waiting for one. */
static int announce(const struct door *door, uint32_t is_listening)
{
	int fd = abi_endpoint_open_wait_object(&door->endpoint, O_RDWR), err = 0;
	void *word;

	if (fd < 0)
		return fd;
	word = mmap(NULL, sizeof(is_listening), PROT_READ, MAP_SHARED, fd, 0);
	if (word == MAP_FAILED || pwrite(fd, &is_listening, sizeof(is_listening), 0) < 0 ||
	    syscall(SYS_futex, word, FUTEX_WAKE, INT_MAX) < 0)
		err = -errno;
	if (word != MAP_FAILED)
		munmap(word, sizeof(is_listening));
	close(fd);
	return err;
}

static const char *variable(const char *name)
{
	const char *value = getenv(name);

	return value && *value ? value : NULL;
}

/* Even root takes the per-user endpoint: its maps are not for other users to write to. */
static int locate(struct door *door, enum abi_endpoint_generation generation, struct error *error)
{
	const char *explicit = variable("LTTNG_UST_CTL_PATH") ?: variable("LTTNG_UST_APP_PATH");
	const char *home = variable("LTTNG_HOME") ?: variable("HOME");

	if (!explicit && !home)
		return error_set(error, -ENOENT, "--lttng needs HOME or LTTNG_HOME to be set");
	abi_endpoint_locate(&door->endpoint, explicit ? ABI_ENDPOINT_EXPLICIT : ABI_ENDPOINT_USER,
			    explicit ?: home, generation);
	if (mkdir(door->endpoint.directory, S_IRWXU) != 0 && errno != EEXIST)
		return error_from_errno(error, "cannot make %s", door->endpoint.directory);
	return 0;
}

static int listen_at(struct door *door, struct error *error)
{
	static const struct tally_abi_callbacks callbacks = {
		.size = sizeof(callbacks),
		.refused = refused,
		.registered = registered,
		.key = key_asked,
		.gone = gone,
	};
	const char *path = door->endpoint.socket;
	int fd = tally_abi_listen(path);
	int err = fd < 0 ? fd : tally_abi_server_new(fd, &callbacks, door->lttng, &door->server);

	if (err == -EADDRINUSE)
		return error_set(error, err, "lttng-sessiond or another agent is listening on %s",
				 path);
	if (err && fd >= 0)
		close(fd);
	if (err)
		return error_set(error, err, "cannot listen on %s: %s", path, strerror(-err));
	door->server->takes_old_versions = true;
	stat(path, &door->socket);
	return 0;
}

static int open_door(struct lttng *lttng, struct door *door,
		     enum abi_endpoint_generation generation, struct error *error)
{
	int err;

	door->lttng = lttng;
	err = locate(door, generation, error) ?: listen_at(door, error);
	if (err)
		return err;
	door->event = daemon_watch(lttng->daemon, tally_abi_server_fd(door->server),
				   EV_READ | EV_PERSIST, on_door, door, NULL);
	err = announce(door, true);
	return err ? error_set(error, err, "cannot wake programs through %s: %s",
			       door->endpoint.wait_object, strerror(-err))
		   : 0;
}

/* A session daemon that started after us has taken the place without asking, and keeps it. */
static void leave_endpoint(const struct door *door)
{
	struct stat now;

	if (door->server && stat(door->endpoint.socket, &now) == 0 &&
	    now.st_dev == door->socket.st_dev && now.st_ino == door->socket.st_ino) {
		announce(door, false);
		unlink(door->endpoint.socket);
	}
}

static void close_door(struct door *door)
{
	if (door->event)
		event_free(door->event);
	tally_abi_server_free(door->server);
}

int lttng_start(struct daemon *daemon, struct error *error)
{
	struct lttng *lttng = daemon->lttng = xcalloc(1, sizeof(*lttng));
	char *directory = xasprintf("%s/agent.lttng", daemon->directory);
	struct timeval period = clock_timeval(DRAIN_NS);
	int err = feeds_open(&lttng->feeds, daemon->agent, directory, error);

	free(directory);
	lttng->daemon = daemon;
	lttng->since = process_start_time(getpid());
	err = err ?: open_door(lttng, &lttng->new_door, ABI_ENDPOINT_NEW, error);
	if (err)
		return err;
	if (open_door(lttng, &lttng->old_door, ABI_ENDPOINT_OLD, error))
		daemon_log("programs of LTTng-UST before 2.15 will not be listed: %s", error->text);
	lttng->timer = daemon_watch(daemon, -1, EV_PERSIST, on_timer, &lttng->feeds, &period);
	daemon_take_measures(daemon);
	return 0;
}

/* Programs that find the word at 0 when we hang up sleep on it, and are quick to return. */
void lttng_stop(struct daemon *daemon)
{
	struct lttng *lttng = daemon->lttng;

	if (!lttng)
		return;
	leave_endpoint(&lttng->new_door);
	leave_endpoint(&lttng->old_door);
	vector_each(tracer, &lttng->tracers)
		tracer_free(*tracer);
	vector_free(&lttng->tracers);
	close_door(&lttng->new_door);
	close_door(&lttng->old_door);
	if (lttng->timer)
		event_free(lttng->timer);
	feeds_close(&lttng->feeds);
	free(lttng);
	daemon->lttng = NULL;
}

void lttng_follow_rules(struct lttng *lttng)
{
	feeds_follow_rules(&lttng->feeds);
	vector_each(tracer, &lttng->tracers)
		tracer_update(*tracer);
}
