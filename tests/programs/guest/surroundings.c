/* Counts in awkward surroundings, each time both by calling work() and through the C API. */
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/rseq.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <tally/tally.h>
#include <unistd.h>

#include "scenario.h"
#include "seccomp.h"

#define COUNTS 1000
#define OWN_FILES 32

#define ALLOW(name) ON_CALL(name, SECCOMP_RET_ALLOW)

static struct tally_map *map;
static volatile long sink;

COUNTED void work(long key)
{
	sink = key;
}

COUNTED void look(const char *text)
{
	sink = (long)text;
}

#ifdef WITHOUT_GETCPU
int sched_getcpu(void)
{
	errno = ENOSYS;
	return -1;
}
#endif

static void count(long keys)
{
	for (long key = 0; key < keys; key++) {
		errno = EDOM;
		work(key);
		tally_add(tally_counter_int(map, key), 1);
		CHECK(errno == EDOM);
	}
}

static void say(long number)
{
	CHECK(dprintf(STDOUT_FILENO, "%ld\n", number) > 0);
}

static void move_to(int cpu)
{
	cpu_set_t one, after;

	CPU_ZERO(&one);
	CPU_SET(cpu, &one);
	CHECK(sched_setaffinity(0, sizeof(one), &one) == 0);
	count(COUNTS);
	CHECK(sched_getaffinity(0, sizeof(after), &after) == 0 && CPU_EQUAL(&one, &after));
}

/* Counts on each CPU, and says how. */
static void cpus(char **arguments)
{
	cpu_set_t allowed;

	(void)arguments;
	CHECK(sched_getaffinity(0, sizeof(allowed), &allowed) == 0);
	for (int cpu = 0; cpu < CPU_SETSIZE; cpu++)
		if (CPU_ISSET(cpu, &allowed))
			move_to(cpu);
	puts(tally_add_method());
}

/* Only rseq_cs is a program's to write. On one CPU, the kernel leaves the rest as it is. */
static void rseq_area(char **arguments)
{
	const volatile struct rseq *area =
		(void *)((char *)__builtin_thread_pointer() + __rseq_offset);
	uint32_t cpu = area->cpu_id;

	(void)arguments;
	if (!__rseq_size)
		exit(77);
	move_to((int)cpu);
	for (int i = 1; i < COUNTS; i++) {
		count(COUNTS);
		CHECK(area->cpu_id_start == cpu && area->cpu_id == cpu && area->flags == 0);
	}
	puts(tally_add_method());
}

static void forbid_rseq(char **command)
{
	struct sock_filter filter[] = { LOAD(nr), ON_CALL(rseq, SECCOMP_RET_ERRNO | EPERM),
					ON_CALL(getcpu, SECCOMP_RET_ERRNO | EPERM),
					RETURN(SECCOMP_RET_ALLOW) };

	install_filter(filter, sizeof(filter), 0);
	CHECK(execv(command[0], command) == 0);
}

/* Allows only what the manual lists for new keys, and the exit. */
static void sandbox(char **arguments)
{
	struct sock_filter filter[] = { LOAD(nr),	   ALLOW(madvise),
					ALLOW(mremap),	   ALLOW(mmap),
					ALLOW(munmap),	   ALLOW(getcpu),
					ALLOW(exit_group), RETURN(SECCOMP_RET_KILL_PROCESS) };

	install_filter(filter, sizeof(filter), 0);
	count(number(arguments[0]));
}

static void close_all(const char *way)
{
	if (strcmp(way, "closefrom") == 0)
		closefrom(3);
	else if (strcmp(way, "close_range") == 0)
		CHECK(syscall(SYS_close_range, 3, ~0u, 0) == 0);
	else
		for (int fd = 3; fd < 4096; fd++)
			strcmp(way, "close") == 0 ? close(fd) : syscall(SYS_close, fd);
}

/* Takes every low descriptor for a file, and counts at each line of input. */
static void descriptors(char **arguments)
{
	struct stat file;

	close_all(arguments[0]);
	for (int fd = 3; fd < 3 + OWN_FILES; fd++)
		CHECK(open("own-file", O_RDWR | O_CREAT, 0600) == fd);
	for (int letter; (letter = getchar()) != EOF; say(letter))
		count(COUNTS);
	for (int fd = 3; fd < 3 + OWN_FILES; fd++)
		CHECK(fstat(fd, &file) == 0 && S_ISREG(file.st_mode) && file.st_size == 0);
}

