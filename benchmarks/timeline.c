/* tally timeline, beside libbabeltrace2 reading the same trace and doing nothing with it. */
#include <math.h>
#include <unistd.h>

#include "benchmarks/command.h"
#include "benchmarks/measure.h"

static void measure_trace(const char *what, const char *name)
{
	char *tally = command_beside("../tally");
	char *trace = xasprintf("%s/%s", measure_scratch_dir(), name);
	char *output = xasprintf("%s.vcd", trace);
	const char *ours[] = { tally, "timeline", trace, "-o", output, NULL };
	const char *peer[] = { "babeltrace2", "-o", "dummy", trace, NULL };
	double ours_ns = INFINITY, peer_ns = INFINITY;

	for (int i = 0; i < 7; i++) {
		ours_ns = fmin(ours_ns, command_run(ours).cpu_ns);
		peer_ns = fmin(peer_ns, command_run(peer).cpu_ns);
	}
	measure_print((struct measure_row){ what, "ms", ours_ns / 1e6, "babeltrace2 -o dummy",
					    peer_ns / 1e6, MEASURE_AT_MOST_TIMES, 1.5 });
	command_run((const char *[]){ "rm", "-r", trace, NULL });
	free(output);
	free(trace);
	free(tally);
}

static void measure_made_up(const char *what, const char *cpus, const char *events)
{
	char *writer = command_beside("../../tests/e2e/traces.py");
	char *trace = xasprintf("%s/busy", measure_scratch_dir());

	command_run((const char *[]){ "python3", "-B", writer, trace, cpus, events, NULL });
	measure_trace(what, "busy");
	free(trace);
	free(writer);
}

int main(void)
{
	const char *what = "LTTng, 8,000 threads";
	char *sample = command_beside("../../../shared/samples/traces/many-threads.tar.xz");

	measure_heading("tally timeline to VCD, CPU time");
	if (access(sample, R_OK) == 0) {
		command_run((const char *[]){ "tar", "-xf", sample, "-C", measure_scratch_dir(),
					      NULL });
		measure_trace(what, "many-threads");
	} else {
		measure_skipped(what, "the sample trace is absent");
	}
	measure_made_up("1M events, all drawn, 4 CPUs", "4", "1000000");
	measure_made_up("1M events, all drawn, 64 CPUs", "64", "1000000");
	free(sample);
	return 0;
}
