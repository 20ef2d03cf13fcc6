/* What the benchmarks share: timing, and a table of results beside their peers and targets. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <time.h>

#ifdef __cplusplus
extern "C" {
#endif

#define NS_PER_MS 1e6

double measure_clock_ns(clockid_t clock);

/* Does the thing under test that many times. */
typedef void measure_work(void *context, uint64_t operations);

/* How many operations take about that long. It is a multiple of `unit`, as every count is. */
uint64_t measure_calibrate(measure_work *work, void *context, uint64_t unit, double ns);

/* The thread's CPU time for one operation, in nanoseconds: the best of several runs. */
double measure_ns(measure_work *work, void *context, uint64_t unit);

/* The same from one run, for work that cannot be repeated. */
double measure_once(measure_work *work, void *context, uint64_t operations);

/* The less of two times, of which zero is none. */
static inline double measure_least(double a, double b)
{
	return a > 0 && (b <= 0 || a < b) ? a : b;
}

/* Makes an empty directory in memory, and $TALLY_DIR. It is removed at exit. */
const char *measure_scratch_dir(void);

enum measure_goal {
	MEASURE_NO_TARGET,
	MEASURE_TIMES_BETTER,  /* peer / ours is at least the target */
	MEASURE_AT_MOST_TIMES, /* ours / peer is at most the target */
	MEASURE_UNDER	       /* ours is below the target; there need be no peer */
};

/* Less is better, whatever the unit. */
struct measure_row {
	const char *what;
	const char *unit;
	double ours;
	const char *peer_name;
	double peer;
	enum measure_goal goal;
	double target;
};

/* Whether to time this row: $TALLY_BENCH_ROWS, if set, is a regular expression that picks some. */
bool measure_wants(const char *what);

void measure_heading(const char *title);

/* Also adds a line to the file that $TALLY_BENCH_RESULTS names, if any. */
void measure_print(struct measure_row row);
void measure_skipped(const char *what, const char *reason);

/* Ends the benchmark with a message unless the count is right. A missed target does not. */
void measure_expect(const char *what, int64_t counted, int64_t expected);

#ifdef __cplusplus
}
#endif
