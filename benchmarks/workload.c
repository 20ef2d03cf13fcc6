/*
 * What probes.c puts probes on: workload FUNCTION KEYS THREADS CALLS, the last a multiple of KEYS.
 *
 * Each thread calls the function in rounds, with a key's number and name. Prints the total of
 * calls, and the nanoseconds of CPU time per call: in the best round that all threads ran together,
 * and in the first.
 */
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/sdt.h>
#include <tally/event.h>
#include <time.h>

#include "runtime/arch/arch.h"

#define ROUNDS 15
#define MAX_THREADS 1024

#ifdef __clang__
#define OPAQUE __attribute__((noinline, aligned(64)))
#else
#define OPAQUE __attribute__((noipa, aligned(64)))
#endif

struct round {
	double cpu_ns, wall_ns;
};

static const char *function;
static long key_count, thread_count, calls;
static char (*names)[16];
static struct round rounds[MAX_THREADS][ROUNDS];
static pthread_barrier_t start;
static cpu_set_t allowed;

long entry(long key, const char *name), marker(long key, const char *name),
	foreign(long key, const char *name), clocked(long key, const char *name);

/* Starts by saving a register, which is the case that the kernel handles fastest. */
OPAQUE long entry(long key, const char *name)
{
#ifdef __x86_64__
	__asm__ volatile("" : : : "rbx");
#endif
	key = key * 1000 + 1; /* the line that is counted */
	__asm__ volatile("" : "+r"(key));
	return key + (long)name;
}

OPAQUE long marker(long key, const char *name)
{
	TALLY_EVENT(workload, own, key, name);
	return key * 1000 + (long)name;
}

OPAQUE long foreign(long key, const char *name)
{
	STAP_PROBE2(workload, foreign, key, name);
	return key * 1000 + (long)name;
}

/* Reads the clock as timing a call must. */
OPAQUE long clocked(long key, const char *name)
{
	uint64_t before = arch_ticks();

	TALLY_EVENT(workload, took, arch_ticks() - before);
	return key * 1000 + (long)name;
}

static double now(clockid_t clock)
{
	struct timespec time;

	clock_gettime(clock, &time);
	return (double)time.tv_sec * 1e9 + (double)time.tv_nsec;
}

static void pin(long thread)
{
	size_t cpu = 0;
	cpu_set_t one;

	while (!CPU_ISSET(cpu, &allowed) || thread-- > 0)
		cpu = (cpu + 1) % CPU_SETSIZE;
	CPU_ZERO(&one);
	CPU_SET(cpu, &one);
	sched_setaffinity(0, sizeof(one), &one);
}

/* Direct calls, several to a turn: a slower loop would hide a probe's cost behind its own. */
static inline __attribute__((always_inline)) void call_many(long (*call)(long, const char *))
{
	long keys = key_count;
	char(*name)[16] = names;

	for (long done = 0; done < calls; done += keys)
#pragma GCC unroll 4
		for (long key = 0; key < keys; key++)
			call(key, name[key]);
}

static void run_round(void)
{
	if (strcmp(function, "marker") == 0)
		call_many(marker);
	else if (strcmp(function, "foreign") == 0)
		call_many(foreign);
	else if (strcmp(function, "clocked") == 0)
		call_many(clocked);
	else
		call_many(entry);
}

static void *run(void *thread)
{
	pin((long)thread);
	for (int i = 0; i < ROUNDS; i++) {
		double cpu, wall;

		pthread_barrier_wait(&start);
		wall = now(CLOCK_MONOTONIC);
		cpu = now(CLOCK_THREAD_CPUTIME_ID);
		run_round();
		rounds[(long)thread][i] = (struct round){ now(CLOCK_THREAD_CPUTIME_ID) - cpu,
							  now(CLOCK_MONOTONIC) - wall };
	}
	return NULL;
}

/* Zero if in every round some thread had to wait for its CPU. */
static double best_round(void)
{
	double best = 0;

	for (int i = 0; i < ROUNDS; i++) {
		double total = 0;
		int waited = 0;

		for (long thread = 0; thread < thread_count; thread++) {
			total += rounds[thread][i].cpu_ns;
			waited |= thread_count > 1 &&
				  rounds[thread][i].cpu_ns < 0.9 * rounds[thread][i].wall_ns;
		}
		if (!waited && (!best || total < best))
			best = total;
	}
	return best / (double)(thread_count * calls);
}

int main(int argc, char **argv)
{
	pthread_t threads[MAX_THREADS];

	if (argc != 5)
		return EXIT_FAILURE;
	function = argv[1];
	key_count = strtol(argv[2], NULL, 10);
	thread_count = strtol(argv[3], NULL, 10);
	calls = strtol(argv[4], NULL, 10);
	if (thread_count > MAX_THREADS || !(names = calloc((size_t)key_count, sizeof(*names))))
		return EXIT_FAILURE;
	for (long key = 0; key < key_count; key++)
		snprintf(names[key], sizeof(*names), "/page/%u", (unsigned int)key % 100000000);
	sched_getaffinity(0, sizeof(allowed), &allowed);
	pthread_barrier_init(&start, NULL, (unsigned int)thread_count);
	for (long thread = 0; thread < thread_count; thread++)
		pthread_create(&threads[thread], NULL, run, (void *)thread);
	for (long thread = 0; thread < thread_count; thread++)
		pthread_join(threads[thread], NULL);
	printf("%ld %f %f\n", ROUNDS * thread_count * calls, best_round(),
	       rounds[0][0].cpu_ns / (double)calls);
	return 0;
}
