/*
 * Writers that stop or die. All that others can see of a writer is what it has stored in the file,
 * so a writer is single-stepped, and halted after each instruction that changed the file in turn.
 */
#include "libcounter/view.h"
#include "tests/unit/counter_support.h"

#include <signal.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#define STEPS_MAX 100000
#define SMALL_MAP_BYTES 32768

static void add_when_stepped(void *context)
{
	if (ptrace(PTRACE_TRACEME, 0, NULL, NULL) != 0)
		return;
	raise(SIGSTOP);
	tally_add(tally_counter_str(context, "contested"), 1);
}

static bool has_changed(const struct tally_map *map)
{
	static char before[SMALL_MAP_BYTES];
	size_t size = tally_min(tally_map_bytes(map), sizeof(before));
	bool changed = memcmp(before, map->header, size) != 0;

	memset(before, 0, sizeof(before));
	memcpy(before, map->header, size);
	return changed;
}

/* Returns the writer, halted after that many changes to the file, or 0 if it finished first. */
static pid_t step_writer(struct tally_map *map, int changes)
{
	pid_t writer = start_child(add_when_stepped, map);
	int status, steps = 0;

	waitpid(writer, &status, 0);
	if (!WIFSTOPPED(status))
		skip_test("ptrace is not allowed");
	for (has_changed(map); changes && WIFSTOPPED(status) && steps < STEPS_MAX; steps++) {
		ptrace(PTRACE_SINGLESTEP, writer, NULL, NULL);
		waitpid(writer, &status, 0);
		changes -= has_changed(map);
	}
	ck_assert_int_lt(steps, STEPS_MAX);
	ck_assert(WIFSTOPPED(status) || status == 0);
	return WIFSTOPPED(status) ? writer : 0;
}

/* Every step aborts the restartable sequence. */
START_TEST(an_add_that_is_single_stepped_ends_and_counts_once)
{
	struct tally_map *map = open_map("hits", NULL);

	move_to_cpu(0);
	tally_add(tally_counter_str(map, "contested"), 1);
	ck_assert_int_eq(step_writer(map, STEPS_MAX), 0);
	ck_assert_str_eq(text_of(map, 0), "contested=2");
}

/* The map has room for exactly these keys, so a slot lost or a key doubled shows as a drop. */
static void add_the_rest(struct tally_map *map, int earlier_keys)
{
	tally_add(tally_counter_str(map, "other"), 1);
	tally_add(tally_counter_str(map, "contested"), 1);
	for (int key = 0; key < earlier_keys; key++)
		tally_add(tally_counter_int(map, key), 1);
}

/* Returns whether the writer had more to do. */
static bool halt_writer(int earlier_keys, int changes, bool resume)
{
	struct tally_map *map = open_map("hits", OPTIONS(.capacity = (uint64_t)earlier_keys + 2));
	int64_t counted_by_writer;
	struct totals totals;
	pid_t writer;

	for (int key = 0; key < earlier_keys; key++)
		tally_counter_int(map, key);
	writer = step_writer(map, changes);
	counted_by_writer = totals_of(map, 0).counted;
	if (totals_of(map, 0).series > (uint64_t)earlier_keys)
		ck_assert_ptr_nonnull(strstr(text_of(map, 0), "contested="));
	if (writer && !resume)
		kill_child(writer);
	add_the_rest(map, earlier_keys);
	if (writer && resume) {
		ptrace(PTRACE_DETACH, writer, NULL, NULL);
		expect_success(writer);
		counted_by_writer = 1;
	}
	totals = totals_of(map, 0);
	ck_assert_uint_eq(totals.series, (uint64_t)earlier_keys + 2);
	ck_assert_uint_eq(totals.dropped, 0);
	ck_assert_int_eq(value_of(tally_counter_str(map, "contested")), 1 + counted_by_writer);
	tally_map_close(map);
	tally_map_remove("hits");
	return writer;
}

/* The writer makes the first index, or copies a full one, and then is killed or goes on. */
START_TEST(a_writer_halted_anywhere_blocks_and_confuses_nobody)
{
	int changes = 1;

	skip_if_sanitized("there are too many steps");
	move_to_cpu(0);
	while (halt_writer(_i & 1 ? 24 : 0, changes, _i & 2))
		changes++;
	ck_assert_int_gt(changes, _i & 1 ? 24 : 8);
}

static void count_and_die(void *context)
{
	(void)context;
	for (int i = 0; i < 1000; i++)
		TALLY_INC("work");
	raise(SIGKILL);
}

START_TEST(what_a_killed_process_counted_stays)
{
	waitpid(start_child(count_and_die, NULL), NULL, 0);
	ck_assert_str_eq(text_of(open_map("work", OPTIONS(.labels = "")), 0), "=1000");
}

static int64_t level_of(struct tally_gauge gauge)
{
	struct tally_value value;

	ck_assert_int_eq(tally_gauge_read(gauge, &value), 0);
	return value.value;
}

