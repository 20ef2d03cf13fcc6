/* Makes the sample maps: every kind and option, and every sort of cell. */
#include <stdlib.h>
#include <tally/tally.h>

static struct tally_map *open_map(const char *name, struct tally_options options)
{
	struct tally_map *map;

	options.size = sizeof(options);
	if (tally_map_open(name, &options, &map))
		exit(EXIT_FAILURE);
	return map;
}

static void write_counters(void)
{
	struct tally_map *hits = open_map(
		"hits", (struct tally_options){ .labels = "method,path", .help = "Requests." });
	struct tally_map *many = open_map("many", (struct tally_options){ .sum_step = 100 });
	struct tally_map *full =
		open_map("full", (struct tally_options){ .capacity = 2,
							 .reserve = 1,
							 .width = 32,
							 .arithmetic = TALLY_SATURATING,
							 .traits = TALLY_MAY_FALL });
	struct tally_counter get = tally_counter_labels(hits, (const char *[]){ "GET", "/" }, 2);

	tally_add(get, 1000);
	tally_map_clear(hits);
	tally_add(get, 42);
	tally_add(tally_counter_labels(hits, (const char *[]){ "PUT", "/größe" }, 2), INT64_MAX);
	for (int i = 0; i < 40; i++)
		tally_add(tally_counter_int(many, i), (int64_t)i * i);
	for (int i = 0; i < 3; i++) {
		tally_add(tally_counter_str(full, "up"), INT64_MAX);
		tally_add(tally_counter_str(full, "down"), -5);
		tally_add(tally_counter_str(full, "late"), 7);
	}
}

static void write_gauges(void)
{
	struct tally_options plain = { .kind = TALLY_GAUGE, .labels = "", .scale = 0.5 };
	struct tally_options live = { .kind = TALLY_LIVE_GAUGE, .labels = "" };
	struct tally_gauge depth = tally_gauge(open_map("depth", plain), NULL, 0);

	tally_gauge_set(depth, -10);
	tally_gauge_add(depth, 7);
	tally_gauge_add(tally_gauge(open_map("busy", live), NULL, 0), 1);
}

static void write_histograms(void)
{
	static const uint64_t bounds[] = { 10, 1000 }, values[] = { 0, 10, 33, 33, 5000 };
	struct tally_options options = { .kind = TALLY_HISTOGRAM, .labels = "" };
	struct tally_histogram sizes = tally_histogram(open_map("sizes", options), NULL, 0);

	options.bounds = bounds;
	options.bound_count = 2;
	options.traits = TALLY_NANOSECONDS;

	struct tally_histogram waits = tally_histogram(open_map("waits", options), NULL, 0);

	for (size_t i = 0; i < sizeof(values) / sizeof(*values); i++) {
		tally_observe(sizes, values[i]);
		tally_observe(waits, values[i]);
	}
}

int main(void)
{
	write_counters();
	write_gauges();
	write_histograms();
}
