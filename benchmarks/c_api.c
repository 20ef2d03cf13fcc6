/* The C API's speed and memory, beside the libraries that a server might use instead. */
#include "benchmarks/crew.h"
#include "benchmarks/subjects.h"

#include <err.h>
#include <malloc.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <tally/tally.h>

#define MANY_KEYS 100000
#define VALUES 65536 /* too many for a branch predictor to learn */
#define SMALL_MAPS 256
#define NOISE 1.1 /* "no dearer" allows this much */
#define COUNT(array) (sizeof(array) / sizeof(*(array)))

/* Prometheus's usual bounds for a latency, from 5 ms to 10 s, in microseconds. */
static const uint64_t latency_bounds[] = { 5000,   10000,   25000,   50000,   100000,  250000,
					   500000, 1000000, 2500000, 5000000, 10000000 };

struct trial {
	const struct subject *subject;
	void *context;
	uint64_t operations;
};

static void run_and_count(void *argument, uint64_t operations)
{
	struct trial *trial = argument;

	trial->subject->run(trial->context, operations);
	trial->operations += operations;
}

static double finish(struct trial *trial, size_t unit)
{
	const struct subject *subject = trial->subject;
	double ns = measure_ns(run_and_count, trial, unit);

	measure_expect(subject->name, subject->close(trial->context), (int64_t)trial->operations);
	return ns;
}

static double time_alone(const struct subject *subject, const struct workload *workload)
{
	return finish(&(struct trial){ subject, subject->open(workload), 0 }, workload->count);
}

/* On the first `size` CPUs, or on all of them if that is 0. */
static double time_together(const struct subject *subject, const struct workload *workload,
			    int size)
{
	int *cpus;
	int all = crew_cpus(CREW_ANY_NODE, &cpus);
	struct crew crew = { .cpus = cpus, .size = size ? size : all };
	void *context = subject->open(workload);
	struct crew_result result = crew_measure(&crew, subject->run, context, workload->count);

	measure_expect(subject->name, subject->close(context), (int64_t)result.operations);
	free(cpus);
	return result.ns;
}

static bool is_installed(const char *what, double ours, const struct subject *peer)
{
	char reason[128];

	snprintf(reason, sizeof(reason), "%s is not installed; ours is %.2f ns", peer->name, ours);
	if (!peer->open)
		measure_skipped(what, reason);
	return peer->open;
}

static void compare(const char *what, double ours, const struct subject *peer,
		    const struct workload *workload, enum measure_goal goal, double target)
{
	if (is_installed(what, ours, peer))
		measure_print((struct measure_row){ what, "ns", ours, peer->name,
						    time_alone(peer, workload), goal, target });
}

static void compare_adds(const struct subject *ours)
{
	const struct workload workload = { .count = SITE_COUNT };
	double ns, alone, all;
	char what[64];

	if (!measure_wants(ours->name))
		return;
	ns = time_alone(ours, &workload);
	alone = time_together(ours, &workload, 1);
	all = time_together(ours, &workload, 0);
	snprintf(what, sizeof(what), "%s, %d counters in turn", ours->name, SITE_COUNT);
	compare(what, ns, &plain_adds, &workload, MEASURE_AT_MOST_TIMES, 2);
	compare(what, ns, &prometheus_handles, &workload, MEASURE_TIMES_BETTER, 5);
	compare(what, ns, &mmv_handles, &workload, MEASURE_NO_TARGET, 0);
	compare(what, ns, &tbb_handles, &workload, MEASURE_NO_TARGET, 0);
	snprintf(what, sizeof(what), "%s, a thread on every CPU", ours->name);
	if (alone > 0 && all > 0)
		measure_print((struct measure_row){ what, "ns", all, "one thread", alone,
						    MEASURE_AT_MOST_TIMES, NOISE });
	else
		measure_skipped(what, "the machine is too busy for threads to overlap");
}

static void compare_floor(const struct subject *floor)
{
	const struct workload workload = { .count = SITE_COUNT };

	if (measure_wants(floor->name) && strcmp(tally_add_method(), "rseq") == 0)
		compare(floor->name, time_alone(floor, &workload), &plain_adds, &workload,
			MEASURE_NO_TARGET, 0);
}

static const char *keys[MANY_KEYS];

/* The texts lie in the order of their use, as a key that a program has just built is in cache. */
static struct workload short_keys(size_t count)
{
	static char texts[MANY_KEYS][24];

	for (unsigned int i = 0; i < count; i++) {
		snprintf(texts[i], sizeof(texts[i]), "/api/item/%u", i);
		keys[i] = texts[i];
	}
	return (struct workload){ .count = count, .keys = keys };
}

static void shuffle_keys(size_t count)
{
	for (size_t i = count - 1; i > 0; i--) {
		size_t other = (size_t)random() % (i + 1);
		const char *key = keys[i];

		keys[i] = keys[other];
		keys[other] = key;
	}
}

