/*
 * One of several programs, built for different processors, that count into the same maps at once.
 * With a number, it waits for that many to arrive and counts. Without, it prints what it reads.
 */
#include <inttypes.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <tally/tally.h>
#include <unistd.h>

#define THREADS 2
#define ROUNDS 60000
#define KEYS 30000

enum {
	KEYED,
	LARGE,
	FULL,
	QUOTA,
	LEVEL,
	PRESENT,
	SIZES,
	MAPS
};

static const uint64_t bounds[] = { 10, 1000, 1ull << 40 };

static struct {
	const char *name;
	struct tally_options options;
	struct tally_map *map;
} maps[MAPS] = {
	[KEYED] = { "keyed", .options = { .help = "Keys of every length" } },
	[LARGE] = { "large", .options = { .arithmetic = TALLY_SATURATING } },
	[FULL] = { "full", .options = { .capacity = 1, .width = 32, .reserve = 1 } },
	[QUOTA] = { "quota", .options = { .sum_step = 1000 } },
	[LEVEL] = { "level", .options = { .kind = TALLY_GAUGE, .scale = 0.5 } },
	[PRESENT] = { "present", .options = { .kind = TALLY_LIVE_GAUGE } },
	[SIZES] = { "sizes",
		    .options = { .kind = TALLY_HISTOGRAM, .bounds = bounds, .bound_count = 3 } },
};

static void check(int error, const char *what)
{
	if (error < 0) {
		fprintf(stderr, "%s: %s\n", what, tally_strerror(error));
		exit(1);
	}
}

static struct tally_gauge gauge(int map, const char *key)
{
	return tally_gauge(maps[map].map, &key, 1);
}

static void add(int map, const char *key, int64_t amount)
{
	tally_add(tally_counter_str(maps[map].map, key), amount);
}

static void *count(void *unused)
{
	struct tally_histogram sizes = tally_histogram(maps[SIZES].map, &(const char *){ "x" }, 1);

	for (int64_t i = 0; i < ROUNDS; i++) {
		int64_t key = i % KEYS - KEYS / 2;

		TALLY_INC("rounds");
		tally_add(tally_counter_int(maps[KEYED].map, key * key * key), UINT32_MAX);
		/* The first sum goes far past 64 bits, and comes back. */
		add(LARGE, "back", i < ROUNDS / 2 ? INT64_MAX : 1 - INT64_MAX);
		add(LARGE, "below", INT64_MIN);
		add(FULL, "kept", 1);
		add(FULL, "dropped", 3);
		add(QUOTA, "x", 7);
		tally_gauge_set(gauge(LEVEL, "set"), i % 2 ? INT64_MIN + 1 : i);
		tally_observe(sizes, (uint64_t)1 << i % 3 * 21);
	}
	return unused;
}

static void meet(const char *key, int64_t writers)
{
	struct tally_value arrived = { 0 };

	tally_gauge_add(gauge(LEVEL, key), 1);
	while (check(tally_gauge_read(gauge(LEVEL, key), &arrived), key), arrived.value < writers)
		usleep(1000);
}

static void take_part(int64_t writers)
{
	pthread_t threads[THREADS];
	struct tally_value present;

	tally_gauge_set(gauge(PRESENT, "x"), 1);
	meet("began", writers);
	check(tally_gauge_read(gauge(PRESENT, "x"), &present), "present");
	for (int i = 0; i < THREADS; i++)
		check(-pthread_create(&threads[i], NULL, count, NULL), "thread");
	for (int i = 0; i < THREADS; i++)
		pthread_join(threads[i], NULL);
	meet("ended", writers);
	printf("%s %" PRId64 " %" PRId64 "\n", tally_add_method(), present.value,
	       tally_counter_estimate(tally_counter_str(maps[QUOTA].map, "x")));
}

static void print_and_reset(const char *name, struct tally_map *map)
{
	const struct tally_series *series;
	struct tally_cursor *cursor;
	int result = tally_cursor_open(map, TALLY_READ_RESET, &cursor);

	while (result >= 0 && (result = tally_cursor_next(cursor, &series)) > 0)
		printf("%s %s %" PRId64 "\n", name, series->key[0], series->value);
	check(result, name);
	tally_cursor_close(cursor);
}

int main(int argc, char **argv)
{
	for (int i = 0; i < MAPS; i++) {
		maps[i].options.size = sizeof(maps[i].options);
		check(tally_map_open(maps[i].name, &maps[i].options, &maps[i].map), maps[i].name);
		if (argc == 1)
			print_and_reset(maps[i].name, maps[i].map);
	}
	if (argc > 1)
		take_part(atoi(argv[1]));
	return 0;
}
