/* Loads plugin.c in awkward ways. */
#include <dirent.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include "scenario.h"
#include "seccomp.h"
#include "stray.h"

#define GIB ((size_t)1 << 30)

static void *use(void *library, long times)
{
	long (*run)(long);

	CHECK(library);
	run = (long (*)(long))dlsym(library, "plugin_run");
	CHECK(run && run(times) == 6 * times * (times - 1) + 5 * times);
	return library;
}

static long count_lines(const char *path)
{
	FILE *file = fopen(path, "r");
	long lines = 0;

	for (int c; (c = getc(file)) != EOF;)
		lines += c == '\n';
	fclose(file);
	return lines;
}

static int count_entries(const char *path)
{
	DIR *directory = opendir(path);
	int entries = 0;

	while (readdir(directory))
		entries++;
	closedir(directory);
	return entries;
}

/* Loads, uses and unloads each library in turn, many times. Prints the growth in mappings. */
static void cycle(char **arguments)
{
	long mappings = 0;

	for (long round = 0; round < number(arguments[0]); round++) {
		for (char **path = arguments + 1; *path; path++) {
			CHECK(dlclose(use(dlopen(*path, RTLD_NOW), 8)) == 0);
			sched_yield();
		}
		if (round == 0)
			mappings = count_lines("/proc/self/maps");
	}
	printf("%ld\n", count_lines("/proc/self/maps") - mappings);
}

static void namespaces(char **arguments)
{
	void *apart = use(dlmopen(LM_ID_NEWLM, arguments[0], RTLD_NOW), 8);

	use(dlopen(arguments[0], RTLD_NOW), 8);
	dlclose(apart);
}

static void nested(char **arguments)
{
	void *(*open_beside)(const char *) = dlsym(dlopen(arguments[0], RTLD_LAZY), "plugin_open");

	CHECK(!dlopen(arguments[1], RTLD_NOW));
	use(open_beside(arguments[1]), 8);
}

/* Prints what a program can see of a guest: descriptors, threads and errno. */
static void look_around(char **arguments)
{
	int descriptors = count_entries("/proc/self/fd"), fd;

	closefrom(3);
	fd = open("own-file", O_RDWR | O_CREAT, 0600);
	errno = EDOM;
	use(dlopen(arguments[0], RTLD_NOW), 8);
	printf("errno %d, ", errno);
	printf("descriptors %d then %d, threads %d, fd %d of size %ld\n", descriptors,
	       count_entries("/proc/self/fd"), count_entries("/proc/self/task"), fd,
	       (long)lseek(fd, 0, SEEK_END));
}

static void closed_output(char **arguments)
{
	start_stray_writes();
	dlclose(use(dlopen(arguments[0], RTLD_NOW), 8));
	CHECK(stray_writes > 1 && fcntl(STDOUT_FILENO, F_GETFD) < 0);
}

/* Leaves the one descriptor that the loader needs. */
static void no_descriptors(char **arguments)
{
	closefrom(3);
	CHECK(setrlimit(RLIMIT_NOFILE, &(struct rlimit){ 4, 4 }) == 0);
	use(dlopen(arguments[0], RTLD_NOW), 8);
}

static void no_madvise(char **arguments)
{
	struct sock_filter filter[] = {
		LOAD(nr),
		ON_CALL(madvise, SECCOMP_RET_ERRNO | EPERM),
		RETURN(SECCOMP_RET_ALLOW),
	};

	install_filter(filter, sizeof(filter), 0);
	use(dlopen(arguments[0], RTLD_NOW), 8);
}

static char *reserve(size_t size)
{
	return mmap(NULL, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
}

/* Loads the library into a hole of just its size, with gigabytes taken on both sides. */
static void crowded(char **arguments)
{
	char *crowd = reserve(6 * GIB);

	CHECK(crowd != MAP_FAILED);
	while (reserve((size_t)getpagesize()) > crowd)
		continue;
	munmap(crowd + 3 * GIB, (size_t)number(arguments[1]));
	use(dlopen(arguments[0], RTLD_NOW), 8);
}

int main(int argc, char **argv)
{
	static const struct scenario scenarios[] = {
		{ "cycle", cycle },
		{ "namespaces", namespaces },
		{ "nested", nested },
		{ "look-around", look_around },
		{ "closed-output", closed_output },
		{ "no-descriptors", no_descriptors },
		{ "no-madvise", no_madvise },
		{ "crowded", crowded },
		{ 0 },
	};

	CHECK(argc > 1);
	return run_scenario(scenarios, argv);
}
