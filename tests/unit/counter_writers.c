/* Writers that race, migrate, fork, and take signals. */
#include "libcounter/layout.h"
#include "tests/unit/counter_support.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/time.h>
#include <unistd.h>

#define ADDS 2000000
#define MOVES 20
#define WORKERS 4

struct job {
	struct tally_map *map;
	int number;
	int running;
	int64_t intervals;
};

static void add_while_moving(int number, void *context)
{
	struct tally_counter counter = tally_counter_str(((struct job *)context)->map, "x");

	for (int move = 0; move < MOVES; move++) {
		move_to_cpu(number + move);
		for (int i = 0; i < ADDS / MOVES; i++)
			tally_add(counter, 1);
	}
}

START_TEST(migrating_threads_lose_nothing)
{
	struct job job = { .map = open_map("hits", OPTIONS(.sum_step = _i == 2 ? 1000 : 0)) };

	if (_i == 1)
		tally_force_atomics();
	in_threads(WORKERS, add_while_moving, &job);
	ck_assert_int_eq(totals_of(job.map, 0).counted, (int64_t)WORKERS * ADDS);
	ck_assert_int_lt(llabs(tally_counter_estimate(tally_counter_str(job.map, "x")) -
			       (int64_t)WORKERS * ADDS),
			 1000L * (WORKERS + MOVES));
}

static void add_as_process(void *context)
{
	struct job *job = context;

	if (job->number % 2)
		tally_force_atomics();
	add_while_moving(job->number / 2, job);
}

static void expect_exact_from_processes(struct tally_map *map)
{
	struct job job = { .map = map };
	pid_t children[WORKERS];

	for (job.number = 0; job.number < WORKERS; job.number++)
		children[job.number] = start_child(add_as_process, &job);
	for (int i = 0; i < WORKERS; i++)
		expect_success(children[i]);
	ck_assert_int_eq(totals_of(map, 0).counted, (int64_t)WORKERS * ADDS);
}

START_TEST(processes_with_and_without_rseq_share_a_counter)
{
	expect_exact_from_processes(open_map("hits", NULL));
}

START_TEST(the_file_may_have_more_or_fewer_cpus_than_we_see)
{
	expect_exact_from_processes(map_for_cpus(_i ? TALLY_CPUS_MAX : 1));
}

static void add_and_count_down(int number, void *context)
{
	struct job *job = context;

	for (int i = 0; i < ADDS / 4; i++) {
		if (tally_map_options(job->map)->kind == TALLY_HISTOGRAM)
			tally_observe(tally_histogram(job->map, KEY("x")),
				      (uint64_t)i * (uint64_t)number);
		else
			tally_add(tally_counter_int(job->map, i / 100), 1);
	}
	__atomic_sub_fetch(&job->running, 1, __ATOMIC_RELEASE);
}

static void reset_and_scrape(struct job *job)
{
	int64_t scraped = 0;

	while (__atomic_load_n(&job->running, __ATOMIC_ACQUIRE)) {
		struct totals interval = totals_of(job->map, TALLY_READ_RESET);
		int64_t total = totals_of(job->map, TALLY_READ_TOTAL).counted;

		ck_assert_int_ge(interval.counted, 0);
		ck_assert_int_ge(total, scraped);
		scraped = total;
		__atomic_add_fetch(&job->intervals, interval.counted + (int64_t)interval.dropped,
				   __ATOMIC_RELAXED);
	}
}

static void write_or_read(int number, void *context)
{
	if (number < 8)
		add_and_count_down(number, context);
	else
		reset_and_scrape(context);
}

START_TEST(intervals_of_two_resetters_add_up_while_totals_never_fall)
{
	struct job job = { .running = 8 };
	struct totals last;

	job.map = open_map("hits",
			   OPTIONS(.kind = _i ? TALLY_HISTOGRAM : TALLY_COUNTER, .capacity = 4000));
	in_threads(10, write_or_read, &job);
	last = totals_of(job.map, 0);
	ck_assert_int_gt(job.intervals, 0);
	ck_assert_int_eq(job.intervals + last.counted + (int64_t)last.dropped, 2L * ADDS);
}

static void observe_for_ever(void *context)
{
	struct tally_histogram histogram = tally_histogram(context, KEY("x"));

	for (uint64_t state = 0;;)
		tally_observe(histogram, next_random(&state) >> state % 64);
}

