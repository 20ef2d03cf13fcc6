/* The maps that a timeline fills. */
#pragma once

#include "libcounter/guest.h"
#include "report/snapshot.h"

/* In the order of the output. Each kind of handler has three in a row. */
enum statistic {
	STATISTIC_TRACE,
	STATISTIC_EVENTS,
	STATISTIC_CPU_EVENTS,
	STATISTIC_CPU_TIME,
	STATISTIC_IRQ,
	STATISTIC_IRQ_BY_CPU,
	STATISTIC_IRQ_LONGEST,
	STATISTIC_VECTOR,
	STATISTIC_VECTOR_BY_CPU,
	STATISTIC_VECTOR_LONGEST,
	STATISTIC_SOFTIRQ,
	STATISTIC_SOFTIRQ_BY_CPU,
	STATISTIC_SOFTIRQ_LONGEST,
	STATISTIC_TASKLET,
	STATISTIC_TASKLET_BY_CPU,
	STATISTIC_TASKLET_LONGEST,
	STATISTIC_CALLS,
	STATISTIC_CALL_TIME,
	STATISTIC_TASK_TIME,
	STATISTIC_TASK_WAIT,
	STATISTIC_TASK_SWITCHES,
	STATISTIC_TASK_FAULTS,
	STATISTIC_SWITCH_STATES,
	STATISTIC_SIGNALS,
	STATISTIC_INTERVALS,
	STATISTIC_DIAGNOSTICS,
	STATISTIC_COUNT,
};

#define TIMING_GROUP_SIZE 16
#define TIMING_GROUPS 62

/* A histogram of durations, in the buckets that every map has. All zeroes is an empty one. */
struct timing {
	uint64_t count, sum, longest;
	uint64_t unfinished;
	uint64_t *groups[TIMING_GROUPS]; /* of buckets, made on demand */
};

void timing_add(struct timing *timing, uint64_t ns);
void timing_free(struct timing *timing);

/* The snapshot must be empty. Ending drops the maps that have nothing to say. */
void statistics_begin(struct snapshot *snapshot);
void statistics_end(struct snapshot *snapshot);

/* `second` is ignored in a map of one label. */
void statistic_add(struct snapshot *snapshot, enum statistic which, const char *first,
		   const char *second, wide_int amount);
void statistic_add_timing(struct snapshot *snapshot, enum statistic which, const char *first,
			  const char *second, const struct timing *timing);

/* A number as a label, which lasts until the end of the block. */
#define DECIMAL(number) tally_decimal(number, (char[TALLY_DECIMAL_SIZE + 1]){ 0 }).text
