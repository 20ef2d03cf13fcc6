#include "libcounter/vacancies.h"

#include <fcntl.h>
#include <unistd.h>

unsigned int tally_vacancies_fill(void)
{
	unsigned int filled = 0;
	int fd;

	while ((fd = open("/", O_PATH | O_CLOEXEC)) >= 0 && fd <= STDERR_FILENO)
		filled |= 1u << fd;
	if (fd >= 0)
		close(fd);
	return filled;
}

void tally_vacancies_restore(unsigned int filled)
{
	for (int fd = 0; fd <= STDERR_FILENO; fd++) {
		int flags = filled & 1u << fd ? fcntl(fd, F_GETFL) : -1;

		/* The program may have put something of its own there meanwhile, with dup2(). */
		if (flags >= 0 && flags & O_PATH)
			close(fd);
	}
}
