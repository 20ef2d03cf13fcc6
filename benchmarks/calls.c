/* Each call of the C API that c_api.c leaves out: on small and large maps, and on atomic lanes. */
#include <err.h>
#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <tally/tally.h>
#include <unistd.h>

#include "benchmarks/subjects.h"
#include "util/alloc.h"

#define SMALL 1000
#define LARGE 1000000
#define RUNS 5
#define KEY_SIZE 64

static const char *keys[LARGE];

/* In the manner of a web server's routes, of 30 to 45 bytes. */
static void make_keys(void)
{
	static const char *const kinds[] = { "orders", "customers/addresses", "stock", "invoices" };
	char *text = malloc((size_t)LARGE * KEY_SIZE);

	if (!text)
		err(EXIT_FAILURE, "malloc");
	for (unsigned int i = 0; i < LARGE; i++) {
		keys[i] = text;
		text += 1 + snprintf(text, KEY_SIZE, "GET /v2/%s/%08x/details", kinds[i % 4],
				     i * 2654435761u);
	}
}

/* A map whose keys are in use on this CPU. */
struct bed {
	struct tally_map *map;
	size_t count;
	int64_t expected;
};

struct call {
	const char *what;
	void (*make)(struct bed *bed, size_t key);
	struct tally_options options;
	int64_t adds; /* to the map's total, each time */
};

static void add_by_int(struct bed *bed, size_t key)
{
	tally_add(tally_counter_int(bed->map, (int64_t)key * 7919), 1);
}

static void add_by_string(struct bed *bed, size_t key)
{
	tally_add(tally_counter_str(bed->map, keys[key]), 1);
}

static void add_by_labels(struct bed *bed, size_t key)
{
	const char *labels[] = { "eu-west", keys[key], "200" };

	tally_add(tally_counter_labels(bed->map, labels, 3), 1);
}

static void observe_by_string(struct bed *bed, size_t key)
{
	tally_observe(tally_histogram(bed->map, &keys[key], 1), 1000 + key % 64);
}

static void raise_by_string(struct bed *bed, size_t key)
{
	tally_gauge_add(tally_gauge(bed->map, &keys[key], 1), 1);
}

static const struct call keyed_calls[] = {
	{ "add by integer", add_by_int, {}, 1 },
	{ "add by string", add_by_string, {}, 1 },
	{ "add by three labels", add_by_labels, { .labels = "region,route,status" }, 1 },
	{ "observe by string", observe_by_string, { .kind = TALLY_HISTOGRAM }, 1 },
	{ "gauge add by string", raise_by_string, { .kind = TALLY_GAUGE }, 1 },
};

static struct tally_counter counter;
static struct tally_gauge gauge;
static struct tally_histogram histogram;

static void add(struct bed *bed, size_t key)
{
	(void)bed, (void)key;
	tally_add(counter, 1);
}

static void observe(struct bed *bed, size_t key)
{
	(void)bed;
	tally_observe(histogram, key * 1009);
}

static void raise_gauge(struct bed *bed, size_t key)
{
	(void)bed, (void)key;
	tally_gauge_add(gauge, 1);
}

static void set_gauge(struct bed *bed, size_t key)
{
	(void)bed;
	tally_gauge_set(gauge, SMALL - 1 - (int64_t)key);
}

static void read_gauge(struct bed *bed, size_t key)
{
	(void)bed, (void)key;
	tally_gauge_read(gauge, &(struct tally_value){ 0 });
}

static void read_counter(struct bed *bed, size_t key)
{
	(void)bed, (void)key;
	tally_counter_read(counter, 0, &(struct tally_value){ 0 });
}

static void add_and_reset(struct bed *bed, size_t key)
{
	add(bed, key);
	tally_counter_read(counter, TALLY_READ_RESET, &(struct tally_value){ 0 });
}

static void estimate(struct bed *bed, size_t key)
{
	(void)bed, (void)key;
	tally_counter_estimate(counter);
}

static void reopen(struct bed *bed, size_t key)
{
	struct tally_map *map;

	(void)bed, (void)key;
	tally_map_open("bed", NULL, &map);
	tally_map_close(map);
}

