/* What `tally record` costs, and what it costs the program whose counters it samples. */
#include <err.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/stat.h>
#include <tally/tally.h>
#include <unistd.h>

#include "benchmarks/command.h"
#include "benchmarks/measure.h"

#define SERIES 1000
#define DURATION "2s"
#define BRIEF "30ms"
#define TARGET_PERCENT 2

struct job {
	const char *what, *glob, *file;
	bool observes;
	struct outcome brief, outcome;
	struct tally_counter counters[SERIES];
	struct tally_histogram histograms[SERIES];
};

static bool is_recording;

/* Not the directory of the maps, which is listed again whenever a file appears in it. */
static char *output_dir;

static struct outcome record_for(const struct job *job, const char *duration)
{
	char *tally = command_beside("../tally");
	char *output = xasprintf("%s/%s", output_dir, job->file);
	struct outcome outcome = command_run((const char *[]){
		tally, "record", "-o", output, "-I", "10ms", "-d", duration, job->glob, NULL });

	unlink(output);
	free(output);
	free(tally);
	return outcome;
}

/* The brief one tells what starting and ending cost. */
static void *record(void *context)
{
	struct job *job = context;

	job->brief = record_for(job, BRIEF);
	job->outcome = record_for(job, DURATION);
	__atomic_store_n(&is_recording, false, __ATOMIC_RELAXED);
	return NULL;
}

/* Every series changes in every sample, and by another amount than its neighbours. */
static void add_rounds(const struct job *job, uint64_t rounds)
{
	for (uint64_t round = 0; round < rounds; round++) {
		for (int i = 0; !job->observes && i < SERIES; i++)
			tally_add(job->counters[i], i + 1);
		for (uint64_t i = 0; job->observes && i < SERIES; i++)
			tally_observe(job->histograms[i], 20000 + (round * 97 + i) % 30000);
	}
}

static double thread_ns(void)
{
	return measure_clock_ns(CLOCK_THREAD_CPUTIME_ID);
}

/* Means over the same number of adds: the best of short runs would be one that met no sample. */
static void measure(struct job *job)
{
	const uint64_t batch = 1000;
	double start, meanwhile, alone;
	uint64_t rounds = 0;
	pthread_t recorder;

	if (!measure_wants(job->what))
		return;
	add_rounds(job, batch);
	is_recording = true;
	if (pthread_create(&recorder, NULL, record, job))
		errx(EXIT_FAILURE, "cannot start a thread");
	start = thread_ns();
	for (; __atomic_load_n(&is_recording, __ATOMIC_RELAXED); rounds += batch)
		add_rounds(job, batch);
	meanwhile = (thread_ns() - start) / (double)rounds / SERIES;
	pthread_join(recorder, NULL);
	start = thread_ns();
	for (uint64_t done = 0; done < rounds; done += batch)
		add_rounds(job, batch);
	alone = (thread_ns() - start) / (double)rounds / SERIES;
	measure_print((struct measure_row){ job->what, "% CPU",
					    100 * (job->outcome.cpu_ns - job->brief.cpu_ns) /
						    (job->outcome.wall_ns - job->brief.wall_ns),
					    .goal = MEASURE_UNDER, .target = TARGET_PERCENT });
	measure_print((struct measure_row){ "  besides, to start and end", "ms",
					    .ours = job->brief.cpu_ns / NS_PER_MS });
	measure_print((struct measure_row){ "  an update meanwhile", "ns", meanwhile,
					    "no recording", alone, MEASURE_AT_MOST_TIMES, 1.1 });
}

static struct tally_map *open_map(const char *name, enum tally_kind kind)
{
	struct tally_map *map;

	measure_expect(name,
		       tally_map_open(name,
				      &(struct tally_options){ sizeof(struct tally_options),
							       .kind = kind },
				      &map),
		       0);
	return map;
}

int main(void)
{
	static struct job counters = { "1,000 counters", "hits", .file = "out.vcd" };
	static struct job picture = { "1,000 counters, as a picture", "hits", .file = "out.svg" };
	static struct job maps = { "1,000 maps of one counter", "one_*", .file = "out.vcd" };
	static struct job histograms = { "1,000 histograms", "times", "out.vcd", .observes = true };

	output_dir = xasprintf("%s/recordings", measure_scratch_dir());
	if (mkdir(output_dir, S_IRWXU))
		err(EXIT_FAILURE, "%s", output_dir);
	for (int i = 0; i < SERIES; i++) {
		char *name = xasprintf("one_%d", i);
		const char *key = name;

		counters.counters[i] = picture.counters[i] =
			tally_counter_int(open_map("hits", TALLY_COUNTER), i);
		maps.counters[i] = tally_counter_int(open_map(name, TALLY_COUNTER), i);
		histograms.histograms[i] =
			tally_histogram(open_map("times", TALLY_HISTOGRAM), &key, 1);
		free(name);
	}
	measure_heading("Recording busy series every 10 ms");
	measure(&counters);
	measure(&picture);
	measure(&maps);
	measure(&histograms);
	return 0;
}
