#include "util/clock.h"

#include <time.h>

uint64_t clock_now_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (uint64_t)now.tv_sec * NS_PER_SECOND + (uint64_t)now.tv_nsec;
}

uint64_t clock_next_tick(uint64_t start_ns, uint64_t interval_ns)
{
	return start_ns + ((clock_now_ns() - start_ns) / interval_ns + 1) * interval_ns;
}

int clock_poll(struct pollfd *fds, nfds_t count, uint64_t deadline_ns)
{
	uint64_t now = clock_now_ns(), left = deadline_ns > now ? deadline_ns - now : 0;
	struct timespec timeout = { (time_t)(left / NS_PER_SECOND), (long)(left % NS_PER_SECOND) };

	return ppoll(fds, count, deadline_ns == CLOCK_NEVER ? NULL : &timeout, NULL);
}