START_TEST(a_histograms_count_is_the_sum_of_its_buckets_at_any_time)
{
	struct tally_map *map = open_map("sizes", OPTIONS(.kind = TALLY_HISTOGRAM));
	pid_t child;

	tally_histogram(map, KEY("x"));
	child = start_child(observe_for_ever, map);
	for (int64_t count = 0; count < ADDS;) {
		const struct tally_series *series;
		struct tally_cursor *cursor;

		ck_assert_int_eq(tally_cursor_open(map, 0, &cursor), 0);
		ck_assert_int_eq(tally_cursor_next(cursor, &series), 1);
		count = 0;
		for (size_t i = 0; i < series->bucket_count; i++)
			count += (int64_t)series->buckets[i].count;
		ck_assert_int_eq(count, series->value);
		tally_cursor_close(cursor);
	}
	kill_child(child);
}

static struct tally_map *signalled_map;
static volatile sig_atomic_t signals;

static void count_signal(int number)
{
	int saved_errno = errno = number;

	TALLY_INC("signals");
	tally_add(tally_counter_str(signalled_map, "old"), 1);
	tally_add(tally_counter_int(signalled_map, -1 - signals++), 1);
	if (errno != saved_errno)
		abort();
}

START_TEST(a_signal_handler_counts_in_the_middle_of_counting)
{
	const struct itimerval fast = { { 0, 50 }, { 0, 50 } };
	int64_t rounds = 0;

	signalled_map = open_map("hits", NULL);
	sigaction(SIGALRM, &(struct sigaction){ .sa_handler = count_signal }, NULL);
	setitimer(ITIMER_REAL, &fast, NULL);
	for (; signals < 2000; rounds++) {
		TALLY_INC("signals");
		tally_add(tally_counter_str(signalled_map, "old"), 1);
		tally_add(tally_counter_int(signalled_map, rounds % 500000), 1);
	}
	setitimer(ITIMER_REAL, &(struct itimerval){ 0 }, NULL);
	ck_assert_int_eq(totals_of(open_map("signals", OPTIONS(.labels = "")), 0).counted,
			 rounds + signals);
	ck_assert_int_eq(value_of(tally_counter_str(signalled_map, "old")), rounds + signals);
	ck_assert_int_eq(totals_of(signalled_map, 0).counted, 2 * (rounds + signals));
}

static void count_while_cancelled(int number, void *context)
{
	(void)number, (void)context;
	pthread_cancel(pthread_self());
	TALLY_INC("first_use");
}

START_TEST(counting_is_no_cancellation_point)
{
	in_threads(1, count_while_cancelled, NULL);
	ck_assert_str_eq(text_of(open_map("first_use", OPTIONS(.labels = "")), 0), "=1");
}

#define FORKS 40
#define FORKED_KEYS 2000

static void add_keys_in_child(void *context)
{
	for (int key = 0; key < FORKED_KEYS; key++)
		tally_add(tally_counter_int(context, 100L * key), 1);
}

static void fork_or_add_keys(int number, void *context)
{
	for (int key = 0; number && key < 100 * FORKED_KEYS; key++)
		tally_add(tally_counter_int(context, key), 1);
	for (int i = 0; !number && i < FORKS; i++)
		expect_success(start_child(add_keys_in_child, context));
}

START_TEST(a_fork_may_interrupt_another_threads_insertion)
{
	struct tally_map *map = open_map("hits", NULL);

	in_threads(2, fork_or_add_keys, map);
	ck_assert_uint_eq(totals_of(map, 0).series, 100UL * FORKED_KEYS);
	ck_assert_int_eq(totals_of(map, 0).counted, (100L + FORKS) * FORKED_KEYS);
}

void add_tests(TCase *tests)
{
	tcase_add_loop_test(tests, migrating_threads_lose_nothing, 0, 3);
	tcase_add_test(tests, processes_with_and_without_rseq_share_a_counter);
	tcase_add_loop_test(tests, the_file_may_have_more_or_fewer_cpus_than_we_see, 0, 2);
	tcase_add_loop_test(tests, intervals_of_two_resetters_add_up_while_totals_never_fall, 0, 2);
	tcase_add_test(tests, a_histograms_count_is_the_sum_of_its_buckets_at_any_time);
	tcase_add_test(tests, a_signal_handler_counts_in_the_middle_of_counting);
	tcase_add_test(tests, counting_is_no_cancellation_point);
	tcase_add_test(tests, a_fork_may_interrupt_another_threads_insertion);
}
