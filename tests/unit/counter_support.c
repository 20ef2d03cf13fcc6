#include "tests/unit/counter_support.h"

#include "libcounter/create.h"

#include <inttypes.h>
#include <limits.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#define THREADS_MAX 16

struct worker {
	pthread_t thread;
	pthread_barrier_t *start;
	void (*work)(int number, void *context);
	void *context;
	int number;
};

static cpu_set_t first_cpus;

static __attribute__((constructor)) void note_cpus(void)
{
	sched_getaffinity(0, sizeof(first_cpus), &first_cpus);
}

struct tally_map *open_map(const char *name, const struct tally_options *options)
{
	struct tally_map *map;

	ck_assert_int_eq(tally_map_open(name, options, &map), 0);
	return map;
}

struct tally_map *map_for_cpus(uint32_t cpus)
{
	int fd = memfd_create("map", MFD_CLOEXEC);
	struct tally_recipe recipe;
	struct tally_map *map;

	ck_assert_int_eq(tally_recipe_make(NULL, &recipe), 0);
	recipe.description.cpus = cpus;
	ck_assert_int_eq(tally_format(fd, &recipe), 0);
	ck_assert_int_eq(tally_map_attach(fd, &map), 0);
	close(fd);
	return map;
}

const char *map_path(const char *name)
{
	static char path[PATH_MAX];

	snprintf(path, sizeof(path), "%s/%s.tally", tally_own_directory(), name);
	return path;
}

int64_t value_of(struct tally_counter counter)
{
	struct tally_value value;

	ck_assert_int_eq(tally_counter_read(counter, 0, &value), 0);
	return value.value;
}

struct totals totals_of(struct tally_map *map, unsigned int how)
{
	const struct tally_series *series;
	struct tally_cursor *cursor;
	struct totals totals = { 0 };
	int result;

	ck_assert_int_eq(tally_cursor_open(map, how, &cursor), 0);
	while ((result = tally_cursor_next(cursor, &series)) > 0) {
		totals.series++;
		totals.counted += series->value;
	}
	ck_assert_int_eq(result, 0);
	totals.dropped = tally_cursor_dropped(cursor);
	tally_cursor_close(cursor);
	return totals;
}

const char *text_of(struct tally_map *map, unsigned int how)
{
	static char *text;
	const struct tally_series *series;
	struct tally_cursor *cursor;
	size_t size;
	FILE *out;

	free(text);
	out = open_memstream(&text, &size);
	ck_assert_int_eq(tally_cursor_open(map, how, &cursor), 0);
	for (const char *gap = ""; tally_cursor_next(cursor, &series) > 0; gap = " ") {
		fputs(gap, out);
		for (size_t i = 0; i < series->parts; i++)
			fprintf(out, "%s%s", i ? "," : "", series->key[i]);
		fprintf(out, "=%" PRId64, series->value);
	}
	ck_assert_int_eq(tally_cursor_next(cursor, &series), 0);
	tally_cursor_close(cursor);
	fclose(out);
	return text;
}

int move_to_cpu(int n)
{
	size_t cpu = 0;
	cpu_set_t one;

	for (n %= CPU_COUNT(&first_cpus); !CPU_ISSET(cpu, &first_cpus) || n-- > 0;)
		cpu++;
	CPU_ZERO(&one);
	CPU_SET(cpu, &one);
	if (sched_setaffinity(0, sizeof(one), &one) != 0)
		abort();
	return (int)cpu;
}

static void *run_worker(void *argument)
{
	struct worker *worker = argument;

	pthread_barrier_wait(worker->start);
	worker->work(worker->number, worker->context);
	return NULL;
}

void in_threads(int count, void (*work)(int number, void *context), void *context)
{
	struct worker workers[THREADS_MAX];
	pthread_barrier_t start;

	ck_assert_int_le(count, THREADS_MAX);
	pthread_barrier_init(&start, NULL, (unsigned int)count);
	for (int i = 0; i < count; i++) {
		workers[i] = (struct worker){ 0, &start, work, context, i };
		ck_assert_int_eq(pthread_create(&workers[i].thread, NULL, run_worker, &workers[i]),
				 0);
	}
	for (int i = 0; i < count; i++)
		pthread_join(workers[i].thread, NULL);
	pthread_barrier_destroy(&start);
}

pid_t start_child(void (*work)(void *context), void *context)
{
	pid_t child = fork();

	if (child == 0) {
		prctl(PR_SET_PDEATHSIG, SIGKILL);
		work(context);
		_exit(0);
	}
	ck_assert_int_gt(child, 0);
	return child;
}

void expect_success(pid_t child)
{
	int status;

	ck_assert_int_eq(waitpid(child, &status, 0), child);
	ck_assert_msg(status == 0, "the child ended with status %#x", status);
}

void kill_child(pid_t child)
{
	kill(child, SIGKILL);
	ck_assert_int_eq(waitpid(child, NULL, 0), child);
}
