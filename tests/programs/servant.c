/* Does what each line of its input says, and answers with a number. It ends with its input. */
#define _SDT_HAS_SEMAPHORES 1
#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <sched.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/sdt.h>
#include <unistd.h>

#include "probed.h"

#define MAX_THREADS 16
#define MAX_WORKERS 8

__attribute__((section(".probes"))) volatile unsigned short shop_sale_semaphore;

static volatile long sink;

PROBED void work(long amount)
{
	sink += amount;
}

PROBED void other(long amount)
{
	sink -= amount;
}

static long do_work(const char *times)
{
	for (long left = strtol(times, NULL, 10); left > 0; left--)
		work(2);
	return 0;
}

static long do_other(const char *times)
{
	for (long left = strtol(times, NULL, 10); left > 0; left--)
		other(3);
	return 0;
}

static long do_sale(const char *times)
{
	for (long left = strtol(times, NULL, 10); left > 0; left--)
		if (shop_sale_semaphore)
			STAP_PROBE1(shop, sale, left);
	return shop_sale_semaphore;
}

static void *library;

static long do_open(const char *path)
{
	library = dlopen(path, RTLD_NOW);
	return !library;
}

static long do_plugin(const char *times)
{
	((long (*)(long))dlsym(library, "plugin_run"))(strtol(times, NULL, 10));
	return 0;
}

static long do_close(const char *none)
{
	USE(none);
	return dlclose(library);
}

static struct worker {
	int orders[2], answers[2];
} workers[MAX_WORKERS];
static int worker_count;

static long do_fork(const char *none)
{
	struct worker *worker = &workers[worker_count++];
	char times[32];
	pid_t child;

	USE(none);
	if (pipe(worker->orders) || pipe(worker->answers) || (child = fork()) < 0)
		exit(EXIT_FAILURE);
	if (child)
		return child;
	for (int i = 0; i < worker_count; i++)
		close(workers[i].orders[1]);
	while (read(worker->orders[0], times, sizeof(times)) > 0)
		if (do_work(times) || write(worker->answers[1], "", 1) != 1)
			break;
	_exit(0);
}

static long do_workers(const char *times)
{
	char answer;

	for (int i = 0; i < worker_count; i++)
		if (write(workers[i].orders[1], times, strlen(times) + 1) < 0 ||
		    read(workers[i].answers[0], &answer, 1) != 1)
			return -1;
	return 0;
}

static long do_daemonise(const char *none)
{
	USE(none);
	for (int forks = 0; forks < 2; forks++)
		if (daemon(1, 1))
			exit(EXIT_FAILURE);
	closefrom(STDERR_FILENO + 1);
	return getpid();
}

static long do_become(const char *user)
{
	return setuid((uid_t)strtol(user, NULL, 10)) ? errno : 0;
}

static long do_unshare(const char *none)
{
	USE(none);
	return unshare(CLONE_NEWUSER) ? errno : 0;
}

/* As a debugger's breakpoint would. */
static long do_spoil(const char *none)
{
	uintptr_t page_size = (uintptr_t)sysconf(_SC_PAGESIZE);
	volatile char *code = (char *)other;

	USE(none);
	if (mprotect((char *)code - (uintptr_t)code % page_size, page_size,
		     PROT_READ | PROT_WRITE | PROT_EXEC))
		return errno;
	*code ^= 1;
	return 0;
}

static pthread_t threads[MAX_THREADS];
static bool must_stop;
static long spins;

static void *spin(void *none)
{
	long count = 0;

	for (; !__atomic_load_n(&must_stop, __ATOMIC_RELAXED); count++) {
		work(2);
		other(3);
		if (count % 1024 == 0)
			sched_yield();
	}
	__atomic_fetch_add(&spins, count, __ATOMIC_RELAXED);
	return none;
}

static long do_spin(const char *none)
{
	for (int i = 0; i < MAX_THREADS; i++)
		if (pthread_create(&threads[i], NULL, spin, (void *)none))
			return -1;
	return 0;
}

/* Gives the number of calls that the threads made to each function. */
static long do_stop(const char *none)
{
	USE(none);
	__atomic_store_n(&must_stop, true, __ATOMIC_RELAXED);
	for (int i = 0; i < MAX_THREADS; i++)
		pthread_join(threads[i], NULL);
	return spins;
}

static const struct order {
	const char *name;
	long (*obey)(const char *argument);
} orders[] = {
	{ "work", do_work },	   { "other", do_other },     { "sale", do_sale },
	{ "open", do_open },	   { "plugin", do_plugin },   { "close", do_close },
	{ "fork", do_fork },	   { "workers", do_workers }, { "daemonise", do_daemonise },
	{ "unshare", do_unshare }, { "spin", do_spin },	      { "stop", do_stop },
	{ "spoil", do_spoil },	   { "become", do_become },
};

int main(void)
{
	char line[4096];

	setlinebuf(stdout);
	while (fgets(line, sizeof(line), stdin)) {
		char *argument = line, *name = strsep(&argument, " \n");

		argument[strcspn(argument, "\n")] = '\0';
		for (size_t i = 0; i < sizeof(orders) / sizeof(*orders); i++)
			if (strcmp(orders[i].name, name) == 0)
				printf("%ld\n", orders[i].obey(argument));
	}
	/* A call that we interrupted would end the input early. */
	return ferror(stdin);
}
