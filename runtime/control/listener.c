#include "runtime/control/listener.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <unistd.h>

#include "abi/troubles.h"
#include "libcounter/guest.h"
#include "runtime/control/thread.h"
#include "runtime/libc/system.h"
#include "runtime/lock.h"
#include "runtime/troubles.h"

#define FIRST_RETRY_MS 25
#define MAX_SILENCES 10 /* in a row, while the cause is only that the machine is busy */

static const struct listener_manner *manner;
static const char *addresses[LISTENER_MAX_DAEMONS];
static struct controller daemons[LISTENER_MAX_DAEMONS];
static uint32_t daemon_count = 1;

static uint32_t requests, served, abandoned;
static uint32_t commands_heard;
static uint32_t attempts; /* to connect */
static uint32_t connections;
static int retry_ms;

uint32_t listener_latest_request(void)
{
	/* [request] After the store in connect_to(). */
	return __atomic_load_n(&requests, __ATOMIC_SEQ_CST);
}

void listener_serve(uint32_t request)
{
	/* Pairs with the acquire in wait_until_served(). */
	__atomic_store_n(&served, request, __ATOMIC_RELEASE);
	futex_wake(&served);
}

static void abandon_requests(void)
{
	uint32_t request = listener_latest_request();

	__atomic_store_n(&abandoned, request, __ATOMIC_RELAXED);
	listener_serve(request);
}

/* Whether the thread is running, or waits only for a processor or a disk. */
static bool is_at_work(int id)
{
	char digits[TALLY_DECIMAL_SIZE], path[64] = "/proc/", text[64];
	struct tally_part number = tally_decimal(id, digits);
	ssize_t end = 0;
	int fd;

	memcpy(path + strlen(path), number.text, number.length);
	memcpy(path + strlen(path), "/stat", strlen("/stat") + 1);
	fd = id ? open(path, O_RDONLY | O_CLOEXEC) : -1;
	if (fd >= 0) {
		end = read(fd, text, sizeof(text));
		close(fd);
	}
	/* The state follows the name, which is in parentheses. */
	while (end > 2 && text[end - 3] != ')')
		end--;
	return end > 2 && (text[end - 1] == 'R' || text[end - 1] == 'D');
}

/* Each may wake the other and go to sleep while we look, hence the third look. */
static bool is_only_slow(void)
{
	return is_at_work(thread_id()) ||
	       is_at_work(__atomic_load_n(&daemons[0].pid, __ATOMIC_RELAXED)) ||
	       is_at_work(thread_id());
}

static bool has_heard_since(uint32_t before)
{
	return __atomic_load_n(&commands_heard, __ATOMIC_RELAXED) != before;
}

static bool wait_until_served(uint32_t request, uint32_t heard_before, int silence_ms,
			      int patience_ms)
{
	uint64_t start = system_monotonic_ns();
	int limit_ms = silence_ms, silences = 1;
	uint32_t seen;

	/* Pairs with the release in listener_serve(): we see all that the listener has set up. */
	while ((seen = __atomic_load_n(&served, __ATOMIC_ACQUIRE)) < request) {
		int waited_ms = (int)((system_monotonic_ns() - start) / NS_PER_MS);

		if (waited_ms < limit_ms)
			futex_wait(&served, seen, limit_ms - waited_ms);
		else if (limit_ms < patience_ms && silences++ < MAX_SILENCES && is_only_slow())
			limit_ms += silence_ms;
		else if (limit_ms < patience_ms && has_heard_since(heard_before))
			limit_ms = patience_ms;
		else if (__atomic_load_n(&served, __ATOMIC_RELAXED) == seen)
			return false;
	}
	return __atomic_load_n(&abandoned, __ATOMIC_RELAXED) < request;
}

/* A daemon that still owes an answer is not waited for again. */
bool listener_request(void)
{
	uint32_t heard = __atomic_load_n(&commands_heard, __ATOMIC_RELAXED);
	uint32_t request = __atomic_add_fetch(&requests, 1, __ATOMIC_SEQ_CST);
	bool is_behind = __atomic_load_n(&served, __ATOMIC_RELAXED) < request - 1;

	/* [request] Pairs with connect_to(): it sees this request, or we see that it has connected.
	 */
	return __atomic_load_n(&connections, __ATOMIC_SEQ_CST) && thread_ring() && !is_behind &&
	       wait_until_served(request, heard, manner->silence_ms, LISTENER_PATIENCE_MS);
}

static int obey_next(struct controller *daemon)
{
	static struct abi_received received;
	uint32_t setups = daemon->setups_finished;
	int err = controller_receive(daemon, 0, &received);

	if (err)
		return err;
	__atomic_store_n(&commands_heard, commands_heard + 1, __ATOMIC_RELAXED);
	err = controller_obey(daemon, &received);
	if (daemon->setups_finished != setups)
		manner->setup_finished(daemon);
	return err;
}