static const struct call updates[] = {
	{ "tally_add", add, {}, 1 },
	{ "tally_add, with a sum step", add, { .sum_step = 1024 }, 1 },
	{ "tally_observe", observe, { .kind = TALLY_HISTOGRAM }, 1 },
	{ "tally_gauge_add", raise_gauge, { .kind = TALLY_GAUGE }, 1 },
	{ "tally_gauge_add, live", raise_gauge, { .kind = TALLY_LIVE_GAUGE }, 1 },
	{ "tally_gauge_set", set_gauge, { .kind = TALLY_GAUGE }, 0 },
	{ "tally_gauge_set, live", set_gauge, { .kind = TALLY_LIVE_GAUGE }, 0 },
};

static const struct call queries[] = {
	{ "tally_counter_read", read_counter, {}, 0 },
	{ "tally_add, then read and reset", add_and_reset, {}, 0 },
	{ "tally_counter_estimate", estimate, { .sum_step = 1024 }, 0 },
	{ "tally_gauge_read", read_gauge, { .kind = TALLY_GAUGE }, 0 },
	{ "tally_gauge_read, live", read_gauge, { .kind = TALLY_LIVE_GAUGE }, 0 },
	{ "open and close a map that is open", reopen, {}, 0 },
};

static struct bed bed_open(const struct call *call, size_t count)
{
	struct tally_options options = call->options;
	struct bed bed = { .count = count };

	options.size = sizeof(options);
	measure_expect(call->what, tally_map_open("bed", &options, &bed.map), 0);
	return bed;
}

static int64_t total_of(struct tally_map *map)
{
	const struct tally_series *series;
	struct tally_cursor *cursor;
	int64_t total = 0;

	measure_expect("a cursor", tally_cursor_open(map, 0, &cursor), 0);
	while (tally_cursor_next(cursor, &series) > 0)
		total += series->value;
	tally_cursor_close(cursor);
	return total;
}

static void bed_close(struct bed *bed, const char *what)
{
	measure_expect(what, total_of(bed->map), bed->expected);
	tally_map_close(bed->map);
	tally_map_remove("bed");
}

struct trial {
	const struct call *call;
	struct bed bed;
};

static void run(void *context, uint64_t operations)
{
	struct trial *trial = context;

	trial->bed.expected += trial->call->adds * (int64_t)operations;
	for (; operations; operations -= trial->bed.count)
		for (size_t key = 0; key < trial->bed.count; key++)
			trial->call->make(&trial->bed, key);
}

static void print(const char *what, const char *how, size_t count, double ns)
{
	char title[96];

	snprintf(title, sizeof(title), count ? "%s, %s%zu keys" : "%s%s", what, how, count);
	measure_print((struct measure_row){ title, "ns", .ours = ns });
}

static void time_handle(const struct call *call, const char *how)
{
	struct trial trial;

	if (!measure_wants(call->what))
		return;
	trial = (struct trial){ call, bed_open(call, SMALL) };
	if (call->options.kind == TALLY_COUNTER)
		tally_add(counter = tally_counter_str(trial.bed.map, *keys), 0);
	else if (call->options.kind == TALLY_HISTOGRAM)
		histogram = tally_histogram(trial.bed.map, keys, 1);
	else
		tally_gauge_add(gauge = tally_gauge(trial.bed.map, keys, 1), 0);
	print(call->what, how, 0, measure_ns(run, &trial, SMALL));
	bed_close(&trial.bed, call->what);
}

static void read_all(void *context, uint64_t series)
{
	const struct bed *bed = context;

	for (; series; series -= bed->count)
		total_of(bed->map);
}

static void clear_all(void *context, uint64_t series)
{
	struct bed *bed = context;

	for (bed->expected = 0; series; series -= bed->count)
		tally_map_clear(bed->map);
}

static void time_keys(const struct call *call, size_t count)
{
	struct trial trial;
	double first = 0;

	if (!measure_wants(call->what))
		return;
	for (int i = 0; i < RUNS; i++) {
		if (i)
			bed_close(&trial.bed, call->what);
		trial = (struct trial){ call, bed_open(call, count) };
		first = measure_least(first, measure_once(run, &trial, count));
	}
	print(call->what, "first use of ", count, first);
	print(call->what, "", count, measure_ns(run, &trial, count));
	if (call->make == add_by_string || call->options.kind != TALLY_COUNTER) {
		print("  a cursor's step", "", count, measure_ns(read_all, &trial.bed, count));
		measure_expect(call->what, total_of(trial.bed.map), trial.bed.expected);
		print("  clearing a key", "", count, measure_ns(clear_all, &trial.bed, count));
	}
	bed_close(&trial.bed, call->what);
}

