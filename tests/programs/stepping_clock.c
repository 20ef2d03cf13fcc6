/* To be preloaded: the wall clock steps back by an hour whenever it is read. */
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

int clock_gettime(clockid_t clock_id, struct timespec *tp)
{
	static time_t behind;
	int result = (int)syscall(SYS_clock_gettime, clock_id, tp);

	if (clock_id == CLOCK_REALTIME || clock_id == CLOCK_REALTIME_COARSE)
		tp->tv_sec -= behind += 3600;
	return result;
}
