/* Monotonic time, and waiting for descriptors until a moment of it. */
#pragma once

#include <poll.h>
#include <stdint.h>
#include <sys/time.h>

#define NS_PER_US UINT64_C(1000)
#define NS_PER_MS UINT64_C(1000000)
#define NS_PER_SECOND UINT64_C(1000000000)
#define SECONDS_PER_NS 1e-9
#define CLOCK_NEVER UINT64_MAX

uint64_t clock_now_ns(void);

/* The first of start + interval, start + 2 * interval and so on that is yet to come. */
uint64_t clock_next_tick(uint64_t start_ns, uint64_t interval_ns);

/* poll() with a deadline, which may be CLOCK_NEVER. */
int clock_poll(struct pollfd *fds, nfds_t count, uint64_t deadline_ns);

static inline struct timeval clock_timeval(uint64_t ns)
{
	return (struct timeval){ (time_t)(ns / NS_PER_SECOND),
				 (long)(ns % NS_PER_SECOND / NS_PER_US) };
}

static inline uint64_t clock_earliest(uint64_t a, uint64_t b)
{
	return a < b ? a : b;
}
