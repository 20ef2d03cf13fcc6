/* Timing several workers that really run at the same time. */
#pragma once

#include "benchmarks/measure.h"

#include <stdbool.h>

struct crew {
	const int *cpus; /* one worker on each */
	int size;
	bool processes; /* not threads */
	bool migrating; /* workers move on to each other's CPUs as they work */
};

struct crew_result {
	double ns;	     /* for one operation of one worker; 0 if they never overlapped */
	uint64_t operations; /* by all workers together, calibration included */
};

/* The CPUs that this process may use: all of them, or those of a NUMA node. Returns how many. */
int crew_cpus(int node, int **cpus);
#define CREW_ANY_NODE (-1)

/* Pins the calling thread. */
void crew_move_to(int cpu);

/*
 * On a busy machine workers take turns and contention vanishes, so the result is the median of the
 * samples in which all of them were running nearly all the time.
 */
struct crew_result crew_measure(const struct crew *crew, measure_work *work, void *context,
				uint64_t unit);

/* Zeroed memory that workers share, even as processes. */
void *crew_memory(size_t size);