static double time_first_uses(const struct subject *subject, size_t count)
{
	const struct workload workload = { .count = count, .keys = keys };
	double best = 0;

	for (int i = 0; i < RUNS; i++) {
		void *context;

		/* A new key takes new memory, not that of the last run. */
		malloc_trim(0);
		context = subject->open(&workload);
		best = measure_least(best, measure_once(subject->run, context, count));
		measure_expect(subject->name, subject->close(context), (int64_t)count);
	}
	return best;
}

static void compare_first_uses(const char *what, size_t count)
{
	const struct subject *peer = &prometheus_by_string;

	if (!measure_wants(what))
		return;
	if (peer->open)
		measure_print((struct measure_row){
			what, "ns", time_first_uses(&tally_by_string, count), peer->name,
			time_first_uses(peer, count), MEASURE_TIMES_BETTER, 2 });
	else
		measure_skipped(what, "prometheus-cpp is not installed");
}

static double time_sets(const struct subject *subject, const struct workload *workload)
{
	void *context = subject->open(workload);
	double ns = measure_ns(subject->run, context, workload->count);

	measure_expect(subject->name, subject->close(context), (int64_t)workload->count);
	return ns;
}

static void compare_sets(const char *what)
{
	const struct workload workload = { .count = SMALL };
	const struct subject *peer = &prometheus_sets;

	if (!measure_wants(what))
		return;
	if (peer->open)
		measure_print((struct measure_row){ what, "ns", time_sets(&tally_sets, &workload),
						    peer->name,
						    .peer = time_sets(peer, &workload) });
	else
		measure_skipped(what, "prometheus-cpp is not installed");
}

static void make_maps(void *context, uint64_t count)
{
	struct tally_map *map;

	while (count--) {
		measure_expect(context, tally_map_open("new", NULL, &map), 0);
		tally_add(tally_counter_str(map, *keys), 1);
		tally_map_close(map);
		tally_map_remove("new");
	}
}

static void time_handles(const struct call *calls, size_t count, const char *how)
{
	for (size_t i = 0; i < count; i++)
		time_handle(&calls[i], how);
}

/* The library chooses its way of adding once, so this comes first, in a process of its own. */
static void time_atomic_lanes(void)
{
	pid_t child = fork();
	int status;

	if (child == 0) {
		struct bed bed;

		setenv("TALLY_NO_RSEQ", "1", 1);
		bed = bed_open(updates, 0);
		measure_expect("the atomic lanes", strcmp(tally_add_method(), "atomic"), 0);
		bed_close(&bed, "the atomic lanes");
		time_handles(updates, ARRAY_SIZE(updates), ", atomic lanes");
		exit(EXIT_SUCCESS);
	}
	if (waitpid(child, &status, 0) != child || status != 0)
		errx(EXIT_FAILURE, "the atomic lanes could not be timed");
}

int main(void)
{
	static char whole_life[] = "make, use and remove a map";

	make_keys();
	measure_scratch_dir();
	measure_heading("The other calls of the C API");
	time_atomic_lanes();
	time_handles(updates, ARRAY_SIZE(updates), "");
	compare_sets("tally_gauge_set, where nothing adds");
	time_handles(queries, ARRAY_SIZE(queries), "");
	if (measure_wants(whole_life))
		print(whole_life, "", 0, measure_ns(make_maps, whole_life, 1));
	for (const struct call *call = keyed_calls; call < keyed_calls + ARRAY_SIZE(keyed_calls);
	     call++) {
		time_keys(call, SMALL);
		time_keys(call, call->options.kind == TALLY_HISTOGRAM ? LARGE / 10 : LARGE);
	}
	compare_first_uses("a new key, among 1,000", SMALL);
	compare_first_uses("a new key, among 1,000,000", LARGE);
	return EXIT_SUCCESS;
}
