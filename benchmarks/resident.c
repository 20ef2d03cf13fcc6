/*
 * A program to run under the agent. It calls work() once; then, with an argument, it answers each
 * byte of its input with another call and a byte. With "busy", 16 threads call spin() meanwhile.
 */
#include <poll.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "tests/programs/probed.h"

#define BUSY_THREADS 16

void work(long amount), spin(long amount);

static volatile long sink;

PROBED void work(long amount)
{
	sink += amount;
}

PROBED void spin(long amount)
{
	USE(amount * sink);
}

/* Politely, or a change would spend its time waiting for a processor. */
static void *keep_busy(void *unused)
{
	setpriority(PRIO_PROCESS, (id_t)gettid(), PRIO_MAX - 1);
	for (long i = 0;; i++)
		spin(i);
	return unused;
}

/* Any signal handler would make poll() fail, even one with SA_RESTART. */
static void *stay_blocked(void *unused)
{
	USE(unused);
	poll(NULL, 0, -1);
	exit(EXIT_FAILURE);
}

int main(int argc, char **argv)
{
	pthread_t thread;
	char byte = 0;
	ssize_t got;

	work(1);
	if (argc < 2)
		return 0;
	for (int i = 0; strcmp(argv[1], "busy") == 0 && i <= BUSY_THREADS; i++)
		if (pthread_create(&thread, NULL, i ? keep_busy : stay_blocked, NULL))
			return EXIT_FAILURE;
	while (write(STDOUT_FILENO, &byte, 1) == 1 && (got = read(STDIN_FILENO, &byte, 1)) != 0) {
		if (got < 0)
			return EXIT_FAILURE;
		work(1);
	}
	return 0;
}
