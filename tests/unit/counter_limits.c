/* Counting where memory, space or system calls are denied. */
#include "libcounter/lanes.h"
#include "tests/unit/counter_support.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#define KEYS 50000

static void write_file(const char *path, const char *format, unsigned int id)
{
	int fd = open(path, O_WRONLY);

	ck_assert_int_gt(dprintf(fd, format, id), 0);
	close(fd);
}

/* Only this test's process sees it. */
static void mount_small_directory(const char *options)
{
	unsigned int user = geteuid(), group = getegid();

	if (unshare(user ? CLONE_NEWUSER | CLONE_NEWNS : CLONE_NEWNS) != 0)
		skip_test("cannot make a mount namespace");
	if (user) {
		write_file("/proc/self/setgroups", "deny", 0);
		write_file("/proc/self/uid_map", "0 %u 1", user);
		write_file("/proc/self/gid_map", "0 %u 1", group);
	}
	if (mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) != 0 ||
	    mount("small", scratch_dir(), "tmpfs", 0, options) != 0)
		skip_test("cannot mount a tmpfs");
}

/* Answers one system call with `verdict`, and all others with `otherwise`. */
static bool filter_calls(uint32_t number, uint32_t verdict, uint32_t otherwise)
{
	struct sock_filter filter[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, number, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, verdict),
		BPF_STMT(BPF_RET | BPF_K, otherwise),
	};

	return prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
	       prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){ 4, filter }) == 0;
}

static void fail_call(uint32_t number, uint32_t error)
{
	if (!filter_calls(number, SECCOMP_RET_ERRNO | error, SECCOMP_RET_ALLOW))
		skip_test("seccomp is not available");
}

/* Counts once for each key, as the map's kind does, and returns whether errno stayed as it was. */
static bool count_keys(struct tally_map *map, int keys)
{
	errno = EDOM;
	for (int key = 0; key < keys; key++) {
		char buffer[TALLY_DECIMAL_SIZE + 1] = "";
		const char *text = tally_decimal(key, buffer).text;

		if (map->options.kind == TALLY_COUNTER)
			tally_add(tally_counter_str(map, text), 1);
		else if (map->options.kind == TALLY_HISTOGRAM)
			tally_observe(tally_histogram(map, KEY(text)), 1ull << key % 64);
		else
			tally_gauge_add(tally_gauge(map, KEY(text)), 1);
	}
	return errno == EDOM;
}

static void expect_some_dropped_and_none_lost(struct tally_map *map, int keys)
{
	struct totals totals;

	ck_assert(count_keys(map, keys));
	totals = totals_of(map, 0);
	ck_assert_int_gt(totals.counted, 0);
	ck_assert_uint_gt(totals.dropped, 0);
	ck_assert_int_eq(totals.counted + (int64_t)totals.dropped, keys);
}

/* Each kind; a counter on a kernel without MADV_POPULATE_WRITE; a histogram on several nodes. */
START_TEST(a_full_file_system_drops_and_never_faults)
{
	struct tally_map *map;

	mount_small_directory("size=512k,mode=700");
	move_to_cpu(0);
	map = open_map("map",
		       OPTIONS(.kind = _i == 5 ? TALLY_HISTOGRAM : (enum tally_kind)(_i % 4)));
	map->has_arenas = _i == 5;
	if (_i == 4)
		fail_call(SYS_madvise, EINVAL);
	expect_some_dropped_and_none_lost(map, KEYS);
}

/* The key is there, so only the update itself can find that there is no room for its cell. */
START_TEST(a_checked_update_says_whether_it_was_dropped)
{
	struct tally_map *map;
	int64_t counted = 0;

	mount_small_directory("size=16k,mode=700");
	map = open_map("map", OPTIONS(.kind = TALLY_HISTOGRAM));
	for (int i = 0; i < 64 * 4; i++) {
		const char key[] = { (char)('a' + i / 64), 0 };

		counted += tally_observe_checked(tally_histogram(map, KEY(key)), 1ull << i % 63);
	}
	ck_assert_int_gt(counted, 0);
	ck_assert_int_lt(counted, 64L * 4);
	ck_assert_int_eq(totals_of(map, 0).counted, counted);
}

