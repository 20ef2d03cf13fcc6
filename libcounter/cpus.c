/* How many CPUs there can be. */
#include "libcounter/view.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

/* Without sysfs. A wrong count costs speed or a little memory, never exactness. */
#define ASSUMED_CPUS 256

/* The file is a rising list such as "0-3,8-11". sysconf() would count 8 there, not 12. */
static size_t read_possible_cpus(void)
{
	int fd = open("/sys/devices/system/cpu/possible", O_RDONLY | O_CLOEXEC);
	size_t count = ASSUMED_CPUS, number = 0;
	char text[64];
	ssize_t length;

	if (fd < 0)
		return count;
	do {
		length = read(fd, text, sizeof(text));
		for (ssize_t i = 0; i < length; i++) {
			if (text[i] < '0' || text[i] > '9') {
				number = 0;
				continue;
			}
			number = tally_min(number * 10 + (size_t)(text[i] - '0'),
					   TALLY_CPUS_MAX - 1);
			count = number + 1;
		}
	} while (length == sizeof(text));
	close(fd);
	return count;
}

size_t tally_row_length(void)
{
	static size_t length;
	size_t known = tally_relaxed(&length);

	if (!known) {
		int saved_errno = errno;

		tally_exchange(&length, &known, read_possible_cpus());
		errno = saved_errno;
	}
	return tally_relaxed(&length);
}