/* Keys are made in one order and used in another, so that no prefetcher can follow. */
static double time_by_string(const struct subject *subject, size_t count)
{
	struct workload workload = short_keys(count);
	struct trial trial = { subject, subject->open(&workload), 0 };

	shuffle_keys(count);
	run_and_count(&trial, count);
	short_keys(count);
	return finish(&trial, count);
}

static void compare_by_string(const char *what, size_t count)
{
	const struct subject *peer = &prometheus_by_string;
	double ours;

	if (!measure_wants(what))
		return;
	ours = time_by_string(&tally_by_string, count);
	if (is_installed(what, ours, peer))
		measure_print((struct measure_row){ what, "ns", ours, peer->name,
						    time_by_string(peer, count),
						    MEASURE_TIMES_BETTER, 10 });
}

static void compare_histograms(void)
{
	static uint64_t values[VALUES];
	struct workload bounded = { VALUES, NULL, values, latency_bounds, COUNT(latency_bounds) };
	struct workload log_linear = { .count = VALUES, .values = values };

	for (size_t i = 0; i < VALUES; i++)
		values[i] = (uint64_t)pow(10, 3 + 4 * drand48());
	compare("observe, 11 bounds", time_alone(&tally_observations, &bounded),
		&prometheus_observations, &bounded, MEASURE_TIMES_BETTER, 4);
	compare("observe, our default buckets to their 11",
		time_alone(&tally_observations, &log_linear), &prometheus_observations, &bounded,
		MEASURE_TIMES_BETTER, 4);
}

/* Private memory that has been touched. Our maps' shared memory is counted apart. */
static double anonymous_bytes(void)
{
	FILE *status = fopen("/proc/self/smaps_rollup", "re");
	const char field[] = "Anonymous:";
	double kilobytes = 0;
	char line[128];

	if (!status)
		err(EXIT_FAILURE, "/proc/self/smaps_rollup");
	while (fgets(line, sizeof(line), status))
		if (strncmp(line, field, strlen(field)) == 0)
			kilobytes = strtod(line + strlen(field), NULL);
	fclose(status);
	return kilobytes * 1024;
}

static double bytes_per_key(const struct subject *subject, const int *cpus, int count)
{
	struct workload workload = short_keys(MANY_KEYS);
	void *context;
	double bytes;

	malloc_trim(0);
	bytes = -anonymous_bytes();
	context = subject->open(&workload);
	for (int i = 0; i < count; i++) {
		crew_move_to(cpus[i]);
		subject->run(context, MANY_KEYS);
	}
	bytes += anonymous_bytes();
	if (subject == &tally_by_string)
		bytes += (double)tally_map_bytes(subject_map(context));
	measure_expect(subject->name, subject->close(context), (int64_t)count * MANY_KEYS);
	return bytes / MANY_KEYS;
}

static double megabytes_of_small_maps(const int *cpus, int count)
{
	struct tally_map *maps[SMALL_MAPS];
	double bytes = -anonymous_bytes();

	for (int i = 0; i < SMALL_MAPS; i++) {
		char name[32];

		snprintf(name, sizeof(name), "small%d", i);
		measure_expect(name, tally_map_open(name, NULL, &maps[i]), 0);
	}
	for (int cpu = 0; cpu < count; cpu++) {
		crew_move_to(cpus[cpu]);
		for (int i = 0; i < SMALL_MAPS; i++)
			tally_add(tally_counter_str(maps[i], "key"), 1);
	}
	for (int i = 0; i < SMALL_MAPS; i++)
		bytes += (double)tally_map_bytes(maps[i]);
	return (bytes + anonymous_bytes()) / 1e6;
}

static void compare_memory(void)
{
	const struct subject *peer = &prometheus_by_string;
	int *cpus;
	int count = crew_cpus(CREW_ANY_NODE, &cpus);
	char what[64];

	snprintf(what, sizeof(what), "memory for a short key, %d CPUs writing", count);
	measure_print((struct measure_row){ what, "B", bytes_per_key(&tally_by_string, cpus, count),
					    peer->open ? peer->name : NULL,
					    peer->open ? bytes_per_key(peer, cpus, count) : 0,
					    MEASURE_UNDER, 100 + 8 * count });
	snprintf(what, sizeof(what), "%d maps of one key, %d CPUs writing", SMALL_MAPS, count);
	measure_print((struct measure_row){ what, "MB", megabytes_of_small_maps(cpus, count), NULL,
					    0, MEASURE_UNDER, 8 });
	free(cpus);
}

int main(void)
{
	measure_heading("The C API");
	compare_adds(&tally_handles);
	compare_adds(&tally_sites);
	compare_floor(&bare_sequences);
	compare_by_string("add by string, 1,000 keys", 1000);
	compare_by_string("add by string, 100,000 keys", MANY_KEYS);
	if (measure_wants("observe"))
		compare_histograms();
	if (measure_wants("memory"))
		compare_memory();
	return EXIT_SUCCESS;
}