/* Our agent sends a burst and then waits; another daemon might never let us see the bell. */
static int obey(struct controller *daemon)
{
	int err;

	do
		err = obey_next(daemon);
	while (!err && daemon->is_extended);
	return err == -EAGAIN ? 0 : err;
}

bool listener_is_set_up(void)
{
	for (size_t i = 0; i < daemon_count; i++)
		if (daemons[i].is_connected && !daemons[i].setups_finished)
			return false;
	return true;
}

static void hang_up(struct controller *daemon)
{
	/* A daemon that turns us away has enough to do. */
	if (daemon->setups_finished)
		retry_ms = FIRST_RETRY_MS;
	daemon->is_connected = false;
	__atomic_store_n(&connections, connections - 1, __ATOMIC_RELAXED);
	controller_disconnect(daemon);
	manner->disconnected(daemon);
}

static bool knock(struct controller *daemon, const char *address, bool is_back_door)
{
	daemon->must_be_root = is_back_door;
	return address && controller_connect(daemon, address, manner->registration_flags()) == 0;
}

static void connect_to(struct controller *daemon, const char *address)
{
	bool has_answered =
		(!manner->may_connect || manner->may_connect()) &&
		(knock(daemon, address, false) || knock(daemon, troubles_back_door(), true));

	__atomic_store_n(&attempts, attempts + 1, __ATOMIC_RELAXED);
	futex_wake(&attempts);
	if (!has_answered)
		return;
	daemon->is_connected = true;
	/* [request] Pairs with listener_request(). */
	__atomic_store_n(&connections, connections + 1, __ATOMIC_SEQ_CST);
	if (manner->connected(daemon) != 0)
		hang_up(daemon);
}

static void serve(struct controller *daemon, bool is_rung, bool is_readable)
{
	if (daemon->is_connected &&
	    ((is_rung && manner->requested(daemon) != 0) || (is_readable && obey(daemon) != 0)))
		hang_up(daemon);
}

static int socket_of(const struct controller *daemon)
{
	return daemon->is_connected ? daemon->link.command : -1;
}

/* Until it is time to look for a daemon again. Gives false if the thread must stop. */
static bool serve_daemons(void)
{
	unsigned int events;
	bool has_waited;

	while (connections) {
		events = thread_wait_for_two(socket_of(&daemons[0]), socket_of(&daemons[1]),
					     connections < daemon_count ? retry_ms : -1);
		if (!events || events & THREAD_MUST_STOP)
			return !events;
		serve(&daemons[0], events & THREAD_RUNG, events & THREAD_READABLE);
		serve(&daemons[1], events & THREAD_RUNG, events & THREAD_SECOND_READABLE);
	}
	abandon_requests();
	if (manner->ended)
		return false;
	has_waited = manner->await_daemon && manner->await_daemon(retry_ms);
	return !(thread_wait(-1, has_waited ? 0 : retry_ms) & THREAD_MUST_STOP);
}

static void keep_connecting(void)
{
	retry_ms = FIRST_RETRY_MS;
	do {
		for (size_t i = 0; i < daemon_count; i++)
			if (!daemons[i].is_connected)
				connect_to(&daemons[i], addresses[i]);
		retry_ms =
			2 * retry_ms < ABI_LONGEST_RETRY_MS ? 2 * retry_ms : ABI_LONGEST_RETRY_MS;
	} while (serve_daemons());
	for (size_t i = 0; i < daemon_count; i++)
		if (daemons[i].is_connected)
			hang_up(&daemons[i]);
	abandon_requests();
	if (manner->ended && !thread_is_being_stopped())
		manner->ended(&daemons[0]);
}

void listener_add(const char *address)
{
	addresses[daemon_count++] = address;
}

bool listener_join(const char *address, const struct listener_manner *daemon_manner)
{
	addresses[0] = address;
	manner = daemon_manner;
	for (size_t i = 0; i < daemon_count; i++)
		daemons[i].link = (struct abi_link){ .version = manner->version,
						     .timeout_ms = LISTENER_PATIENCE_MS };
	__atomic_add_fetch(&requests, 1, __ATOMIC_RELAXED);
	return thread_start(keep_connecting);
}

bool listener_start(const char *address, const struct listener_manner *daemon_manner)
{
	return listener_join(address, daemon_manner) &&
	       wait_until_served(1, 0, manner->silence_ms, LISTENER_PATIENCE_MS);
}

bool listener_start_within(const char *address, const struct listener_manner *daemon_manner,
			   int timeout_ms)
{
	int limit_ms = timeout_ms < 0 ? INT_MAX : timeout_ms;

	return listener_join(address, daemon_manner) && wait_until_served(1, 0, limit_ms, limit_ms);
}

/* The program may be about to give up the right to connect. */
void listener_restart(void)
{
	for (size_t i = 0; i < daemon_count; i++)
		daemons[i].is_connected = false;
	connections = attempts = 0;
	if (thread_start(keep_connecting))
		futex_wait(&attempts, 0, manner->silence_ms);
	else if (manner->ended)
		manner->ended(&daemons[0]);
}