START_TEST(counting_resumes_when_there_is_space_again)
{
	struct tally_map *filler, *map, *none;
	struct tally_cursor *cursor;

	mount_small_directory("size=512k,mode=700");
	ck_assert_int_eq(tally_map_open("large", OPTIONS(.reserve = 1, .capacity = KEYS), &none),
			 -ENOSPC);
	map = open_map("map", NULL);
	count_keys(map, 2000);
	filler = open_map("filler", NULL);
	count_keys(filler, KEYS);
	for (int fd = creat(map_path("rest"), 0600); write(fd, "x", 1) == 1;)
		lseek(fd, getpagesize(), SEEK_CUR);
	ck_assert_int_eq(tally_map_open("new", NULL, &none), -ENOSPC);
	count_keys(map, 4000);
	/* What is left of a larger page may hold the baselines. */
	if (getpagesize() <= 16384)
		ck_assert_int_eq(tally_cursor_open(map, TALLY_READ_RESET, &cursor), -ENOSPC);
	ck_assert_uint_lt(tally_map_keys(map), 4000);

	tally_map_close(filler);
	tally_map_remove("filler");
	count_keys(map, 4000);
	count_keys(map, 4000);
	ck_assert_uint_eq(tally_map_keys(map), 4000);
}

START_TEST(a_small_map_takes_no_huge_page)
{
	struct stat status;

	mount_small_directory("size=16m,mode=700,huge=within_size");
	count_keys(open_map("map", NULL), 1000);
	ck_assert_int_eq(stat(map_path("map"), &status), 0);
	ck_assert_int_lt(status.st_blocks * 512, 1 << 20);
}

START_TEST(a_file_size_limit_raises_no_signal)
{
	struct tally_map *map;
	int err;

	setrlimit(RLIMIT_FSIZE, &(struct rlimit){ 100, 1 << 20 });
	err = tally_map_open("map", NULL, &map);
	setrlimit(RLIMIT_FSIZE, &(struct rlimit){ 1 << 20, 1 << 20 });
	ck_assert_int_eq(err, -EFBIG);
	expect_some_dropped_and_none_lost(open_map("map", NULL), KEYS);
}

static rlim_t address_space_in_use(void)
{
	int fd = open("/proc/self/statm", O_RDONLY);
	char pages[32] = "";

	ck_assert_int_gt(read(fd, pages, sizeof(pages) - 1), 0);
	close(fd);
	return strtoul(pages, NULL, 10) * tally_page_size();
}

START_TEST(address_space_follows_use)
{
	struct rlimit limit = { address_space_in_use() + (3 << 20), RLIM_INFINITY };
	struct tally_map *map;

	skip_if_sanitized("address space cannot be limited");
	setrlimit(RLIMIT_AS, &limit);
	map = open_map("map", NULL);
	expect_some_dropped_and_none_lost(map, KEYS);
	ck_assert_uint_gt(tally_map_keys(map), 5000);
}

/* As under Valgrind. */
START_TEST(a_map_grows_where_it_cannot_be_mapped_again)
{
	struct tally_map *map;

	fail_call(SYS_mremap, EINVAL);
	map = open_map("map", NULL);
	count_keys(map, KEYS);
	ck_assert_int_eq(totals_of(map, 0).counted, KEYS);
}

START_TEST(a_map_is_made_without_proc)
{
	skip_if_sanitized("/proc is needed");
	mount_small_directory("size=512k,mode=700");
	ck_assert_int_eq(mount("none", "/proc", "tmpfs", 0, ""), 0);
	tally_add(tally_counter_str(open_map("map", NULL), "x"), 1);
	ck_assert_str_eq(text_of(open_map("map", NULL), 0), "x=1");
}

