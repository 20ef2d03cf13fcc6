/* The ways of counting that are compared: ours, the bare hardware's, and other libraries'. */
#pragma once

#include "benchmarks/measure.h"

#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

struct workload {
	size_t count; /* of counters, keys or values; a run goes through them in turn */
	const char *const *keys;
	const uint64_t *values;
	const uint64_t *bounds;
	size_t bound_count;
};

struct subject {
	const char *name;
	void *(*open)(const struct workload *workload); /* NULL if the peer is not installed */
	measure_work *run;				/* a multiple of `count` operations */
	int64_t (*close)(void *context);		/* gives the total that was counted */
};

#define SITE_COUNT 64

/* TALLY_INC has SITE_COUNT counters, whatever the workload. */
extern const struct subject tally_handles, tally_sites, tally_by_string, tally_observations;
extern const struct subject plain_adds, shared_atomics, per_cpu_atomics;
extern const struct subject bare_sequences; /* only with rseq */
extern const struct subject prometheus_handles, prometheus_by_string, prometheus_observations;
extern const struct subject mmv_handles, tbb_handles;

/* These set one gauge to each number from 1 to `count`, and end by giving its value. */
extern const struct subject tally_sets, prometheus_sets;

/* The map of an open tally_handles, tally_by_string or tally_observations. */
struct tally_map *subject_map(void *context);

#ifdef __cplusplus
}
#endif
