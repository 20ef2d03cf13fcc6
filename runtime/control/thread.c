#include "runtime/control/thread.h"

#include <errno.h>
#include <linux/close_range.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "abi/join.h"
#include "runtime/lock.h"
#include "runtime/process/exports.h"
#include "runtime/process/identity.h"

/*
 * With no descriptor in common, the bell is a signal. libc keeps this one for cancelling threads,
 * so no program uses it. The next is how libc makes every thread follow a setuid().
 */
#define BELL_SIGNAL 32
#define SETXID_SIGNAL 33
#define SIGNAL_BIT(number) ((uint64_t)1 << ((number)-1))

#define STACK_SIZE ((size_t)256 * 1024)
#define NO_THREAD UINT32_MAX

/* libc's own function: a sanitizer's wrapper may not be ready, and would take us for the program.
 */
#define LIBC(name) ((__typeof__(&(name)))exports_find_in_libc(#name))

size_t __pthread_get_minstack(const pthread_attr_t *attributes);
int __register_atfork(void (*prepare)(void), void (*parent)(void), void (*child)(void),
		      void *module);

static pthread_t thread;
static pid_t process;
static uint32_t tid = NO_THREAD; /* zero while it is starting */
static int bell;
static uint32_t is_starter_in_libc;
static bool must_stop;
static bool is_claimed; /* someone will join the thread, or it has detached itself */

static bool claim(void)
{
	return !__atomic_exchange_n(&is_claimed, true, __ATOMIC_RELAXED);
}

bool thread_is_being_stopped(void)
{
	return __atomic_load_n(&is_claimed, __ATOMIC_RELAXED);
}

int thread_id(void)
{
	/* Pairs with the release in set_tid(). */
	uint32_t id = __atomic_load_n(&tid, __ATOMIC_ACQUIRE);

	return id != NO_THREAD && getpid() == process ? (int)id : 0;
}

static bool send_signal(int id, int signal)
{
	return id && system_call(SYS_tgkill, process, id, signal) == 0;
}

bool thread_ring(void)
{
	return send_signal(thread_id(), BELL_SIGNAL);
}

