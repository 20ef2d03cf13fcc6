#include "runtime/listener.h"

#include <errno.h>

#include "abi/troubles.h"
#include "runtime/libc/system.h"
#include "runtime/lock.h"
#include "runtime/thread.h"

#define FIRST_RETRY_MS 25

static const struct listener_manner *manner;
static const char *address;
static struct controller daemon_link = { .link.timeout_ms = LISTENER_PATIENCE_MS };

static uint32_t requests, served, abandoned;
static uint32_t commands_heard;
static uint32_t attempts; /* to connect */
static bool is_connected;

uint32_t listener_latest_request(void)
{
	return __atomic_load_n(&requests, __ATOMIC_RELAXED);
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

static bool wait_until_served(uint32_t request, uint32_t heard_before)
{
	uint64_t start = system_monotonic_ns();
	uint32_t seen;

	while ((seen = __atomic_load_n(&served, __ATOMIC_ACQUIRE)) < request) {
		bool is_alive = __atomic_load_n(&commands_heard, __ATOMIC_RELAXED) != heard_before;
		int left_ms = (is_alive ? LISTENER_PATIENCE_MS : manner->silence_ms) -
			      (int)((system_monotonic_ns() - start) / NS_PER_MS);

		if (left_ms <= 0)
			return false;
		futex_wait(&served, seen, left_ms);
	}
	return __atomic_load_n(&abandoned, __ATOMIC_RELAXED) < request;
}

/* A daemon that still owes an answer is not waited for again. */
bool listener_request(void)
{
	uint32_t heard = __atomic_load_n(&commands_heard, __ATOMIC_RELAXED);
	uint32_t request = __atomic_add_fetch(&requests, 1, __ATOMIC_SEQ_CST);
	bool is_behind = __atomic_load_n(&served, __ATOMIC_RELAXED) < request - 1;

	/* Pairs with serve_daemon(): it sees this request, or we see that it has connected. */
	return __atomic_load_n(&is_connected, __ATOMIC_SEQ_CST) && thread_ring() && !is_behind &&
	       wait_until_served(request, heard);
}

static int obey_next(void)
{
	static struct abi_received received;
	uint32_t setups = daemon_link.setups_finished;
	int err = controller_receive(&daemon_link, 0, &received);

	if (err)
		return err == -EAGAIN ? 0 : err;
	__atomic_store_n(&commands_heard, commands_heard + 1, __ATOMIC_RELAXED);
	err = controller_obey(&daemon_link, &received);
	if (daemon_link.setups_finished != setups)
		manner->setup_finished(&daemon_link);
	return err;
}

static void serve_daemon(void)
{
	unsigned int events = 0;
	int err;

	__atomic_store_n(&is_connected, true, __ATOMIC_SEQ_CST);
	err = manner->connected(&daemon_link);
	while (!err && !(events & THREAD_MUST_STOP)) {
		events = thread_wait(daemon_link.link.command, -1);
		if (events & THREAD_RUNG)
			err = manner->requested(&daemon_link);
		if (!err && (events & THREAD_READABLE))
			err = obey_next();
	}
	__atomic_store_n(&is_connected, false, __ATOMIC_RELAXED);
	controller_disconnect(&daemon_link);
	manner->disconnected(&daemon_link);
}

static void keep_connecting(void)
{
	int retry_ms = FIRST_RETRY_MS;

	do {
		int err = controller_connect(&daemon_link, address, manner->registration_flags());

		__atomic_store_n(&attempts, attempts + 1, __ATOMIC_RELAXED);
		futex_wake(&attempts);
		if (!err) {
			serve_daemon();
			retry_ms = FIRST_RETRY_MS;
		}
		abandon_requests();
		retry_ms =
			2 * retry_ms < ABI_LONGEST_RETRY_MS ? 2 * retry_ms : ABI_LONGEST_RETRY_MS;
	} while (!(thread_wait(-1, retry_ms) & THREAD_MUST_STOP));
}

bool listener_start(const char *daemon_address, const struct listener_manner *daemon_manner)
{
	address = daemon_address;
	manner = daemon_manner;
	daemon_link.link.version = manner->version;
	requests = 1;
	return thread_start(keep_connecting) && wait_until_served(1, 0);
}

/* The program may be about to give up the right to connect. */
void listener_restart(void)
{
	is_connected = false;
	attempts = 0;
	if (thread_start(keep_connecting))
		futex_wait(&attempts, 0, manner->silence_ms);
}
