/* Hits markers as the lines on its standard input say, and answers each line with "ok". */
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <tally/event.h>
#include <unistd.h>

#define THREADS 4
#define REOPENED 16

static void *plugin;

static void require(int holds, const char *what)
{
	if (!holds) {
		fprintf(stderr, "marker_shell: %s failed\n", what);
		exit(EXIT_FAILURE);
	}
}

static long number(void)
{
	const char *word = strtok(NULL, " \n");

	return word ? strtol(word, NULL, 0) : 0;
}

__attribute__((constructor)) static void before_main(void)
{
	TALLY_EVENT(life, start);
}

/* One tracepoint, at two places. */
static void *hit(void *count)
{
	errno = EDOM;
	for (long i = 0; i < *(long *)count; i++) {
		if (i % 2)
			TALLY_EVENT(demo, hit, i);
		else
			TALLY_EVENT(demo, hit, 0);
	}
	require(*(volatile int *)&errno == EDOM, "keeping errno");
	return NULL;
}

static void round_of_hits(void)
{
	hit(&(long){ 10 });
	for (int i = 0; i < 3; i++)
		TALLY_EVENT(demo, miss);
	for (int i = 0; i < 2; i++)
		TALLY_EVENT(other, hit);
}

static void hit_with_arguments(void)
{
	long first = number();
	int second = (int)number();
	unsigned long third = (unsigned long)number();
	unsigned fourth = (unsigned)number();

	TALLY_EVENT(demo, args, first, second, third, fourth);
}

static void hit_on_threads(long count)
{
	pthread_t threads[THREADS];

	for (int i = 0; i < THREADS; i++)
		require(pthread_create(&threads[i], NULL, hit, &count) == 0, "pthread_create");
	for (int i = 0; i < THREADS; i++)
		pthread_join(threads[i], NULL);
}

static void *hit_for_ever(void *unused)
{
	for (;;)
		hit(&(long){ 1000 });
	return unused;
}

static void hit_in_both_processes(long count)
{
	pid_t child = fork();
	int status;

	hit(&count);
	if (child == 0)
		_exit(0);
	require(waitpid(child, &status, 0) == child && status == 0, "the child");
}

static void pin(long cpu)
{
	cpu_set_t set;

	CPU_ZERO(&set);
	CPU_SET((size_t)cpu, &set);
	require(sched_setaffinity(0, sizeof(set), &set) == 0, "sched_setaffinity");
}

/* Files of the program's take the numbers that anybody else's descriptors had. */
static void replace_descriptors(void)
{
	closefrom(3);
	for (int fd = 3; fd < REOPENED; fd++)
		require(open("own", O_RDWR | O_CREAT, 0600) == fd, "open");
}

static void check_descriptors(void)
{
	struct stat status;

	for (int fd = 3; fd < REOPENED; fd++)
		require(fstat(fd, &status) == 0 && status.st_size == 0, "keeping a file");
}

static void call_plugin(long count)
{
	void (*work)(long) = (void (*)(long))dlsym(plugin, "plugin_work");

	if (work)
		work(count);
}

static void obey(const char *command)
{
	pthread_t thread;

	if (strcmp(command, "round") == 0)
		round_of_hits();
	else if (strcmp(command, "hit") == 0)
		hit(&(long){ number() });
	else if (strcmp(command, "args") == 0)
		hit_with_arguments();
	else if (strcmp(command, "threads") == 0)
		hit_on_threads(number());
	else if (strcmp(command, "spin") == 0)
		require(pthread_create(&thread, NULL, hit_for_ever, NULL) == 0, "pthread_create");
	else if (strcmp(command, "fork") == 0)
		hit_in_both_processes(number());
	else if (strcmp(command, "pin") == 0)
		pin(number());
	else if (strcmp(command, "replace-descriptors") == 0)
		replace_descriptors();
	else if (strcmp(command, "check-descriptors") == 0)
		check_descriptors();
	else if (strcmp(command, "open") == 0)
		require((plugin = dlopen(strtok(NULL, "\n"), RTLD_NOW)) != NULL, "dlopen");
	else if (strcmp(command, "call") == 0)
		call_plugin(number());
	else if (strcmp(command, "close") == 0)
		require(plugin && dlclose(plugin) == 0, "dlclose");
	else
		require(strcmp(command, "exec") == 0 &&
				execl("/proc/self/exe", "marker_shell", "again", NULL) == 0,
			command);
}

/* With an argument, it has just been executed and still owes that line its answer. */
int main(int argc, char **argv)
{
	char line[4096];

	(void)argv;
	setvbuf(stdout, NULL, _IOLBF, 0);
	if (argc > 1)
		puts("ok");
	while (fgets(line, sizeof(line), stdin)) {
		obey(strtok(line, " \n") ?: "");
		puts("ok");
	}
	return 0;
}
