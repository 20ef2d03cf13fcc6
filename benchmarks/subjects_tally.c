#include "benchmarks/subjects.h"

#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <tally/tally.h>

struct state {
	struct workload workload;
	struct tally_map *map;
	struct tally_histogram histogram;
	struct tally_gauge gauge;
	struct tally_counter counters[];
};

static struct tally_map *open_map(const char *name, const struct tally_options *options)
{
	struct tally_map *map;
	int error;

	measure_scratch_dir();
	error = tally_map_open(name, options, &map);
	if (error)
		errx(EXIT_FAILURE, "%s: %s", name, tally_strerror(error));
	return map;
}

static int64_t take_total(struct tally_map *map)
{
	const struct tally_series *series;
	struct tally_cursor *cursor;
	int64_t total = 0;

	if (tally_cursor_open(map, TALLY_READ_RESET, &cursor) != 0)
		return -1;
	while (tally_cursor_next(cursor, &series) > 0)
		total += series->value;
	tally_cursor_close(cursor);
	tally_map_close(map);
	return total;
}

static struct state *new_state(const struct workload *workload, const struct tally_options *options)
{
	struct state *state = malloc(sizeof(*state) + workload->count * sizeof(*state->counters));

	if (!state)
		err(EXIT_FAILURE, "malloc");
	state->workload = *workload;
	state->map = open_map("subject", options);
	return state;
}

struct tally_map *subject_map(void *context)
{
	return ((struct state *)context)->map;
}

static int64_t close_state(void *context)
{
	int64_t total = take_total(subject_map(context));

	tally_map_remove("subject");
	free(context);
	return total;
}

static void *open_handles(const struct workload *workload)
{
	struct state *state = new_state(workload, NULL);

	for (size_t i = 0; i < workload->count; i++)
		state->counters[i] = tally_counter_int(state->map, (int64_t)i);
	return state;
}

static void add_to_handles(void *context, uint64_t operations)
{
	const struct state *state = context;
	const size_t count = state->workload.count;

	for (; operations; operations -= count)
		for (size_t i = 0; i < count; i++)
			tally_add(state->counters[i], 1);
}

static void *open_empty(const struct workload *workload)
{
	return new_state(workload, NULL);
}

static void add_by_string(void *context, uint64_t operations)
{
	const struct state *state = context;
	const struct workload workload = state->workload;

	for (; operations; operations -= workload.count)
		for (size_t i = 0; i < workload.count; i++)
			tally_add(tally_counter_str(state->map, workload.keys[i]), 1);
}

static void *open_histogram(const struct workload *workload)
{
	struct tally_options options = TALLY_OPTIONS_INIT;
	struct state *state;

	options.kind = TALLY_HISTOGRAM;
	options.labels = "";
	options.bounds = workload->bounds;
	options.bound_count = workload->bound_count;
	state = new_state(workload, &options);
	state->histogram = tally_histogram(state->map, NULL, 0);
	return state;
}

static void observe(void *context, uint64_t operations)
{
	const struct state *state = context;
	const struct workload workload = state->workload;

	for (; operations; operations -= workload.count)
		for (size_t i = 0; i < workload.count; i++)
			tally_observe(state->histogram, workload.values[i]);
}

static void *open_gauge(const struct workload *workload)
{
	struct tally_options options = { sizeof(options), TALLY_GAUGE, .labels = "" };
	struct state *state = new_state(workload, &options);

	state->gauge = tally_gauge(state->map, NULL, 0);
	return state;
}

static void set(void *context, uint64_t operations)
{
	const struct state *state = context;
	const size_t count = state->workload.count;

	for (; operations; operations -= count)
		for (size_t i = 1; i <= count; i++)
			tally_gauge_set(state->gauge, (int64_t)i);
}

#define EIGHT_SITES(prefix)    \
	TALLY_INC(prefix "0"); \
	TALLY_INC(prefix "1"); \
	TALLY_INC(prefix "2"); \
	TALLY_INC(prefix "3"); \
	TALLY_INC(prefix "4"); \
	TALLY_INC(prefix "5"); \
	TALLY_INC(prefix "6"); \
	TALLY_INC(prefix "7")

static void *open_sites(const struct workload *workload)
{
	(void)workload;
	measure_scratch_dir();
	return NULL;
}

static void increment_sites(void *context, uint64_t operations)
{
	(void)context;
	for (; operations; operations -= SITE_COUNT) {
		EIGHT_SITES("site0");
		EIGHT_SITES("site1");
		EIGHT_SITES("site2");
		EIGHT_SITES("site3");
		EIGHT_SITES("site4");
		EIGHT_SITES("site5");
		EIGHT_SITES("site6");
		EIGHT_SITES("site7");
	}
}

static int64_t close_sites(void *context)
{
	struct tally_options options = TALLY_OPTIONS_INIT;
	int64_t total = 0;

	(void)context;
	options.labels = "";
	for (unsigned int site = 0; site < SITE_COUNT; site++) {
		char name[16];

		snprintf(name, sizeof(name), "site%02o", site);
		total += take_total(open_map(name, &options));
	}
	return total;
}

const struct subject tally_handles = { "tally_add", open_handles, add_to_handles, close_state };
const struct subject tally_sites = { "TALLY_INC", open_sites, increment_sites, close_sites };
const struct subject tally_by_string = { "add by string", open_empty, add_by_string, close_state };
const struct subject tally_observations = { "tally_observe", open_histogram, observe, close_state };
const struct subject tally_sets = { "tally_gauge_set", open_gauge, set, close_state };
