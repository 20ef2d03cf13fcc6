/* What `tally record` costs, and what it costs the program whose counters it samples. */
#include <err.h>
#include <pthread.h>
#include <stdio.h>
#include <tally/tally.h>

#include "benchmarks/command.h"
#include "benchmarks/measure.h"

#define SERIES 1000
#define DURATION "2s"
#define TARGET_PERCENT 2

static struct tally_counter counters[SERIES];
static bool is_recording;

static void *record(void *outcome)
{
	char *tally = command_beside("../tally");
	char *output = xasprintf("%s/out.vcd", measure_scratch_dir());

	*(struct outcome *)outcome = command_run((const char *[]){
		tally, "record", "-o", output, "-I", "10ms", "-d", DURATION, "hits", NULL });
	__atomic_store_n(&is_recording, false, __ATOMIC_RELAXED);
	free(output);
	free(tally);
	return NULL;
}

/* Every series changes in every sample, and by another amount than its neighbours. */
static void add_rounds(uint64_t rounds)
{
	for (uint64_t round = 0; round < rounds; round++)
		for (int i = 0; i < SERIES; i++)
			tally_add(counters[i], i + 1);
}

static double thread_ns(void)
{
	return measure_clock_ns(CLOCK_THREAD_CPUTIME_ID);
}

/* Means over the same number of adds: the best of short runs would be one that met no sample. */
static void measure(void)
{
	const uint64_t batch = 1000;
	double start, meanwhile, alone;
	struct outcome outcome;
	uint64_t rounds = 0;
	pthread_t recorder;

	is_recording = true;
	if (pthread_create(&recorder, NULL, record, &outcome))
		errx(EXIT_FAILURE, "cannot start a thread");
	start = thread_ns();
	for (; __atomic_load_n(&is_recording, __ATOMIC_RELAXED); rounds += batch)
		add_rounds(batch);
	meanwhile = (thread_ns() - start) / (double)rounds / SERIES;
	pthread_join(recorder, NULL);
	start = thread_ns();
	for (uint64_t done = 0; done < rounds; done += batch)
		add_rounds(batch);
	alone = (thread_ns() - start) / (double)rounds / SERIES;
	measure_print((struct measure_row){ "1,000 busy series every 10 ms", "% CPU",
					    100 * outcome.cpu_ns / outcome.wall_ns,
					    .goal = MEASURE_UNDER, .target = TARGET_PERCENT });
	measure_print((struct measure_row){ "An add meanwhile", "ns", meanwhile, "no recording",
					    alone, MEASURE_AT_MOST_TIMES, 1.1 });
}

int main(void)
{
	struct tally_map *map;

	measure_scratch_dir();
	measure_heading("Recording a waveform");
	if (tally_map_open("hits", NULL, &map))
		errx(EXIT_FAILURE, "cannot make the map");
	for (int i = 0; i < SERIES; i++)
		counters[i] = tally_counter_int(map, i);
	add_rounds(1);
	measure();
	return 0;
}