unsigned int thread_wait_for_two(int socket, int second_socket, int timeout_ms)
{
	struct pollfd fds[] = { { bell, POLLIN, 0 },
				{ socket, POLLIN, 0 },
				{ second_socket, POLLIN, 0 } };
	struct signalfd_siginfo signals[4];
	unsigned int events = 0;

	if (!__atomic_load_n(&must_stop, __ATOMIC_RELAXED))
		poll(fds, sizeof(fds) / sizeof(*fds), timeout_ms);
	if (fds[0].revents && read(bell, signals, sizeof(signals)) > 0)
		events |= THREAD_RUNG;
	if (fds[1].revents)
		events |= THREAD_READABLE;
	if (fds[2].revents)
		events |= THREAD_SECOND_READABLE;
	return __atomic_load_n(&must_stop, __ATOMIC_RELAXED) ? THREAD_MUST_STOP : events;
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

static void set_tid(uint32_t id)
{
	/* After `process` and the bell. Pairs with the acquire in thread_id(). */
	__atomic_store_n(&tid, id, __ATOMIC_RELEASE);
	futex_wake(&tid);
}

static void *run(void *body)
{
	thread_identity.is_hidden = true;
	system_call(SYS_prctl, PR_SET_NAME, ABI_THREAD_NAME);
	bell = make_bell();
	if (bell >= 0) {
		set_tid((uint32_t)system_call(SYS_gettid));
		/* The body may patch libc as if no thread were in it. Pairs with thread_start(). */
		while (__atomic_load_n(&is_starter_in_libc, __ATOMIC_ACQUIRE))
			futex_wait(&is_starter_in_libc, true, -1);
		((void (*)(void))body)();
	}
	if (claim())
		LIBC(pthread_detach)(LIBC(pthread_self)());
	set_tid(NO_THREAD);
	return NULL;
}

static void ask_to_stop(void *unused)
{
	(void)unused;
	__atomic_store_n(&must_stop, true, __ATOMIC_RELAXED);
	thread_ring();
}

/* Signals wait meanwhile, since their handlers' hits are the program's. */
static uint64_t hide(void)
{
	uint64_t blocked = ~SIGNAL_BIT(SETXID_SIGNAL), before = 0;

	system_call(SYS_rt_sigprocmask, SIG_BLOCK, &blocked, &before, sizeof(blocked));
	identity_hide();
	return before;
}

static void unhide(uint64_t mask)
{
	identity_unhide();
	system_call(SYS_rt_sigprocmask, SIG_SETMASK, &mask, NULL, sizeof(mask));
}

/* Once main() has called pthread_exit(), the process must end with the program's last thread. */
static void stop_with_first_thread(void)
{
	static pthread_key_t key;
	static bool has_key;

	has_key = has_key || LIBC(pthread_key_create)(&key, ask_to_stop) == 0;
	if (has_key && system_call(SYS_gettid) == process)
		LIBC(pthread_setspecific)(key, &key);
}

/* The least that libc allows includes the program's thread-local storage, which may be large. */
static bool create(void (*body)(void))
{
	pthread_attr_t small;

	LIBC(pthread_attr_init)(&small);
	return LIBC(pthread_attr_setstacksize)(&small, LIBC(__pthread_get_minstack)(&small) +
							       STACK_SIZE) == 0 &&
	       LIBC(pthread_create)(&thread, &small, run, (void *)body) == 0;
}

bool thread_start(void (*body)(void))
{
	uint64_t mask = hide();
	int *program_errno = LIBC(__errno_location)(), saved_errno = *program_errno;

	process = getpid();
	must_stop = is_claimed = false;
	tid = 0;
	is_starter_in_libc = true;
	system_prepare_membarriers();
	if (create(body))
		stop_with_first_thread();
	else
		tid = NO_THREAD;
	*program_errno = saved_errno;
	unhide(mask);
	/* Pairs with the acquire in run(). */
	__atomic_store_n(&is_starter_in_libc, false, __ATOMIC_RELEASE);
	futex_wake(&is_starter_in_libc);
	/* Until then it shares our descriptors. */
	while (__atomic_load_n(&tid, __ATOMIC_RELAXED) == 0)
		futex_wait(&tid, 0, -1);
	return thread_id() != 0;
}

bool thread_stop(void)
{
	int id = thread_id();
	uint64_t mask;
	bool must_join;
	int cancelling;

	if (!id)
		return false;
	must_join = claim();
	ask_to_stop(NULL);
	mask = hide();
	LIBC(pthread_setcancelstate)(PTHREAD_CANCEL_DISABLE, &cancelling);
	if (must_join)
		LIBC(pthread_join)(thread, NULL);
	LIBC(pthread_setcancelstate)(cancelling, NULL);
	unhide(mask);
	while (send_signal(id, 0))
		system_call(SYS_sched_yield);
	return true;
}

ARCH_ALIGNS_STACK void thread_at_fork(void (*prepare)(void), void (*parent)(void),
				      void (*child)(void))
{
	uint64_t mask = hide();

	LIBC(__register_atfork)(prepare, parent, child, NULL);
	unhide(mask);
}

static void call_undisturbed(void (*work)(void *context), void *context)
{
	int *program_errno = LIBC(__errno_location)(), saved_errno = *program_errno;
	int cancelling;

	LIBC(pthread_setcancelstate)(PTHREAD_CANCEL_DISABLE, &cancelling);
	work(context);
	LIBC(pthread_setcancelstate)(cancelling, NULL);
	*program_errno = saved_errno;
}

ARCH_ALIGNS_STACK void thread_call_hidden(void (*work)(void *context), void *context)
{
	uint64_t mask = hide();

	call_undisturbed(work, context);
	unhide(mask);
}
