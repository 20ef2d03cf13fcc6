#include "runtime/listener.h"

#include <errno.h>
#include <linux/close_range.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "runtime/controller.h"
#include "runtime/exports.h"
#include "runtime/heap.h"
#include "runtime/libc/system.h"
#include "runtime/loader.h"
#include "runtime/lock.h"
#include "runtime/markers.h"
#include "runtime/targets.h"

#define PATIENCE_MS 3000 /* as in LTTng-UST */
#define FIRST_RETRY_MS 50
#define LAST_RETRY_MS 1000

/*
 * The listener has a descriptor table of its own, so the program can neither see nor close its
 * sockets, and must ring for it with a signal. libc keeps this one for cancelling threads, so no
 * program uses it. The next is how libc makes every thread follow a setuid(), and must get through.
 */
#define BELL_SIGNAL 32
#define SETXID_SIGNAL 33
#define SIGNAL_BIT(number) ((uint64_t)1 << ((number)-1))

static struct controller daemon_link = { .link.timeout_ms = PATIENCE_MS };
static const char *daemon_address;
static pid_t listener_pid, listener_tid;
static int bell;

/* The program's threads ask, and then wait until the listener has served as many requests. */
static uint32_t requests = 1, served;
static bool must_stop;

static bool must_stop_now(void)
{
	return __atomic_load_n(&must_stop, __ATOMIC_RELAXED);
}

static void serve_up_to(uint32_t request)
{
	/* Pairs with the acquire in wait_until_served(). */
	__atomic_store_n(&served, request, __ATOMIC_RELEASE);
	futex_wake(&served);
}

static void wait_until_served(uint32_t request)
{
	uint64_t deadline = system_monotonic_ns() + PATIENCE_MS * NS_PER_MS, now;
	uint32_t seen;

	while ((seen = __atomic_load_n(&served, __ATOMIC_ACQUIRE)) < request &&
	       (now = system_monotonic_ns()) < deadline)
		futex_wait(&served, seen, (int)((deadline - now) / NS_PER_MS) + 1);
}

/* A forked child has no listener. It goes on counting into its parent's counters. */
static bool ring(void)
{
	pid_t tid = __atomic_load_n(&listener_tid, __ATOMIC_RELAXED);

	return getpid() == listener_pid &&
	       system_call(SYS_tgkill, listener_pid, tid, BELL_SIGNAL) == 0;
}

/* On the thread that loads a library: has its markers counted before its constructors run. */
static void welcome(void)
{
	uint32_t request;

	if (!markers_discover())
		return;
	markers_patch();
	request = ++requests;
	if (!ring())
		return;
	control_unlock();
	wait_until_served(request);
	control_lock();
}

static void answer_bell(void)
{
	struct signalfd_siginfo signals[4];

	if (read(bell, signals, sizeof(signals)) < 0)
		return;
	control_lock();
	targets_match_new();
	markers_patch();
	serve_up_to(requests);
	control_unlock();
}

/* Waits for the daemon, if `socket` is one, and answers the bell meanwhile. */
static int wait_for(int socket, int timeout_ms)
{
	struct pollfd fds[] = { { bell, POLLIN, 0 }, { socket, POLLIN, 0 } };

	poll(fds, sizeof(fds) / sizeof(*fds), timeout_ms);
	if (fds[0].revents)
		answer_bell();
	if (must_stop_now())
		return -ESHUTDOWN;
	return fds[1].revents ? 0 : -EAGAIN;
}

static int obey_next(void)
{
	static struct abi_received received;
	int err = wait_for(daemon_link.link.command, -1);

	if (!err)
		err = controller_receive(&daemon_link, 0, &received);
	if (err)
		return err;
	control_lock();
	err = controller_obey(&daemon_link, &received);
	control_unlock();
	if (daemon_link.has_finished_setup && !served)
		serve_up_to(1);
	return err;
}

static void serve_daemon(void)
{
	int err;

	key_link = &daemon_link.link;
	do
		err = obey_next();
	while (!err || err == -EAGAIN);
	key_link = NULL;
	controller_disconnect(&daemon_link);
	if (err == -ESHUTDOWN)
		return;
	control_lock();
	objects_release_all();
	control_unlock();
}

static void keep_connecting(void)
{
	int retry_ms = FIRST_RETRY_MS;

	while (!must_stop_now()) {
		if (controller_connect(&daemon_link, daemon_address, 0) == 0) {
			serve_daemon();
			retry_ms = FIRST_RETRY_MS;
		}
		if (!served)
			serve_up_to(1);
		wait_for(-1, retry_ms);
		retry_ms = 2 * retry_ms < LAST_RETRY_MS ? 2 * retry_ms : LAST_RETRY_MS;
	}
}

static int make_bell(void)
{
	uint64_t signals = SIGNAL_BIT(BELL_SIGNAL);
	int err = (int)system_call(SYS_close_range, 0, ~0u, CLOSE_RANGE_UNSHARE);

	/* libc unblocks this signal in every new thread. */
	system_call(SYS_rt_sigprocmask, SIG_BLOCK, &signals, NULL, sizeof(signals));
	return err ? err
		   : (int)system_call(SYS_signalfd4, -1, &signals, sizeof(signals), SFD_NONBLOCK);
}

static void *run_listener(void *unused)
{
	system_call(SYS_prctl, PR_SET_NAME, "tally");
	bell = make_bell();
	if (bell >= 0) {
		__atomic_store_n(&listener_tid, (pid_t)system_call(SYS_gettid), __ATOMIC_RELAXED);
		keep_connecting();
		__atomic_store_n(&listener_tid, 0, __ATOMIC_RELAXED);
	}
	serve_up_to(UINT32_MAX);
	return unused;
}

/* Once main() has called pthread_exit(), the process must end with the program's last thread. */
static void main_thread_left(void *unused)
{
	(void)unused;
	__atomic_store_n(&must_stop, true, __ATOMIC_RELAXED);
	ring();
}

/* libc's own function: a sanitizer's wrapper is not ready this early. */
#define LIBC(name) \
	((__typeof__(&name))exports_find(libc->bias, libc->link->l_ld, #name)) /* NOLINT */

static bool start_thread(const struct module *libc)
{
	uint64_t blocked = ~SIGNAL_BIT(SETXID_SIGNAL), before;
	pthread_key_t key;
	pthread_t thread;
	int err;

	system_call(SYS_rt_sigprocmask, SIG_SETMASK, &blocked, &before, sizeof(blocked));
	err = LIBC(pthread_create)(&thread, NULL, run_listener, NULL);
	system_call(SYS_rt_sigprocmask, SIG_SETMASK, &before, NULL, sizeof(before));
	if (!err && LIBC(pthread_key_create)(&key, main_thread_left) == 0)
		LIBC(pthread_setspecific)(key, &must_stop);
	return !err;
}

static const struct module *find_libc(void)
{
	const struct module *module = modules;

	while (module && !exports_find(module->bias, module->link->l_ld, "gnu_get_libc_version"))
		module = module->next;
	return module;
}

void listener_start(const char *address, uint32_t version)
{
	const struct module *libc = find_libc();

	daemon_address = heap_copy_string(address);
	daemon_link.link.version = version;
	listener_pid = getpid();
	markers_discover();
	loader_watch(welcome);
	if (daemon_address && libc && start_thread(libc))
		wait_until_served(1);
}
