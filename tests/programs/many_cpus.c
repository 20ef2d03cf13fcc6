/* Counts on each of the CPUs that it is allowed, in the way that its first argument names. */
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <tally/tally.h>
#include <unistd.h>

#define MOVING_THREADS 4
#define LARGE_KEYS 30000
#define SMALL_MAPS 256

static struct tally_map *map, *small_maps[SMALL_MAPS];
static int input_ended, stopping;

static struct tally_map *open_map(const char *name)
{
	struct tally_map *opened;

	if (tally_map_open(name, NULL, &opened) != 0)
		abort();
	return opened;
}

/* Fails for a CPU that is offline. */
static int move(pthread_t thread, long cpu)
{
	cpu_set_t set;

	CPU_ZERO(&set);
	CPU_SET(cpu, &set);
	return pthread_setaffinity_np(thread, sizeof(set), &set);
}

/* Runs `work` on all of them at once. */
static void on_each_cpu(void *(*work)(void *unused))
{
	pthread_t threads[CPU_SETSIZE];
	cpu_set_t allowed;
	int count = 0;

	sched_getaffinity(0, sizeof(allowed), &allowed);
	for (int cpu = 0; cpu < CPU_SETSIZE; cpu++)
		if (CPU_ISSET(cpu, &allowed) && move(pthread_self(), cpu) == 0)
			pthread_create(&threads[count++], NULL, work, NULL);
	while (count)
		pthread_join(threads[--count], NULL);
}

__attribute__((noinline)) void hit(long round)
{
	TALLY_INC("hits");
	tally_add(tally_counter_int(map, round % 100), 1);
}

static void *hit_until_stopped(void *unused)
{
	long round = 0;

	while (!__atomic_load_n(&stopping, __ATOMIC_RELAXED))
		hit(round++);
	return (char *)unused + round;
}

static void *wait_for_end_of_input(void *unused)
{
	while (getchar() != EOF)
		;
	__atomic_store_n(&input_ended, 1, __ATOMIC_RELAXED);
	return unused;
}

/*
 * Pushes running threads from CPU to CPU, two to each, until the input ends and for one more round.
 * Prints how often they hit.
 */
static void migrate(long cpus)
{
	pthread_t threads[MOVING_THREADS], waiter;
	long total = 0;

	map = open_map("keyed");
	for (int i = 0; i < MOVING_THREADS; i++)
		pthread_create(&threads[i], NULL, hit_until_stopped, NULL);
	puts("moving");
	fflush(stdout);
	pthread_create(&waiter, NULL, wait_for_end_of_input, NULL);
	for (long moves = 0, more = 2 * cpus; more; moves++) {
		move(threads[moves % MOVING_THREADS], moves / 2 % cpus);
		usleep(1000);
		more -= __atomic_load_n(&input_ended, __ATOMIC_RELAXED);
	}
	__atomic_store_n(&stopping, 1, __ATOMIC_RELAXED);
	for (int i = 0; i < MOVING_THREADS; i++) {
		void *rounds;

		pthread_join(threads[i], &rounds);
		total += (long)rounds;
	}
	printf("%ld\n", total);
}

/* Prints this CPU's node, and the percentage of its cells that are there. */
static void *fill_large_map(void *unused)
{
	unsigned int cpu, node;
	int local = 0;

	getcpu(&cpu, &node);
	for (int key = 0; key < LARGE_KEYS; key++)
		tally_add(tally_counter_int(map, key), 1);
	for (int key = 0; key < LARGE_KEYS; key += 100) {
		struct tally_counter counter = tally_counter_int(map, key);
		volatile char *cell = (char *)(counter.cell + counter.row[cpu]);
		int found = -1;

		(void)*cell; /* The kernel tells only of pages that are mapped. */
		syscall(SYS_move_pages, 0L, 1L, &cell, NULL, &found, 0L);
		local += found == (int)node;
	}
	printf("%u %d\n", node, local * 100 * 100 / LARGE_KEYS);
	return unused;
}

static void open_small_maps(void)
{
	char name[16];

	for (int i = 0; i < SMALL_MAPS; i++) {
		sprintf(name, "small%d", i);
		small_maps[i] = open_map(name);
	}
}

static void *fill_small_maps(void *unused)
{
	for (int i = 0; i < SMALL_MAPS; i++)
		tally_add(tally_counter_str(small_maps[i], "x"), sched_getcpu() + 1);
	return unused;
}

static void start_up(void)
{
	map = open_map("stepped");
	tally_add(tally_counter_str(map, "x"), 1);
}

static void read_back(void)
{
	const struct tally_series *series;
	struct tally_cursor *cursor;
	struct tally_value value;

	tally_counter_read(tally_counter_str(map, "x"), 0, &value);
	tally_cursor_open(map, TALLY_READ_RESET, &cursor);
	while (tally_cursor_next(cursor, &series) > 0)
		;
}

/* Prints how many instructions each of those two takes. */
static void count_instructions(void)
{
	pid_t child = fork();
	long steps = 0;
	int status;

	if (!child) {
		free(malloc(1));
		ptrace(PTRACE_TRACEME, 0, NULL, NULL);
		raise(SIGSTOP);
		start_up();
		raise(SIGSTOP);
		read_back();
		raise(SIGSTOP);
		_exit(0);
	}
	for (; waitpid(child, &status, 0) == child && WIFSTOPPED(status); steps++) {
		if (WSTOPSIG(status) == SIGSTOP && steps) {
			printf("%ld\n", steps);
			steps = 0;
		}
		ptrace(PTRACE_SINGLESTEP, child, NULL, NULL);
	}
}

int main(int argc, char **argv)
{
	if (argc == 3 && strcmp(argv[1], "migrate") == 0) {
		migrate(atol(argv[2]));
	} else if (argc == 2 && strcmp(argv[1], "large") == 0) {
		map = open_map("large");
		on_each_cpu(fill_large_map);
	} else if (argc == 2 && strcmp(argv[1], "small") == 0) {
		open_small_maps();
		on_each_cpu(fill_small_maps);
	} else if (argc == 2 && strcmp(argv[1], "steps") == 0) {
		count_instructions();
	} else {
		return 2;
	}
	return 0;
}
