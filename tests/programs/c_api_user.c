/* Uses the C API as programs do, from before main() until after it. It is C and C++ at once. */
#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <tally/tally.h>

#define THREADS 4
#define ROUNDS 50000

static __attribute__((constructor(101))) void early(void)
{
	TALLY_INC("phases_total");
}

static __attribute__((destructor(101))) void late(void)
{
	TALLY_ADD("phases_total", 100);
}

static void *work(void *failure)
{
	struct tally_map *map;

	errno = EDOM;
	tally_map_open("keys_total", NULL, &map);
	for (int i = 0; i < ROUNDS; i++) {
		TALLY_INC("rounds_total");
		tally_add(tally_counter_int(map, i % 10000), 1);
	}
	return errno == EDOM ? NULL : failure;
}

static void use_other_kinds(void)
{
	struct tally_options options = TALLY_OPTIONS_INIT;
	const char *key[] = { "GET", "200" };
	struct tally_map *map;

	options.labels = "method,code";
	options.kind = TALLY_HISTOGRAM;
	tally_map_open("sizes", &options, &map);
	tally_observe(tally_histogram(map, key, 2), 32);
	options.kind = TALLY_GAUGE;
	tally_map_open("level", &options, &map);
	tally_gauge_set(tally_gauge(map, key, 2), -7);
}

int main(void)
{
	pthread_t threads[THREADS];
	int failures = 0;

	for (int i = 0; i < THREADS; i++)
		pthread_create(&threads[i], NULL, work, threads);
	for (int i = 0; i < THREADS; i++) {
		void *failed;

		pthread_join(threads[i], &failed);
		failures += failed != NULL;
	}
	use_other_kinds();
	puts(tally_add_method());
	return failures;
}
