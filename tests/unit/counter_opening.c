/* What the rest of a program may do while a map is being opened. */
#include "tests/unit/counter_support.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#define LIVE_CLOSES 3 /* of the directory, of the descriptor with the locks, and of the other */

/* The library's descriptors are all open when it closes one, so that is where tests step in. */
static _Thread_local void (*before_close)(void);

int __real_close(int fd);
int __wrap_close(int fd);

int __wrap_close(int fd)
{
	if (before_close)
		before_close();
	return __real_close(fd);
}

static struct {
	void (*work)(void);
	int closes_to_pass;
	pthread_t thread;
	long id; /* 0 until it has started, and -1 once it is done */
} rival;

static void *run_rival(void *unused)
{
	__atomic_store_n(&rival.id, syscall(SYS_gettid), __ATOMIC_RELAXED);
	rival.work();
	__atomic_store_n(&rival.id, -1, __ATOMIC_RELAXED);
	return unused;
}

static bool is_asleep(long thread)
{
	char path[64], status[128] = "";
	FILE *file;

	snprintf(path, sizeof(path), "/proc/self/task/%ld/stat", thread);
	file = fopen(path, "re");
	if (!file)
		return false;
	if (!fgets(status, sizeof(status), file))
		*status = 0;
	fclose(file);
	return strstr(status, ") S ");
}

/* Lets the rival get as far as it can. */
static void yield_to_rival(void)
{
	long id;

	if (rival.closes_to_pass--)
		return;
	ck_assert_int_eq(pthread_create(&rival.thread, NULL, run_rival, NULL), 0);
	while ((id = __atomic_load_n(&rival.id, __ATOMIC_RELAXED)) >= 0 && !is_asleep(id))
		sched_yield();
}

static struct tally_map *open_level(void)
{
	return open_map("level", OPTIONS(.kind = TALLY_LIVE_GAUGE));
}

static struct tally_map *open_level_against(void (*work)(void), int closes_to_pass)
{
	struct tally_map *map;

	tally_map_close(open_level());
	rival.work = work;
	rival.closes_to_pass = closes_to_pass;
	before_close = yield_to_rival;
	map = open_level();
	before_close = NULL;
	ck_assert_int_lt(rival.closes_to_pass, 0);
	pthread_join(rival.thread, NULL);
	return map;
}

static void set_level(void)
{
	tally_gauge_set(tally_gauge(open_level(), KEY("x")), 10);
}

START_TEST(threads_that_open_a_live_gauge_at_once_have_one_share)
{
	struct tally_map *map = open_level_against(set_level, _i);

	tally_gauge_set(tally_gauge(map, KEY("x")), 1);
	ck_assert_str_eq(text_of(map, 0), "x=1");
}

static pid_t child;

static void fork_child(void)
{
	child = fork();
	if (child == 0) {
		pause();
		_exit(0);
	}
}

START_TEST(a_fork_during_opening_does_not_keep_the_parents_share_alive)
{
	struct tally_map *map = open_level_against(fork_child, _i), *found;
	int64_t left;

	ck_assert_int_gt(child, 0);
	tally_gauge_set(tally_gauge(map, KEY("x")), 1);
	tally_map_close(map);
	left = tally_map_find(NULL, "level", &found) ?: totals_of(found, 0).counted;
	kill_child(child);
	ck_assert_int_eq(left, 0);
}

static void fork_briefly(int signal_number)
{
	(void)signal_number;
	child = fork();
	if (child == 0)
		_exit(0);
}

static void raise_signal(void)
{
	if (rival.closes_to_pass-- == 0)
		raise(SIGUSR1);
}

START_TEST(a_signal_handler_may_fork_during_opening)
{
	tally_map_close(open_level());
	signal(SIGUSR1, fork_briefly);
	rival.closes_to_pass = _i;
	before_close = raise_signal;
	open_level();
	expect_success(child);
}

static int messages;

static void note(const char *message)
{
	messages += strstr(message, "Too many open files") != NULL;
}

static void count_refusal(void)
{
	TALLY_INC("refusals");
}

START_TEST(a_site_that_finds_no_descriptor_counts_once_there_is_one)
{
	struct rlimit limit;

	getrlimit(RLIMIT_NOFILE, &limit);
	tally_set_log(note);
	setrlimit(RLIMIT_NOFILE, &(struct rlimit){ 0, limit.rlim_max });
	count_refusal();
	count_refusal();
	setrlimit(RLIMIT_NOFILE, &limit);
	count_refusal();
	count_refusal();
	ck_assert_int_eq(messages, 1);
	ck_assert_str_eq(text_of(open_map("refusals", OPTIONS(.labels = "")), 0), "=2");
}

static int writes_taken;

static void write_to_standard_descriptors(void)
{
	for (int fd = 0; fd <= STDERR_FILENO; fd++)
		writes_taken += write(fd, "stray output", 12) >= 0 || errno != EBADF;
}

START_TEST(output_to_a_closed_descriptor_reaches_no_map)
{
	struct tally_map *found, *unnamed;
	int fd;

	for (fd = 0; fd <= STDERR_FILENO; fd++)
		close(fd);
	before_close = write_to_standard_descriptors;
	set_level();
	ck_assert_int_eq(tally_map_find(NULL, "level", &found), 0);
	ck_assert_int_eq(tally_map_create_unnamed(NULL, &fd, &unnamed), 0);
	write_to_standard_descriptors();
	ck_assert_int_eq(writes_taken, 0);
	ck_assert_str_eq(text_of(found, 0), "x=10");
	for (fd = 0; fd <= STDERR_FILENO; fd++)
		ck_assert_int_eq(fcntl(fd, F_GETFD), -1);
}

/* As when another thread, which was opening a map too, takes its fillers away. */
static void vacate_once(void)
{
	if (rival.closes_to_pass-- == 0)
		__real_close(STDOUT_FILENO);
	writes_taken += write(STDOUT_FILENO, "stray output", 12) > 0;
}

START_TEST(a_descriptor_that_falls_vacant_during_opening_spoils_no_map)
{
	struct tally_map *found;

	ck_assert_int_eq(dup2(open("/", O_PATH), STDOUT_FILENO), STDOUT_FILENO);
	rival.closes_to_pass = _i;
	before_close = vacate_once;
	set_level();
	before_close = NULL;
	ck_assert_int_eq(tally_map_find(NULL, "level", &found), 0);
	ck_assert_str_eq(text_of(found, 0), "x=10");
}

void add_tests(TCase *tests)
{
	tcase_add_loop_test(tests, threads_that_open_a_live_gauge_at_once_have_one_share, 0,
			    LIVE_CLOSES);
	tcase_add_loop_test(tests, a_fork_during_opening_does_not_keep_the_parents_share_alive, 0,
			    LIVE_CLOSES);
	tcase_add_loop_test(tests, a_signal_handler_may_fork_during_opening, 0, LIVE_CLOSES);
	tcase_add_test(tests, a_site_that_finds_no_descriptor_counts_once_there_is_one);
	tcase_add_test(tests, output_to_a_closed_descriptor_reaches_no_map);
	tcase_add_loop_test(tests, a_descriptor_that_falls_vacant_during_opening_spoils_no_map, 0,
			    6);
}
