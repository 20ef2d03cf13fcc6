/* How many CPUs there can be, and whether they are on several nodes. */
#include "libcounter/view.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

/* Without sysfs. A wrong count costs speed or a little memory, never exactness. */
#define ASSUMED_CPUS 256

/* The file is a rising list such as "0-3,8-11". sysconf() would count 8 there, not 12. */
static size_t read_count(const char *path, size_t assumed)
{
	int fd = open(path, O_RDONLY | O_CLOEXEC);
	size_t count = assumed, number = 0;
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
			number = (size_t)tally_min(number * 10 + (size_t)(text[i] - '0'),
						   TALLY_CPUS_MAX - 1);
			count = number + 1;
		}
	} while (length == sizeof(text));
	close(fd);
	return count;
}

/* The first answer stands, for every thread. It orders nothing. */
static size_t count_once(size_t *count, const char *path, size_t assumed)
{
	size_t known = tally_relaxed(count);

	if (!known) {
		int saved_errno = errno;

		tally_exchange(count, &known, read_count(path, assumed));
		errno = saved_errno;
	}
	return tally_relaxed(count);
}

size_t tally_row_length(void)
{
	static size_t cpus;

	return count_once(&cpus, "/sys/devices/system/cpu/possible", ASSUMED_CPUS);
}

bool tally_has_nodes(void)
{
	static size_t nodes;

	return count_once(&nodes, "/sys/devices/system/node/online", 1) > 1;
}
