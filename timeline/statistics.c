#include "timeline/statistics.h"

#include "libcounter/buckets.h"

_Static_assert(TIMING_GROUPS *TIMING_GROUP_SIZE >= TALLY_LOG_LINEAR_BUCKETS, "every bucket fits");

/* clang-format off */
#define HANDLER_MAPS(first, what, label) \
	[first] = { what "_ns", SNAPSHOT_HISTOGRAM, { label, "name" }, \
		    "Time from entry to exit of each " what }, \
	{ what "_cpu_ns", SNAPSHOT_HISTOGRAM, { label, "cpu" }, "The same on each CPU" }, \
	{ what "_max_ns", SNAPSHOT_GAUGE, { label, "cpu" }, "The longest of those times" }

static const struct definition {
	const char *name; /* which gives the unit */
	enum snapshot_kind kind;
	const char *labels[2];
	const char *help;
} definitions[STATISTIC_COUNT] = {
	[STATISTIC_TRACE] = { "trace", SNAPSHOT_GAUGE, { "figure" }, "The extent of the trace" },
	[STATISTIC_EVENTS] = { "events", SNAPSHOT_COUNTER, { "event" }, "Events of each name" },
	[STATISTIC_CPU_EVENTS] = { "cpu_events", SNAPSHOT_COUNTER, { "cpu" }, "Events on each CPU" },
	[STATISTIC_CPU_TIME] = { "cpu_ns", SNAPSHOT_COUNTER, { "cpu", "use" },
				 "Time from a CPU's first task switch to its last" },
	HANDLER_MAPS(STATISTIC_IRQ, "irq", "irq"),
	HANDLER_MAPS(STATISTIC_VECTOR, "vector", "vector"),
	HANDLER_MAPS(STATISTIC_SOFTIRQ, "softirq", "softirq"),
	HANDLER_MAPS(STATISTIC_TASKLET, "tasklet", "address"),
	[STATISTIC_CALLS] = { "syscalls", SNAPSHOT_COUNTER, { "syscall" }, "System calls begun" },
	[STATISTIC_CALL_TIME] = { "syscall_ns", SNAPSHOT_HISTOGRAM, { "syscall" },
				  "Time from entry to exit of each system call" },
	[STATISTIC_TASK_TIME] = { "task_cpu_ns", SNAPSHOT_COUNTER, { "tid", "comm" }, "Time on a CPU" },
	[STATISTIC_TASK_WAIT] = { "task_wait_ns", SNAPSHOT_COUNTER, { "tid", "comm" },
				  "Time spent woken or preempted, waiting for a CPU" },
	[STATISTIC_TASK_SWITCHES] = { "task_switches", SNAPSHOT_COUNTER, { "tid", "comm" },
				      "Switches to and from a task" },
	[STATISTIC_TASK_FAULTS] = { "task_faults", SNAPSHOT_COUNTER, { "tid", "comm" }, "Page faults" },
	[STATISTIC_SWITCH_STATES] = { "switches", SNAPSHOT_COUNTER, { "prev_state", "meaning" },
				      "Task switches, by the state of the task that left" },
	[STATISTIC_SIGNALS] = { "signals", SNAPSHOT_COUNTER, { "signal", "stage" },
				"Signals sent and delivered" },
	[STATISTIC_INTERVALS] = { "interval_ns", SNAPSHOT_HISTOGRAM, { "interval" },
				  "Time from start to stop of each user interval" },
	[STATISTIC_DIAGNOSTICS] = { "diagnostics", SNAPSHOT_COUNTER, { "kind" },
				    "What looks wrong in the system or in the trace" },
};
/* clang-format on */

void timing_add(struct timing *timing, uint64_t ns)
{
	uint32_t bucket = tally_log_linear_bucket(ns);
	uint64_t **group = &timing->groups[bucket / TIMING_GROUP_SIZE];

	if (!*group)
		*group = xcalloc(TIMING_GROUP_SIZE, sizeof(**group));
	(*group)[bucket % TIMING_GROUP_SIZE]++;
	timing->count++;
	timing->sum += ns;
	if (ns > timing->longest)
		timing->longest = ns;
}

void timing_free(struct timing *timing)
{
	for (size_t i = 0; i < TIMING_GROUPS; i++)
		free(timing->groups[i]);
}

void statistics_begin(struct snapshot *snapshot)
{
	for (const struct definition *at = definitions; at < definitions + STATISTIC_COUNT; at++) {
		struct snapshot_map *map = snapshot_add_map(snapshot, at->name, at->kind,
							    at->labels, at->labels[1] ? 2 : 1);

		map->help = at->help;
		if (strstr(at->name, "_ns"))
			map->unit = SNAPSHOT_NANOSECONDS;
	}
}

void statistics_end(struct snapshot *snapshot)
{
	struct snapshot_map **maps = snapshot->maps.items;
	size_t kept = 0;

	for (size_t i = 0; i < STATISTIC_COUNT; i++) {
		struct snapshot_map *map = maps[i];

		map->keys = map->series.count;
		if (map->keys || i == STATISTIC_IRQ || i == STATISTIC_SOFTIRQ) {
			maps[i] = maps[kept];
			maps[kept++] = map;
		}
	}
	while (snapshot->maps.count > kept)
		snapshot_drop_last_map(snapshot);
}

void statistic_add(struct snapshot *snapshot, enum statistic which, const char *first,
		   const char *second, wide_int amount)
{
	snapshot_series(snapshot->maps.items[which], (const char *[]){ first, second })->value +=
		amount;
}

void statistic_add_timing(struct snapshot *snapshot, enum statistic which, const char *first,
			  const char *second, const struct timing *timing)
{
	struct snapshot_map *map = snapshot->maps.items[which];
	struct series_bucket buckets[TALLY_LOG_LINEAR_BUCKETS];
	struct series_detail detail = { .sum = timing->sum,
					.buckets = buckets,
					.unfinished = timing->unfinished };

	if (!timing->count && !timing->unfinished)
		return;
	for (uint32_t i = 0; i < TALLY_LOG_LINEAR_BUCKETS; i++) {
		const uint64_t *group = timing->groups[i / TIMING_GROUP_SIZE];

		if (group && group[i % TIMING_GROUP_SIZE])
			buckets[detail.bucket_count++] = (struct series_bucket){
				.lowest = i ? tally_log_linear_highest(i - 1) + 1 : 0,
				.highest = tally_log_linear_highest(i),
				.count = group[i % TIMING_GROUP_SIZE],
			};
	}
	snapshot_add_series(map, snapshot_series(map, (const char *[]){ first, second }),
			    &(struct series){ .value = timing->count, .detail = &detail });
}
