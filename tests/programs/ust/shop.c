/* An LTTng-UST program that knows nothing of Tally. It obeys lines, and answers each with "ok". */
#include <arpa/inet.h>
#include <dlfcn.h>
#include <err.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#define LTTNG_UST_TRACEPOINT_DEFINE
#include "tests/programs/ust/provider.h"

#define THREADS 3
#define PAGE ((size_t)4096)
#define CHILD_PATIENCE_SECONDS 10

static int evaluations;
static bool must_stop;

static void play_round(const char *unused)
{
	static const char *const items[] = { "apple", "apricot", "pear", NULL };

	(void)unused;
	for (int i = 0; i < 20; i++)
		lttng_ust_tracepoint(shop, sale, 0.25 * i, i - 5, items[i % 4], "XYZ!", i % 4,
				     htons(8080), -1, 7);
	for (int i = 0; i < 3; i++) {
		lttng_ust_tracepoint(shop, enter, i);
		lttng_ust_tracepoint(shop, jam, &evaluations);
		lttng_ust_tracepoint(shop, leave, i);
	}
}

static void sell(const char *code, size_t length)
{
	lttng_ust_tracepoint(shop, sale, 0, 0, "", code, length, 0, 0, 0);
}

static void sell_odd_codes(const char *unused)
{
	char *page =
		mmap(NULL, 2 * PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	char *end = page + PAGE;

	(void)unused;
	if (page == MAP_FAILED || mprotect(end, PAGE, PROT_NONE) != 0)
		err(EXIT_FAILURE, "mmap");
	memset(page, 'x', PAGE);
	sell(end - 11, 11);
	sell(end - 255, 255);
	sell(page, PAGE);
	sell(NULL, 0);
	sell(end, 1);
	end[-1] = '\0';
	sell(end - 3, 7);
}

static void *keep_entering(void *unused)
{
	while (!__atomic_load_n(&must_stop, __ATOMIC_RELAXED))
		lttng_ust_tracepoint(shop, enter, 0);
	return unused;
}

static void *leave_often(void *unused)
{
	for (int i = 0; i < 100000; i++)
		lttng_ust_tracepoint(shop, leave, i % 2);
	return unused;
}

static void with_threads(void *(*body)(void *), void (*meanwhile)(const char *), const char *word)
{
	pthread_t threads[THREADS];

	must_stop = false;
	for (int i = 0; i < THREADS; i++)
		pthread_create(&threads[i], NULL, body, NULL);
	for (int i = 0; i < 10; i++)
		meanwhile(word);
	__atomic_store_n(&must_stop, true, __ATOMIC_RELAXED);
	for (int i = 0; i < THREADS; i++)
		pthread_join(threads[i], NULL);
}

static void load(const char *path)
{
	if (!dlopen(path, RTLD_NOW))
		errx(EXIT_FAILURE, "%s", dlerror());
}

static void unload(const char *path)
{
	void *handle = dlopen(path, RTLD_NOW | RTLD_NOLOAD);

	if (!handle || dlclose(handle) != 0 || dlclose(handle) != 0 ||
	    dlopen(path, RTLD_NOW | RTLD_NOLOAD))
		errx(EXIT_FAILURE, "%s was not unloaded", path);
}

static void load_for_a_round(const char *path)
{
	load(path);
	play_round(NULL);
	unload(path);
}

static void fork_for_a_round(const char *unused)
{
	pid_t child = fork();
	int status;

	if (child == 0) {
		alarm(CHILD_PATIENCE_SECONDS);
		play_round(unused);
		exit(EXIT_SUCCESS);
	}
	if (waitpid(child, &status, 0) != child || status != 0)
		errx(EXIT_FAILURE, "a child did not end");
}

static void crowd(const char *unused)
{
	with_threads(leave_often, play_round, unused);
}

static void reload_in_a_crowd(const char *path)
{
	with_threads(keep_entering, load_for_a_round, path);
}

static void fork_in_a_crowd(const char *unused)
{
	with_threads(keep_entering, fork_for_a_round, unused);
}

static void expect_evaluations(const char *count)
{
	if (evaluations != strtol(count, NULL, 10))
		errx(EXIT_FAILURE, "a field was evaluated %d times", evaluations);
}

static void expect_sale(const char *state)
{
	if (!lttng_ust_tracepoint_enabled(shop, sale) != (strcmp(state, "off") == 0))
		errx(EXIT_FAILURE, "the tracepoint is not %s", state);
}

static const struct {
	const char *name;
	void (*run)(const char *word);
} commands[] = {
	{ "round", play_round },     { "odd", sell_odd_codes },
	{ "crowd", crowd },	     { "load", load },
	{ "unload", unload },	     { "reload", reload_in_a_crowd },
	{ "fork", fork_in_a_crowd }, { "evaluations", expect_evaluations },
	{ "sale", expect_sale },
};

int main(void)
{
	char line[PAGE];

	setvbuf(stdin, NULL, _IONBF, 0);
	setvbuf(stdout, NULL, _IONBF, 0);
	lttng_ust_tracepoint(shop, start);
	while (fgets(line, sizeof(line), stdin)) {
		const char *name = strtok(line, " \n"), *word = strtok(NULL, "\n");

		for (size_t i = 0; name && i < sizeof(commands) / sizeof(*commands); i++) {
			if (strcmp(name, commands[i].name) == 0) {
				commands[i].run(word);
				puts("ok");
			}
		}
	}
	return 0;
}
