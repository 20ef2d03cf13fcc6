/* Writes a snapshot that has one of everything: sample_report FORMAT [INTERVALS]. */
#include "report/format/format.h"

#define NEVER_HIT 1360
#define TOO_SHORT 300

static struct snapshot_map *add_rule(struct snapshot *snapshot, const char *name,
				     enum snapshot_kind kind)
{
	struct snapshot_map *map =
		snapshot_add_map(snapshot, name, kind, &(const char *){ "event" }, 1);

	map->of_rule = true;
	return map;
}

static struct series *set(struct snapshot_map *map, const char *event, wide_int value)
{
	struct series *series = snapshot_series(map, &event);

	series->value = value;
	return series;
}

static void add_calls(struct snapshot *snapshot)
{
	struct snapshot_map *map = add_rule(snapshot, "calls", SNAPSHOT_COUNTER);
	char name[32];

	for (int i = 0; i < NEVER_HIT; i++) {
		snprintf(name, sizeof(name), "idle_%d", i);
		set(map, name, 0);
	}
	set(map, "step", 1234567);
	set(map, "huge", UINT64_MAX)->flags = SERIES_OVERFLOW;
	snapshot_detail(map, set(map, "open", 3))->unreadable = 2;
	map->dropped = 17;
	map->keys = map->capacity = map->series.count;

	set(add_rule(snapshot, "free", SNAPSHOT_COUNTER), "free", 0);
	map = add_rule(snapshot, "bytes", SNAPSHOT_COUNTER);
	map->help = "bytes=malloc sum arg0";
	set(map, "malloc", 4096);
	set(add_rule(snapshot, "sqlite_balance", SNAPSHOT_COUNTER), "close", -5)->flags =
		SERIES_UNDERFLOW;
}

static void add_timings(struct snapshot *snapshot)
{
	static struct series_bucket buckets[] = {
		{ 961, 1024, 90 },
		{ 1921, 2048, 9 },
		{ 15361, 16384, 1 },
	};
	struct snapshot_map *map = add_rule(snapshot, "latency", SNAPSHOT_HISTOGRAM);

	map->help = "latency=* time";
	map->unit = SNAPSHOT_NANOSECONDS;
	*snapshot_detail(map, set(map, "handle", 100)) = (struct series_detail){
		.sum = 124000,
		.buckets = buckets,
		.bucket_count = ARRAY_SIZE(buckets),
		.unfinished = 4,
	};
	set(map, "unused", 0);
}

static void add_remarks(struct snapshot *snapshot)
{
	char name[32];

	for (int i = 0; i < TOO_SHORT; i++) {
		snprintf(name, sizeof(name), "tiny_%d", i);
		snapshot_skip(snapshot, name, "too short for a jump");
	}
	snapshot_skip(snapshot, "loop", "a branch lands in \"it\"");
	snapshot_skip(snapshot, "loop", "a branch lands in \"it\"");
	snapshot_unobserved(snapshot, "ldconfig", 3, "statically linked");
	snapshot_note(snapshot, "memcpy", "shares its code with memmove");
}

int main(int argc, char **argv)
{
	struct format_writer writer = { .file = stdout, .stream = argc > 2 };
	long intervals = writer.stream ? strtol(argv[2], NULL, 10) : 1;
	struct snapshot snapshot = { 0 };
	int err = 0;

	while (writer.format + 1 < FORMAT_COUNT &&
	       strcmp(format_names[writer.format], argv[1]) != 0)
		writer.format++;
	add_calls(&snapshot);
	add_timings(&snapshot);
	add_remarks(&snapshot);
	snapshot_select(&snapshot, &(struct snapshot_selection){ .order = SNAPSHOT_BY_VALUE });
	while (!err && intervals--) {
		snapshot.elapsed_ns += 250000000;
		err = format_write(&writer, &snapshot);
	}
	snapshot_free(&snapshot);
	return err ? EXIT_FAILURE : EXIT_SUCCESS;
}