/* A child makes a user namespace, and its parent joins it. Both refuse a process with threads. */
static void namespaces(char **arguments)
{
	char path[64];
	int status;
	pid_t child;

	(void)arguments;
	count(COUNTS);
	child = fork();
	if (child == 0) {
		CHECK(unshare(CLONE_NEWUSER) == 0);
		count(COUNTS);
		raise(SIGSTOP);
	}
	CHECK(waitpid(child, &status, WUNTRACED) == child && WIFSTOPPED(status));
	snprintf(path, sizeof(path), "/proc/%d/ns/user", child);
	status = setns(open(path, O_RDONLY), CLONE_NEWUSER);
	CHECK(kill(child, SIGKILL) == 0 && waitpid(child, NULL, 0) == child && status == 0);
	count(COUNTS);
}

static atomic_long rounds;

static void *keep_counting(void *unused)
{
	for (long keys = 1;; keys++, rounds++)
		count(keys);
	return unused;
}

static void linger(void)
{
	for (long seen = rounds; rounds < seen + 10;)
		usleep(100);
}

/* Streams are flushed after every destructor has run. */
static ssize_t linger_in_write(void *cookie, const char *bytes, size_t size)
{
	(void)cookie, (void)bytes;
	linger();
	return (ssize_t)size;
}

static void exit_under_threads(char **arguments)
{
	pthread_t thread;

	(void)arguments;
	for (int i = 0; i < 2; i++)
		CHECK(pthread_create(&thread, NULL, keep_counting, NULL) == 0);
	fputc(0, fopencookie(NULL, "w", (cookie_io_functions_t){ .write = linger_in_write }));
	linger();
}

/* That many children count once, and live until the input ends. */
static void crowd(char **arguments)
{
	for (long left = number(arguments[0]); left; left--) {
		if (fork() == 0) {
			count(1);
			_exit(getchar() != EOF);
		}
	}
	say(0);
	for (int status; wait(&status) > 0;)
		CHECK(status == 0);
}

/* Prints the permissions of the mappings of its own file. */
static void permissions(char **arguments)
{
	FILE *maps = fopen("/proc/self/maps", "r");
	char line[4096];

	(void)arguments;
	count(COUNTS);
	while (fgets(line, sizeof(line), maps))
		if (strstr(line, "/surroundings"))
			printf("%.4s\n", strchr(line, ' ') + 1);
}

static void untouched(char **arguments)
{
	look(mmap(NULL, 1, PROT_READ, MAP_PRIVATE, open(arguments[0], O_RDONLY), 0));
}

static void histogram(char **arguments)
{
	uint64_t bound = (uint64_t)number(arguments[0]);
	struct tally_options options = { sizeof(options), TALLY_HISTOGRAM, .labels = "",
					 .bounds = &bound, .bound_count = 1 };

	CHECK(tally_map_open("sizes", &options, &map) == 0);
	tally_observe(tally_histogram(map, NULL, 0), bound);
}

/* Raises a live gauge at each line of input. */
static void live_gauge(char **arguments)
{
	struct tally_options options = { sizeof(options), TALLY_LIVE_GAUGE, .labels = "" };

	CHECK(tally_map_open("busy", &options, &map) == 0);
	for (; getchar() != EOF; say(getpid()))
		tally_gauge_add(tally_gauge(map, NULL, 0), number(arguments[0]));
}

int main(int argc, char **argv)
{
	static const struct scenario scenarios[] = {
		{ "cpus", cpus },
		{ "rseq-area", rseq_area },
		{ "forbid-rseq", forbid_rseq },
		{ "sandbox", sandbox },
		{ "descriptors", descriptors },
		{ "namespaces", namespaces },
		{ "exit", exit_under_threads },
		{ "crowd", crowd },
		{ "permissions", permissions },
		{ "untouched", untouched },
		{ "histogram", histogram },
		{ "live-gauge", live_gauge },
		{ 0 },
	};

	CHECK(argc > 1 && tally_map_open("api", NULL, &map) == 0);
	return run_scenario(scenarios, argv);
}