static void count_without_system_calls(void *context)
{
	if (!filter_calls(SYS_exit_group, SECCOMP_RET_ALLOW, SECCOMP_RET_KILL_PROCESS))
		_exit(1);
	count_keys(context, 600);
}

START_TEST(a_reserved_map_needs_no_system_call)
{
	struct tally_map *map = open_map(
		"map", OPTIONS(.kind = (enum tally_kind)_i,
			       .capacity = _i == TALLY_HISTOGRAM ? 10 : 550, .reserve = 1));
	struct totals totals;

	skip_if_sanitized("any function may make a system call");
	expect_success(start_child(count_without_system_calls, map));
	totals = totals_of(map, 0);
	ck_assert_uint_eq(totals.series, map->options.capacity);
	ck_assert_uint_eq(totals.dropped, 600 - map->options.capacity);
}

START_TEST(one_key_on_64_cpus_takes_a_few_pages)
{
	struct tally_map *map = map_for_cpus(64);

	tally_counter_str(map, "x");
	for (uint32_t cpu = 0; cpu < 64; cpu++)
		ck_assert_ptr_nonnull(
			tally_lane_claim(map, (struct tally_place){ *map->sheet, 0, 0 }, cpu));
	ck_assert_uint_le(tally_map_bytes(map), tally_round_up(20480, tally_page_size()));
}

START_TEST(on_several_nodes_no_two_cpus_share_a_page_of_a_large_map)
{
	struct tally_map *map = map_for_cpus(3);
	uint8_t owners[4096] = { 0 };

	map->has_arenas = true;
	for (uint32_t i = 0; i < 3 * 100; i++) {
		struct tally_place place = { *map->sheet, 100 + i / 3, 0 };
		char *cells = tally_lane_claim(map, place, i % 3);
		size_t offset = (size_t)(cells - map->window->base);

		for (size_t end = offset + 4096; offset < end; offset += 4095) {
			uint8_t *owner = &owners[offset / tally_page_size()];

			*owner = *owner ? *owner : (uint8_t)(i % 3 + 1);
			ck_assert_uint_eq(*owner, i % 3 + 1);
		}
	}
	ck_assert_uint_lt(tally_map_bytes(map), (uint64_t)2 * 300 * 4096);
}

START_TEST(a_histogram_takes_memory_for_the_buckets_in_use)
{
	struct tally_map *map = open_map("map", OPTIONS(.kind = TALLY_HISTOGRAM));

	move_to_cpu(0);
	for (int key = 0; key < 10000; key++) {
		char buffer[TALLY_DECIMAL_SIZE];
		struct tally_part part = tally_decimal(key, buffer);

		tally_observe(tally_histogram_parts(map, &part, 1), 1000);
		tally_observe(tally_histogram_parts(map, &part, 1), 1000000);
	}
	ck_assert_uint_lt(tally_map_bytes(map), 10000 * (400 + tally_row_length()));
}

void add_tests(TCase *tests)
{
	tcase_add_loop_test(tests, a_full_file_system_drops_and_never_faults, 0, 6);
	tcase_add_test(tests, a_checked_update_says_whether_it_was_dropped);
	tcase_add_test(tests, counting_resumes_when_there_is_space_again);
	tcase_add_test(tests, a_small_map_takes_no_huge_page);
	tcase_add_test(tests, a_file_size_limit_raises_no_signal);
	tcase_add_test(tests, address_space_follows_use);
	tcase_add_test(tests, a_map_grows_where_it_cannot_be_mapped_again);
	tcase_add_test(tests, a_map_is_made_without_proc);
	tcase_add_loop_test(tests, a_reserved_map_needs_no_system_call, 0, 4);
	tcase_add_test(tests, one_key_on_64_cpus_takes_a_few_pages);
	tcase_add_test(tests, on_several_nodes_no_two_cpus_share_a_page_of_a_large_map);
	tcase_add_test(tests, a_histogram_takes_memory_for_the_buckets_in_use);
}
