/* From a map with many keys to text, beside prometheus-cpp's collecting and serialising. */
#include "benchmarks/export.h"

#include <err.h>

#include "agent/maps/collect.h"
#include "benchmarks/measure.h"
#include "report/format/format.h"

#define KEYS 100000
#define MOST_KEYS 1000000
#define RUNS 7

struct job {
	struct tally_map *map;
	enum format format;
};

void export_key(char key[EXPORT_KEY_SIZE], size_t number)
{
	snprintf(key, EXPORT_KEY_SIZE, "/api/v1/items/%zu", number);
}

int64_t export_value(size_t number)
{
	return (int64_t)(number * 7919 % 100003);
}

static struct tally_map *make_map(const char *name, size_t keys)
{
	char key[EXPORT_KEY_SIZE];
	struct tally_map *map;
	int error = tally_map_open(name, NULL, &map);

	if (error)
		errx(EXIT_FAILURE, "%s: %s", name, tally_strerror(error));
	for (size_t i = 0; i < keys; i++) {
		export_key(key, i);
		tally_add(tally_counter_str(map, key), export_value(i));
	}
	return map;
}

/* As a scrape or `tally show` does it: all but the formats for scraping are sorted. */
static void write_ours(void *context, const char *path)
{
	const struct job *job = context;
	struct format_writer writer = { .file = fopen(path, "we"), .format = job->format };
	struct snapshot_selection selection = { 0 };
	struct snapshot snapshot = { 0 };

	if (!format_is_metrics(job->format))
		selection.order = SNAPSHOT_BY_VALUE;
	if (collect_map(&snapshot, EXPORT_NAME, job->map, NULL, NULL))
		errx(EXIT_FAILURE, "cannot read the map");
	snapshot_select(&snapshot, &selection);
	if (!writer.file || format_write(&writer, &snapshot) || fclose(writer.file))
		err(EXIT_FAILURE, "%s", path);
	snapshot_free(&snapshot);
}

static double best_ms(export_writer *write, void *context)
{
	double best = 0;

	for (int run = 0; run < RUNS; run++) {
		double start = measure_clock_ns(CLOCK_THREAD_CPUTIME_ID), took;

		write(context, "/dev/null");
		took = measure_clock_ns(CLOCK_THREAD_CPUTIME_ID) - start;
		best = !run || took < best ? took : best;
	}
	return best / NS_PER_MS;
}

/* Times a writer of Prometheus text, once its samples are seen to add up. */
static double checked_ms(const char *who, export_writer *write, void *context, size_t keys)
{
	char *path = xasprintf("%s/text", measure_scratch_dir()), line[256];
	int64_t total = 0, expected = 0;
	FILE *file;

	write(context, path);
	file = fopen(path, "re");
	if (!file || remove(path))
		err(EXIT_FAILURE, "%s", path);
	while (fgets(line, sizeof(line), file))
		if (strncmp(line, EXPORT_NAME "{", strlen(EXPORT_NAME "{")) == 0)
			total += strtoll(line + strcspn(line, " "), NULL, 10);
	fclose(file);
	free(path);
	for (size_t i = 0; i < keys; i++)
		expected += export_value(i);
	measure_expect(who, total, expected);
	return best_ms(write, context);
}

static void compare_with_peer(double ours)
{
	const char *what = "100k keys to Prometheus text";
	void *peer = export_peer_open(KEYS);

	if (!peer) {
		measure_skipped(what, "prometheus-cpp is not installed");
		return;
	}
	measure_print(
		(struct measure_row){ what, "ms", ours, "prometheus-cpp",
				      checked_ms("prometheus-cpp", export_peer_write, peer, KEYS),
				      MEASURE_TIMES_BETTER, 5 });
	export_peer_close(peer);
}

int main(void)
{
	struct job job = { .format = FORMAT_PROMETHEUS };
	double few, most;

	measure_scratch_dir();
	measure_heading("Export");
	job.map = make_map("few", KEYS);
	few = checked_ms("few", write_ours, &job, KEYS);
	compare_with_peer(few);

	job.map = make_map("most", MOST_KEYS);
	most = checked_ms("most", write_ours, &job, MOST_KEYS);
	measure_print((struct measure_row){ "1M keys to Prometheus text", "ms", most,
					    "10 x 100k keys", few * MOST_KEYS / KEYS,
					    MEASURE_AT_MOST_TIMES, 1.5 });
	for (job.format = 0; job.format < FORMAT_COUNT; job.format++) {
		char *what = xasprintf("1M keys, sorted, to %s", format_names[job.format]);

		if (!format_is_metrics(job.format))
			measure_print((struct measure_row){ what, "ms",
							    .ours = best_ms(write_ours, &job) });
		free(what);
	}
	return 0;
}
