/*
 * Looks at a page before and after a library unmaps it without libc, until its input ends. Build
 * that with -DLIBRARY.
 */
#include <poll.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "arch/values.h"
#include "probed.h"

long unmap(void *page, size_t size);

#ifdef LIBRARY

long unmap(void *page, size_t size)
{
	return own_system_call(SYS_munmap, page, size);
}

#else

static const char *volatile seen;

/* A function of one byte could be patched live only if the address space happened to suit. */
PROBED void look(const char *text)
{
	seen = text;
}

int main(void)
{
	size_t size = (size_t)getpagesize();

	puts("ready");
	fflush(stdout);
	while (!ppoll(&(struct pollfd){ STDIN_FILENO, POLLIN, 0 }, 1,
		      &(struct timespec){ .tv_nsec = 10000 }, NULL)) {
		char *page = mmap((void *)(1ul << 36), size, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS,
				  -1, 0);

		look(page);
		unmap(page, size);
		look(page);
	}
	return 0;
}

#endif
