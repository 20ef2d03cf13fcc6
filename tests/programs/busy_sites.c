/*
 * Runs the functions of hard_sites.S in ways that get in the way of patching them. It does what
 * each line of its input says, and answers with the number of things that have gone wrong so far.
 */
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <tally/event.h>
#include <unistd.h>

#include "busy_sites.h"
#include "hard_sites.h"
#include "probed.h"

#define MAX_SITES 256
#define BUSY_THREADS 16
#define STEPS 8L /* of each function, after each of which some thread is stopped */
#define STOPPED_INPUT 3
#define STACK_SIZE (128L * 1024)

struct crowd {
	pthread_t threads[MAX_SITES * STEPS + 1];
	size_t count;
};

static long expected[MAX_SITES][HARD_SITE_INPUTS];
static atomic_long faults;
static atomic_bool is_resting;
static struct crowd busy, stopped;
static sem_t arrivals;
static int gate[2];

PROBED long tiny(long number)
{
	return number;
}

PROBED long sum_of_digits(long number)
{
	long sum = 0;

	TALLY_EVENT(busy, digits, number);
	for (; number; number /= 10)
		sum += tiny(number % 10); /* line: each digit */
	return sum;
}

static void check(bool is_right)
{
	faults += !is_right;
}

static void call(const struct hard_site *site, long input)
{
	long result = call_hard_site(input, site->function);

	/* That one keeps its result in a global. */
	check(result == expected[site - hard_sites][input] || !strcmp(site->name, "skips_lock"));
}

static void do_round(void)
{
	for (long input = 0; input < HARD_SITE_INPUTS; input++) {
		for (const struct hard_site *site = hard_sites; site < hard_sites_end; site++)
			call(site, input);
		check(sum_of_digits(120 + input) == 3 + input);
	}
}

static void add_thread(struct crowd *crowd, void *(*body)(void *), long argument)
{
	pthread_attr_t attributes;

	pthread_attr_init(&attributes);
	pthread_attr_setstacksize(&attributes, STACK_SIZE);
	if (pthread_create(&crowd->threads[crowd->count++], &attributes, body, (void *)argument))
		abort();
	pthread_attr_destroy(&attributes);
}

static void join(struct crowd *crowd)
{
	while (crowd->count)
		pthread_join(crowd->threads[--crowd->count], NULL);
}

static void *keep_busy(void *unused)
{
	do {
		do_round();
		sched_yield();
	} while (!is_resting);
	return unused;
}

static void do_spin(void)
{
	is_resting = false;
	for (int i = 0; i < BUSY_THREADS; i++)
		add_thread(&busy, keep_busy, 0);
}

static void do_rest(void)
{
	is_resting = true;
	join(&busy);
}

/* The end of the pipe, and not an interruption, must be what wakes it. */
static void *wait_at_gate(void *unused)
{
	char byte;

	sem_post(&arrivals);
	check(bare_read(gate[0], &byte, 1) == 0);
	return unused;
}

static _Thread_local long steps_left;
static _Thread_local void *stepped_function;

static void step(int number, siginfo_t *info, void *context)
{
	(void)info;
	if (number == SIGUSR1 && !set_stepping(context, true)) {
		wait_at_gate(NULL);
		return;
	}
	if (next_instruction(context) == stepped_function)
		stepped_function = NULL;
	if (stepped_function || steps_left--)
		return;
	set_stepping(context, false);
	wait_at_gate(NULL);
}

static void *stop_inside(void *argument)
{
	const struct hard_site *site = &hard_sites[(long)argument / STEPS];

	steps_left = (long)argument % STEPS;
	stepped_function = site->function;
	syscall(SYS_tgkill, getpid(), gettid(), SIGUSR1);
	call(site, STOPPED_INPUT);
	return NULL;
}

/* Leaves threads in a system call, and in signal handlers over each function's first steps. */
static void do_stop(void)
{
	struct sigaction action = { .sa_sigaction = step, .sa_flags = SA_SIGINFO };

	if (pipe(gate) || sigaction(SIGUSR1, &action, NULL) || sigaction(SIGTRAP, &action, NULL))
		abort();
	add_thread(&stopped, wait_at_gate, 0);
	for (long i = 0; i < (hard_sites_end - hard_sites) * STEPS; i++)
		add_thread(&stopped, stop_inside, i);
	for (size_t i = 0; i < stopped.count; i++)
		sem_wait(&arrivals);
}

static void do_release(void)
{
	close(gate[1]);
	join(&stopped);
}

/* Children that are made by a bare system call get the code as it is at that moment. */
static void *keep_forking(void *unused)
{
	while (!is_resting) {
		pid_t child = _Fork();
		int status;

		if (!child) {
			for (const struct hard_site *site = hard_sites; site < hard_sites_end;
			     site++)
				call_hard_site(STOPPED_INPUT, site->function);
			_exit(0);
		}
		check(waitpid(child, &status, 0) == child && status == 0);
	}
	return unused;
}

static void do_fork(void)
{
	add_thread(&busy, keep_forking, 0);
}

static const struct command {
	const char *line;
	void (*run)(void);
} commands[] = {
	{ "round\n", do_round }, { "spin\n", do_spin }, { "fork\n", do_fork },
	{ "rest\n", do_rest },	 { "stop\n", do_stop }, { "release\n", do_release },
};

int main(void)
{
	char line[64];

	sem_init(&arrivals, 0, 0);
	for (const struct hard_site *site = hard_sites; site < hard_sites_end; site++) {
		for (long input = 0; input < HARD_SITE_INPUTS; input++)
			expected[site - hard_sites][input] = call_hard_site(input, site->function);
		printf("%s ", site->name);
	}
	putchar('\n');
	while (!fflush(stdout) && fgets(line, sizeof(line), stdin)) {
		for (size_t i = 0; i < sizeof(commands) / sizeof(*commands); i++)
			if (!strcmp(line, commands[i].line))
				commands[i].run();
		printf("%ld\n", faults);
	}
	return 0;
}
