/*
 * Calls guarded.c 100 times for each line of its input, and answers 1 if its pages are still
 * guarded. With an argument, it first takes all the memory that is in reach below its libraries.
 */
#include <signal.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include "../../guest/scenario.h"
#include "guarded.h"

static int is_guarded(void)
{
	pid_t child = fork();
	int status;

	if (child == 0) {
		setrlimit(RLIMIT_CORE, &(struct rlimit){ 0, 0 });
		no_landing_pad();
		_exit(0);
	}
	CHECK(waitpid(child, &status, 0) == child);
	return WIFSIGNALED(status) && WTERMSIG(status) == SIGILL;
}

static char *reserve(size_t size)
{
	return mmap(NULL, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
}

int main(int argc, char **argv)
{
	char line[64], *crowd = argc > 1 ? reserve(1 << 30) : NULL;

	(void)argv;
	while (crowd && reserve((size_t)getpagesize()) > crowd)
		continue;
	while (fgets(line, sizeof(line), stdin)) {
		for (long i = 0; i < 100; i++)
			CHECK(signs(i) == 3 * i);
		printf("%d\n", is_guarded());
		fflush(stdout);
	}
	return 0;
}