static void raise_and_wait(void *context)
{
	tally_gauge_add(*(struct tally_gauge *)context, 10);
	raise(SIGSTOP);
}

static pid_t once_stopped(pid_t child)
{
	int status;

	ck_assert_int_eq(waitpid(child, &status, WUNTRACED), child);
	ck_assert(WIFSTOPPED(status));
	return child;
}

START_TEST(only_a_live_gauge_drops_what_the_dead_added)
{
	struct tally_map *map =
		open_map("level", OPTIONS(.kind = _i ? TALLY_LIVE_GAUGE : TALLY_GAUGE));
	struct tally_gauge gauge = tally_gauge(map, KEY("x"));
	struct tally_map *found;
	pid_t first, second;

	tally_gauge_add(gauge, 1);
	first = once_stopped(start_child(raise_and_wait, &gauge));
	second = once_stopped(start_child(raise_and_wait, &gauge));
	ck_assert_int_eq(level_of(gauge), 21);
	kill_child(first);
	ck_assert_int_eq(tally_map_find(NULL, "level", &found), 0);
	ck_assert_str_eq(text_of(found, 0), _i ? "x=11" : "x=21");
	first = once_stopped(start_child(raise_and_wait, &gauge));
	ck_assert_int_eq(level_of(gauge), _i ? 21 : 31);

	/* The children must not keep their parent's share alive. */
	tally_map_close(map);
	ck_assert_str_eq(text_of(found, 0), _i ? "x=20" : "x=31");
	kill_child(first);
	kill_child(second);
	ck_assert_str_eq(text_of(found, 0), _i ? "x=0" : "x=31");
}

START_TEST(a_child_gets_its_own_share_even_without_fork_handlers)
{
	struct tally_gauge gauge =
		tally_gauge(open_map("level", OPTIONS(.kind = TALLY_LIVE_GAUGE)), KEY("x"));
	pid_t child;

	tally_gauge_set(gauge, 1);
	tally_gauge_add(gauge, 1);
	child = _Fork();
	if (child == 0) {
		raise_and_wait(&gauge);
		_exit(0);
	}
	once_stopped(child);
	ck_assert_int_eq(level_of(gauge), 12);
	kill_child(child);
	ck_assert_int_eq(level_of(gauge), 2);
}

static void raise_without_descriptors(void *context)
{
	if (setrlimit(RLIMIT_NOFILE, &(struct rlimit){ 0, 0 }) == 0)
		raise_and_wait(context);
}

START_TEST(a_worker_that_can_no_longer_open_the_file_still_has_a_share)
{
	struct tally_gauge gauge =
		tally_gauge(open_map("level", OPTIONS(.kind = TALLY_LIVE_GAUGE)), KEY("x"));
	pid_t child = once_stopped(start_child(raise_without_descriptors, &gauge));

	ck_assert_int_eq(level_of(gauge), 10);
	kill_child(child);
}

static void open_and_raise(void *context)
{
	struct tally_map *map;

	tally_map_open("level", OPTIONS(.kind = TALLY_LIVE_GAUGE), &map);
	tally_gauge_add(tally_gauge(map, KEY("x")), 1);
	TALLY_INC("workers");
	(void)context;
}

START_TEST(short_lived_workers_leave_nothing_behind)
{
	struct tally_names names;
	struct tally_map *map;
	uint64_t state = 5;

	move_to_cpu(0);
	for (int i = 0; i < 1000; i++) {
		pid_t worker = start_child(open_and_raise, NULL);

		if (i % 2) {
			expect_success(worker);
			continue;
		}
		usleep((useconds_t)(next_random(&state) % 200));
		kill_child(worker);
	}
	ck_assert_int_eq(tally_map_find(NULL, "level", &map), 0);
	ck_assert_str_eq(text_of(map, 0), "x=0");
	ck_assert_uint_le(tally_map_bytes(map), 16384 + 16 * tally_row_length());
	ck_assert_int_ge(totals_of(open_map("workers", OPTIONS(.labels = "")), 0).counted, 500);
	ck_assert_int_eq(tally_list_maps(NULL, &names), 0);
	for (size_t i = 0; i < names.count; i++)
		tally_map_remove(names.names[i]);
	ck_assert_uint_eq(names.count, 2);
	ck_assert_int_eq(rmdir(scratch_dir()), 0);
	tally_names_free(&names);
}

void add_tests(TCase *tests)
{
	tcase_add_test(tests, an_add_that_is_single_stepped_ends_and_counts_once);
	tcase_add_loop_test(tests, a_writer_halted_anywhere_blocks_and_confuses_nobody, 0, 4);
	tcase_add_test(tests, what_a_killed_process_counted_stays);
	tcase_add_loop_test(tests, only_a_live_gauge_drops_what_the_dead_added, 0, 2);
	tcase_add_test(tests, a_child_gets_its_own_share_even_without_fork_handlers);
	tcase_add_test(tests, a_worker_that_can_no_longer_open_the_file_still_has_a_share);
	tcase_add_test(tests, short_lived_workers_leave_nothing_behind);
}
