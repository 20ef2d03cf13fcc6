/* What one hit adds to a call, for each form of rule, beside a kernel uprobe and bpftrace. */
#include <err.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "benchmarks/command.h"
#include "benchmarks/crew.h"
#include "benchmarks/kernel_probes.h"
#include "util/path.h"

#define RUNS 5
#define CALLS "200000"
#define KERNEL_CALLS "20000"
#define SAME_COST 1.1 /* within the noise of a measurement */

struct form {
	const char *what, *function, *rule, *keys;
	double target;
	const char *bpftrace; /* with %1$s for the program */
};

static const struct form forms[] = {
	{ "function entry", "entry", "entry", "1000", 400, "uprobe:%1$s:entry { @ = count() }" },
	{ "TALLY_EVENT marker", "marker", "sdt:workload:own", "1000", 400, NULL },
	{ "foreign SDT marker", "foreign", "sdt:workload:foreign", "1000", 400, NULL },
	{ "source line", "entry", "workload.c;*the*line*that*is*counted*", "1000", 400, NULL },
	{ "hist arg0", "entry", "entry hist arg0", "1000", 100,
	  "uprobe:%1$s:entry { @ = hist(arg0) }" },
	{ "by arg0, 1k keys", "entry", "entry by arg0", "1000", 75,
	  "uprobe:%1$s:entry { @[arg0] = count() }" },
	{ "by arg0, 100k keys", "entry", "entry by arg0", "100000", 0, NULL },
	{ "by str(arg1), 1k keys", "entry", "entry by str(arg1)", "1000", 35,
	  "uprobe:%1$s:entry { @[str(arg1)] = count() }" },
	{ "by str(arg1), 100k keys", "entry", "entry by str(arg1)", "100000", 0, NULL },
	{ "time", "entry", "entry time", "1000", 25,
	  "uprobe:%1$s:entry { @start[tid] = nsecs } uretprobe:%1$s:entry { @ = hist(nsecs - @start[tid]) }" },
	{ "if, with arithmetic", "entry", "entry if (arg0 & 4095) + 1 > 0", "1000", 0, NULL },
	{ "by caller", "entry", "entry by caller", "1000", 0, NULL },
	{ "by pid, arg0", "entry", "entry by pid, arg0", "1000", 0, NULL },
	{ "%return", "entry", "entry%return", "1000", 0, NULL },
	{ "FUNC+OFF", "marker", "marker+0", "1000", 0, NULL },
	{ "sum arg0", "entry", "entry sum arg0 / 1000 + 1", "1000", 0, NULL },
	{ "if, on a string", "entry", "entry if str(arg1) != \"/none\"", "1000", 0, NULL },
	{ "if, with a glob", "entry", "entry if str(arg1) == \"/page/*\"", "1000", 0, NULL },
	{ "by what a pointer leads to", "entry", "entry by name[6]", "1000", 0, NULL },
	{ "by user_caller", "entry", "entry by user_caller", "1000", 0, NULL },
	{ "by tid", "entry", "entry by tid", "1000", 0, NULL },
	{ "by cpu", "entry", "entry by cpu", "1000", 0, NULL },
	{ "by comm", "entry", "entry by comm", "1000", 0,
	  "uprobe:%1$s:entry { @[comm] = count() }" },
	{ "by arg0, time", "entry", "entry by arg0 time", "1000", 0, NULL },
	{ "time to", "entry", "entry time to entry%return", "1000", 0, NULL },
	{ "%return by retval", "entry", "entry%return by retval & 1", "1000", 0, NULL },
};

static struct module *workload;

struct sample {
	int64_t calls;
	double ns; /* zero if the threads never ran together */
	double first_ns;
};

/* The workload's line is the first that starts with a digit. */
static struct sample sample_of(struct outcome outcome)
{
	char *at = outcome.output;
	struct sample sample;

	while (at && (*at < '0' || *at > '9'))
		at = (at = strchr(at, '\n')) ? at + 1 : NULL;
	if (!at)
		errx(EXIT_FAILURE, "the workload printed no result");
	sample.calls = strtoll(at, &at, 10);
	sample.ns = strtod(at, &at);
	sample.first_ns = strtod(at, NULL);
	return sample;
}

static double added_by_tally(const struct form *form, const char *threads)
{
	const char *argv[] = { workload->path, form->function, form->keys, threads, CALLS, NULL };
	double bare = 0, counted = 0;

	for (int i = 0; i < RUNS; i++) {
		struct sample sample = sample_of(command_stat(form->rule, argv));

		measure_expect(form->rule, (int64_t)command_counts(NULL, NULL), sample.calls);
		counted = measure_least(counted, sample.ns);
		bare = measure_least(bare, sample_of(command_run(argv)).ns);
	}
	return bare > 0 && counted > 0 ? counted - bare : 0;
}

/* Zero if uprobes are not to be had. */
static double added_by_uprobe(void)
{
	const char *argv[] = { workload->path, "entry", "1000", "1", KERNEL_CALLS, NULL };
	double bare = sample_of(command_run(argv)).ns;
	struct kernel_probes probes;
	uint64_t address = 0;
	struct sample sample;

	vector_each(function, &workload->functions)
		if (strcmp(function->name, "entry") == 0)
			address = function->address;
	if (kernel_probes_attach(&probes, workload, &address, 1) != 0)
		return 0;
	sample = sample_of(command_run(argv));
	measure_expect("uprobe", (int64_t)kernel_probes_hits(&probes, 0), sample.calls);
	kernel_probes_detach(&probes);
	return sample.ns - bare;
}

