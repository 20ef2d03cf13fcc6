#include "runtime/lock.h"

#include <limits.h>
#include <linux/futex.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "runtime/libc/system.h"

static uint32_t holder; /* the process in which the lock was taken, or zero */
static uint32_t waiters;

void futex_wait(const uint32_t *word, uint32_t value, int timeout_ms)
{
	struct timespec timeout = timespec_from_ms(timeout_ms);

	system_call(SYS_futex, word, FUTEX_WAIT_PRIVATE, value, timeout_ms < 0 ? NULL : &timeout);
}

void futex_wake(const uint32_t *word)
{
	system_call(SYS_futex, word, FUTEX_WAKE_PRIVATE, INT_MAX);
}

bool control_lock_within(int timeout_ms)
{
	uint64_t start = timeout_ms < 0 ? 0 : system_monotonic_ns();
	uint32_t self = (uint32_t)getpid();

	for (;;) {
		uint32_t seen = 0;

		/* Pairs with the release in control_unlock(). */
		if (__atomic_compare_exchange_n(&holder, &seen, self, false, __ATOMIC_ACQUIRE,
						__ATOMIC_RELAXED))
			return true;
		if (seen != self ||
		    (timeout_ms >= 0 &&
		     (system_monotonic_ns() - start) / NS_PER_MS >= (uint64_t)timeout_ms))
			return false;
		/* Pairs with control_unlock(): it sees us, or the kernel sees the lock free. */
		__atomic_fetch_add(&waiters, 1, __ATOMIC_SEQ_CST);
		futex_wait(&holder, seen, timeout_ms);
		__atomic_fetch_sub(&waiters, 1, __ATOMIC_RELAXED);
	}
}

bool control_lock(void)
{
	return control_lock_within(-1);
}

void control_unlock(void)
{
	/* Pairs with the acquire in control_lock_within(), and with its count of waiters. */
	__atomic_store_n(&holder, 0, __ATOMIC_SEQ_CST);
	if (__atomic_load_n(&waiters, __ATOMIC_SEQ_CST))
		futex_wake(&holder);
}
