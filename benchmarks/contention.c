/*
 * What an add costs as more threads or processes share its counters, on this machine: ours beside
 * a shared atomic, a per-CPU atomic and a plain add. Every run checks its total.
 */
#include "benchmarks/crew.h"
#include "benchmarks/subjects.h"

#include <numa.h>
#include <stdio.h>
#include <stdlib.h>
#include <tally/tally.h>

#define MANY_KEYS 1024
#define SUBJECTS (sizeof(subjects) / sizeof(*subjects))

static const struct subject *const subjects[] = { &tally_handles, &shared_atomics, &per_cpu_atomics,
						  &plain_adds };

/* Returns the share of the adds that was lost, which only the plain add may do. */
static double print_cost(const struct subject *subject, const struct crew *crew, size_t keys)
{
	void *context = subject->open(&(struct workload){ .count = keys });
	struct crew_result result = crew_measure(crew, subject->run, context, keys);
	int64_t total = subject->close(context);

	if (subject != &plain_adds)
		measure_expect(subject->name, total, (int64_t)result.operations);
	if (result.ns > 0)
		printf(" %15.2f", result.ns);
	else
		printf(" %15s", "no overlap");
	return 1 - (double)total / (double)result.operations;
}

static void print_row(const struct crew *crew, size_t keys)
{
	double lost = 0;

	printf("%4d %-10s %-10s %5zu", crew->size, crew->processes ? "processes" : "threads",
	       crew->migrating ? "migrating" : "pinned", keys);
	for (size_t i = 0; i < SUBJECTS; i++)
		lost += print_cost(subjects[i], crew, keys);
	printf(" %9.0f%%\n", 100 * lost);
	fflush(stdout);
}

static void print_crews(const int *cpus, int size)
{
	for (int processes = 0; processes <= (size > 1); processes++) {
		for (int migrating = 0; migrating <= (size > 1); migrating++) {
			struct crew crew = { cpus, size, processes, migrating };

			print_row(&crew, 1);
			print_row(&crew, MANY_KEYS);
		}
	}
}

static void print_node(int node)
{
	int *cpus;
	int count = crew_cpus(node, &cpus);

	if (count) {
		printf("\nNanoseconds for each add, by %s, on %d CPUs", tally_add_method(), count);
		if (node != CREW_ANY_NODE)
			printf(" of node %d", node);
		printf("\n%-26s %5s", "workers", "keys");
		for (size_t i = 0; i < SUBJECTS; i++)
			printf(" %15s", subjects[i]->name);
		printf(" %10s\n", "plain lost");
		for (int size = 1; size < count; size *= 2)
			print_crews(cpus, size);
		print_crews(cpus, count);
	}
	free(cpus);
}

int main(void)
{
	int nodes = numa_available() < 0 ? 1 : numa_max_node() + 1;

	for (int node = 0; nodes > 1 && node < nodes; node++)
		print_node(node);
	print_node(CREW_ANY_NODE);
	return EXIT_SUCCESS;
}
