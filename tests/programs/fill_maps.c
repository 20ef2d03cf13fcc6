/* Counts into named maps: fill_maps server | cpus | keys COUNT [LABEL] | threads ROUNDS. */
#include <pthread.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <tally/tally.h>
#include <unistd.h>

#define THREADS 8

static long count;

static struct tally_map *open_map(const char *name, enum tally_kind kind, const char *labels)
{
	static const uint64_t bounds[] = { 1000000, 10000000, 100000000 };
	struct tally_options options = TALLY_OPTIONS_INIT;
	struct tally_map *map;

	options.kind = kind;
	options.labels = labels;
	if (strstr(name, "seconds")) {
		options.help = "Time to \"answer\",\nin C:\\seconds.";
		options.scale = 1e-9;
		options.bounds = bounds;
		options.bound_count = sizeof(bounds) / sizeof(*bounds);
	}
	if (tally_map_open(name, &options, &map))
		exit(EXIT_FAILURE);
	return map;
}

static void act_as_server(void)
{
	const char *key = "GET";
	struct tally_histogram seconds =
		tally_histogram(open_map("request_seconds", TALLY_HISTOGRAM, "method"), &key, 1);
	struct tally_histogram sizes =
		tally_histogram(open_map("sizes", TALLY_HISTOGRAM, "le"), &key, 1);

	tally_observe(seconds, 1000000);
	tally_observe(seconds, 1000001);
	tally_observe(seconds, 2000000000);
	for (uint64_t size = 1; size <= 1000; size++)
		tally_observe(sizes, size);
	tally_observe(tally_histogram(open_map("huge", TALLY_HISTOGRAM, ""), NULL, 0), UINT64_MAX);
	tally_gauge_set(tally_gauge(open_map("depth", TALLY_GAUGE, ""), NULL, 0), -3);
	tally_gauge_add(tally_gauge(open_map("busy", TALLY_LIVE_GAUGE, ""), NULL, 0), 1);
}

/* Adds n + 1 on CPU n. */
static void visit_cpus(void)
{
	cpu_set_t allowed, one;

	sched_getaffinity(0, sizeof(allowed), &allowed);
	for (size_t cpu = 0; cpu < CPU_SETSIZE; cpu++) {
		CPU_ZERO(&one);
		CPU_SET(cpu, &one);
		if (CPU_ISSET(cpu, &allowed) && sched_setaffinity(0, sizeof(one), &one) == 0)
			TALLY_ADD("visits", (int64_t)cpu + 1);
	}
}

static void add_keys(const char *label)
{
	struct tally_map *map = open_map("many", TALLY_COUNTER, label);

	for (long key = 0; key < count; key++)
		tally_add(tally_counter_int(map, key), key + 1);
}

/* Each round is a thousand hits. */
static void *hammer(void *histogram)
{
	for (long round = 0; round < count; round++) {
		for (uint64_t i = 0; i < 1000; i++) {
			TALLY_INC("hits_total");
			tally_observe(tally_histogram(histogram, NULL, 0), i);
		}
		usleep(1000);
	}
	return NULL;
}

static void run_threads(void)
{
	struct tally_map *histogram = open_map("spread", TALLY_HISTOGRAM, "");
	pthread_t threads[THREADS];

	for (int i = 0; i < THREADS; i++)
		if (pthread_create(&threads[i], NULL, hammer, histogram))
			exit(EXIT_FAILURE);
	for (int i = 0; i < THREADS; i++)
		pthread_join(threads[i], NULL);
}

int main(int argc, char **argv)
{
	count = argc > 2 ? strtol(argv[2], NULL, 10) : 0;
	if (strcmp(argv[1], "server") == 0)
		act_as_server();
	else if (strcmp(argv[1], "cpus") == 0)
		visit_cpus();
	else if (strcmp(argv[1], "keys") == 0)
		add_keys(argc > 3 ? argv[3] : "key");
	else
		run_threads();
	return 0;
}