static void compare_with_bpftrace(const struct form *form, const char *bpftrace, double ours)
{
	char *script = xasprintf(form->bpftrace, workload->path);
	char *command = xasprintf("%s entry %s 1 " KERNEL_CALLS, workload->path, form->keys);
	const char *argv[] = {
		"sh", "-c", "\"$@\" 2>/dev/null", "sh", bpftrace, "-e", script, "-c", command, NULL
	};

	measure_print((struct measure_row){ form->what, "ns", ours, "bpftrace",
					    sample_of(command_run(argv)).ns, MEASURE_NO_TARGET,
					    0 });
	free(command);
	free(script);
}

static void compare_with_one_thread(const struct form *form, double alone)
{
	int *cpus, count = crew_cpus(CREW_ANY_NODE, &cpus);
	char *threads = xasprintf("%d", count),
	     *what = xasprintf("%s, %d threads", form->what, count);
	double ns = added_by_tally(form, threads);

	if (ns > 0)
		measure_print((struct measure_row){ what, "ns", ns, "1 thread", alone,
						    MEASURE_AT_MOST_TIMES, SAME_COST });
	else
		measure_skipped(what, "the threads never ran together");
	free(what);
	free(threads);
	free(cpus);
}

static void compare_first_hits(const struct form *form, double uprobe)
{
	const char *argv[] = { workload->path, form->function, form->keys, "1", form->keys, NULL };
	char *what = xasprintf("%s, first hits", form->what);
	double ns = 0;

	for (int i = 0; i < RUNS; i++)
		ns = measure_least(ns, sample_of(command_stat(form->rule, argv)).first_ns);
	measure_print((struct measure_row){ what, "ns", ns, uprobe > 0 ? "bare uprobe" : NULL,
					    .peer = uprobe });
	free(what);
}

static void compare_without_rseq(const struct form *form, double uprobe)
{
	char *what = xasprintf("%s, no rseq", form->what);

	setenv("GLIBC_TUNABLES", "glibc.pthread.rseq=0", 1);
	measure_print((struct measure_row){ what, "ns", added_by_tally(form, "1"),
					    uprobe > 0 ? "bare uprobe" : NULL, .peer = uprobe });
	unsetenv("GLIBC_TUNABLES");
	free(what);
}

/* What timing a call cannot do without. It also needs a second hook, and to pair the two. */
static void compare_floors_of_time(double uprobe)
{
	const char *plain[] = { workload->path, "entry", "1000", "1", CALLS, NULL };
	const char *clocked[] = { workload->path, "clocked", "1000", "1", CALLS, NULL };
	struct measure_row row = { .unit = "ns",
				   .peer_name = uprobe > 0 ? "bare uprobe" : NULL,
				   uprobe };
	double bare = 0, clocks = 0, hooked = 0;

	for (int i = 0; i < RUNS; i++) {
		bare = measure_least(bare, sample_of(command_run(plain)).ns);
		clocks = measure_least(clocks, sample_of(command_run(clocked)).ns);
		hooked = measure_least(
			hooked, sample_of(command_stat("sdt:workload:took hist arg0", clocked)).ns);
	}
	row.what = "floor of time: two readings of the clock";
	row.ours = clocks - bare;
	measure_print(row);
	row.what = "floor of time: a hist of their difference";
	row.ours = hooked - bare;
	measure_print(row);
}

int main(void)
{
	char *built = command_beside("workload"), *bpftrace = NULL;
	struct error error;
	double uprobe;

	workload = private_copy(built);
	measure_heading("CPU time that a hit adds to a call");
	uprobe = added_by_uprobe();
	if (uprobe <= 0)
		measure_skipped("kernel uprobes, bpftrace", "they need root and Linux 6.6");
	else if (path_find_program("bpftrace", &bpftrace, &error) != 0)
		measure_skipped("bpftrace", "it is not installed");
	for (const struct form *form = forms; form < forms + ARRAY_SIZE(forms); form++) {
		double ns;

		if (!measure_wants(form->what))
			continue;
		ns = added_by_tally(form, "1");
		measure_print((struct measure_row){
			form->what, "ns", ns, uprobe > 0 ? "bare uprobe" : NULL, uprobe,
			uprobe > 0 && form->target > 0 ? MEASURE_TIMES_BETTER : MEASURE_NO_TARGET,
			form->target });
		if (bpftrace && form->bpftrace)
			compare_with_bpftrace(form, bpftrace, ns);
		if (form < forms + 2)
			compare_with_one_thread(form, ns);
		if (strcmp(form->what, "time") == 0)
			compare_floors_of_time(uprobe);
		if (strstr(form->what, "100k"))
			compare_first_hits(form, uprobe);
		if (form->bpftrace && form->target > 0)
			compare_without_rseq(form, uprobe);
	}
	module_close(workload);
	free(bpftrace);
	free(built);
	return 0;
}
