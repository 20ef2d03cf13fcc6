#include "benchmarks/measure.h"

#include <err.h>
#include <ftw.h>
#include <inttypes.h>
#include <regex.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define RUNS 15
#define RUN_NS 10e6
#define COLUMNS "%-44s %12s  %-18s %12s  %-14s %-14s %s\n"

struct cell {
	char text[32];
};

static char scratch[] = "/dev/shm/tally-bench-XXXXXX";
static pid_t scratch_owner;

double measure_clock_ns(clockid_t clock)
{
	struct timespec now;

	clock_gettime(clock, &now);
	return (double)now.tv_sec * 1e9 + (double)now.tv_nsec;
}

static double time_run(measure_work *work, void *context, uint64_t operations)
{
	double start = measure_clock_ns(CLOCK_THREAD_CPUTIME_ID);

	work(context, operations);
	return measure_clock_ns(CLOCK_THREAD_CPUTIME_ID) - start;
}

double measure_once(measure_work *work, void *context, uint64_t operations)
{
	return time_run(work, context, operations) / (double)operations;
}

uint64_t measure_calibrate(measure_work *work, void *context, uint64_t unit, double ns)
{
	uint64_t units = 1;
	double took;

	work(context, unit);
	while ((took = time_run(work, context, units * unit)) < ns / 4)
		units *= 2;
	return ((uint64_t)((double)units * ns / took) + 1) * unit;
}

double measure_ns(measure_work *work, void *context, uint64_t unit)
{
	uint64_t operations = measure_calibrate(work, context, unit, RUN_NS);
	double best = 0;

	for (int run = 0; run < RUNS; run++)
		best = measure_least(best, measure_once(work, context, operations));
	return best;
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *walk)
{
	(void)status, (void)type, (void)walk;
	return remove(path);
}

static void remove_scratch(void)
{
	if (getpid() == scratch_owner)
		nftw(scratch, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
}

const char *measure_scratch_dir(void)
{
	if (scratch_owner)
		return scratch;
	if (!mkdtemp(scratch))
		err(EXIT_FAILURE, "%s", scratch);
	scratch_owner = getpid();
	atexit(remove_scratch);
	setenv("TALLY_DIR", scratch, 1);
	return scratch;
}

bool measure_wants(const char *what)
{
	const char *rows = getenv("TALLY_BENCH_ROWS") ?: "";
	regex_t pattern;
	bool is_wanted;

	if (regcomp(&pattern, rows, REG_EXTENDED | REG_NOSUB) != 0)
		errx(EXIT_FAILURE, "TALLY_BENCH_ROWS is not a regular expression: %s", rows);
	is_wanted = regexec(&pattern, what, 0, NULL, 0) == 0;
	regfree(&pattern);
	return is_wanted;
}

void measure_heading(const char *title)
{
	printf("\n" COLUMNS, title, "ours", "peer", "", "ratio", "target", "met?");
	fflush(stdout);
}

static struct cell cell_of(double number, const char *gap, const char *unit)
{
	int decimals = number < 10 ? 2 : number < 100;
	struct cell cell;

	if (snprintf(cell.text, sizeof(cell.text), "%.*f%s%s", decimals, number, gap, unit) < 0)
		cell.text[0] = 0;
	return cell;
}

static struct cell ratio_of(const struct measure_row *row)
{
	if (!row->peer_name)
		return (struct cell){ "" };
	if (row->goal == MEASURE_AT_MOST_TIMES || row->ours > row->peer)
		return cell_of(row->ours / row->peer, "x ", "the peer");
	return cell_of(row->peer / row->ours, "x ", "better");
}

/* Returns the verdict. */
static const char *judge(const struct measure_row *row, struct cell *target)
{
	bool met = false;

	switch (row->goal) {
	case MEASURE_NO_TARGET:
		return "";
	case MEASURE_TIMES_BETTER:
		snprintf(target->text, sizeof(target->text), "%gx better", row->target);
		met = row->peer >= row->ours * row->target;
		break;
	case MEASURE_AT_MOST_TIMES:
		snprintf(target->text, sizeof(target->text), "at most %gx", row->target);
		met = row->ours <= row->peer * row->target;
		break;
	case MEASURE_UNDER:
		snprintf(target->text, sizeof(target->text), "under %g %s", row->target, row->unit);
		met = row->ours < row->target;
		break;
	}
	return met ? "yes" : "NO";
}

static void keep_result(const struct measure_row *row)
{
	const char *path = getenv("TALLY_BENCH_RESULTS");
	FILE *file = path ? fopen(path, "ae") : NULL;

	if (!path)
		return;
	if (!file ||
	    fprintf(file, "%s\t%s\t%g\t%s\t%g\n", row->what, row->unit, row->ours,
		    row->peer_name ?: "", row->peer) < 0 ||
	    fclose(file) != 0)
		err(EXIT_FAILURE, "%s", path);
}

void measure_print(struct measure_row row)
{
	struct cell ours = cell_of(row.ours, " ", row.unit), ratio = ratio_of(&row),
		    target = { "" };
	struct cell peer = row.peer_name ? cell_of(row.peer, " ", row.unit) : (struct cell){ "" };
	const char *verdict = judge(&row, &target);

	printf(COLUMNS, row.what, ours.text, row.peer_name ? row.peer_name : "", peer.text,
	       ratio.text, target.text, verdict);
	keep_result(&row);
	fflush(stdout);
}

void measure_skipped(const char *what, const char *reason)
{
	printf("%-44s skipped: %s\n", what, reason);
	fflush(stdout);
}

void measure_expect(const char *what, int64_t counted, int64_t expected)
{
	if (counted != expected)
		errx(EXIT_FAILURE, "%s: counted %" PRId64 " of %" PRId64, what, counted, expected);
}
