/* Reads the clock in three ways, and fails unless they agree. */
#include <sys/time.h>
#include <time.h>

int main(void)
{
	for (int i = 0; i < 100; i++) {
		time_t first = time(NULL), second = time(NULL);
		struct timeval before, after;
		struct timespec now;

		gettimeofday(&before, NULL);
		clock_gettime(CLOCK_REALTIME, &now);
		gettimeofday(&after, NULL);
		if (first > second || before.tv_sec > now.tv_sec || now.tv_sec > after.tv_sec ||
		    time(NULL) + 1 < after.tv_sec)
			return 1;
	}
	return 0;
}
