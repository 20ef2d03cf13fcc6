/* Opening, finding and removing maps; who may; and files that are not what they should be. */
#include "libcounter/lanes.h"
#include "libcounter/view.h"
#include "tests/unit/counter_support.h"

#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define NOBODY 65534

static const uint64_t bounds[] = { 1, 2, 3, 3 };

static int try_open(const char *name, const struct tally_options *options)
{
	struct tally_map *map = (struct tally_map *)1;
	int err = tally_map_open(name, options, &map);

	ck_assert(!err == !!map);
	tally_map_close(map);
	return err;
}

START_TEST(bad_names_and_options_are_refused)
{
	static char long_text[TALLY_TEXT_MAX + 2];
	const struct tally_options *bad[] = {
		&(struct tally_options){ 0 },
		OPTIONS(.kind = 4),
		OPTIONS(.arithmetic = 2),
		OPTIONS(.width = 16),
		OPTIONS(.scale = -1),
		OPTIONS(.scale = NAN),
		OPTIONS(.scale = 1.1e100),
		OPTIONS(.scale = 0.9e-100),
		OPTIONS(.capacity = TALLY_CAPACITY_MAX + 1),
		OPTIONS(.labels = "a,,b"),
		OPTIONS(.labels = "a,b,a"),
		OPTIONS(.labels = "a,b,c,d,e,f,g,h,i,j,k,l,m,n,o,p,q"),
		OPTIONS(.help = memset(long_text, 'x', TALLY_TEXT_MAX + 1)),
		OPTIONS(.kind = TALLY_GAUGE, .sum_step = 1),
		OPTIONS(.bounds = bounds, .bound_count = 1),
		OPTIONS(.kind = TALLY_HISTOGRAM, .bound_count = 1),
		OPTIONS(.kind = TALLY_HISTOGRAM, .bounds = bounds, .bound_count = 4),
	};

	for (size_t i = 0; i < sizeof(bad) / sizeof(*bad); i++)
		ck_assert_msg(try_open("map", bad[i]) == -EINVAL && tally_options_problem(bad[i]),
			      "options %zu", i);
	ck_assert_ptr_null(tally_options_problem(NULL));
	ck_assert_str_eq(tally_options_problem(OPTIONS(.capacity = UINT64_MAX)),
			 "the capacity is above 100000000");
	ck_assert_int_eq(try_open(NULL, NULL), -EINVAL);
	ck_assert_int_eq(try_open("", NULL), -EINVAL);
	ck_assert_int_eq(try_open("../map", NULL), -EINVAL);
	ck_assert_int_eq(try_open(long_text, NULL), -ENAMETOOLONG);
	ck_assert_int_eq(rmdir(scratch_dir()), 0);
}

START_TEST(options_from_older_and_newer_headers_work)
{
	struct {
		struct tally_options known;
		uint64_t newer;
	} longer = { { .size = sizeof(longer) }, 0 };
	struct tally_options shorter = { .size = offsetof(struct tally_options, labels),
					 .labels = "," };

	ck_assert_int_eq(try_open("map", &shorter), 0);
	ck_assert_int_eq(try_open("map", &longer.known), 0);
	longer.newer = 1;
	ck_assert_int_eq(try_open("map", &longer.known), -EINVAL);
}

START_TEST(a_name_keeps_its_meaning)
{
	/* With the map open, and with it closed. */
	struct tally_map *map = open_map("map", OPTIONS(.labels = "a,b"));

	if (_i)
		tally_map_close(map);
	ck_assert_int_eq(try_open("map", OPTIONS(.labels = " a , b", .help = "x", .capacity = 1)),
			 0);
	ck_assert_int_eq(try_open("map", OPTIONS(.labels = "b,a")), -EEXIST);
	ck_assert_int_eq(try_open("map", OPTIONS(.labels = "a,b", .kind = TALLY_GAUGE)), -EEXIST);
	ck_assert_int_eq(try_open("map", OPTIONS(.labels = "a,b", .width = 32)), -EEXIST);
	ck_assert_int_eq(try_open("map", OPTIONS(.labels = "a,b", .arithmetic = TALLY_SATURATING)),
			 -EEXIST);
	ck_assert_int_eq(try_open("map", OPTIONS(.labels = "a,b", .reserve = 1)), -EEXIST);
	open_map("sizes", OPTIONS(.kind = TALLY_HISTOGRAM, .bounds = bounds, .bound_count = 2));
	ck_assert_int_eq(try_open("sizes", OPTIONS(.kind = TALLY_HISTOGRAM, .bounds = bounds + 1,
						   .bound_count = 2)),
			 -EEXIST);
}

START_TEST(maps_are_listed_and_describe_themselves)
{
	const struct tally_options *found;
	struct tally_names list;
	struct tally_map *map;
	size_t count;

	open_map("b.c", OPTIONS(.kind = TALLY_HISTOGRAM, .labels = "x, y", .help = "Help.",
				.scale = 0.5, .bounds = bounds, .bound_count = 3));
	open_map("b", NULL);
	ck_assert_int_eq(tally_list_maps(scratch_dir(), &list), 0);
	ck_assert_uint_eq(list.count, 2);
	ck_assert_str_eq(list.names[0], "b");
	ck_assert_int_eq(tally_map_find(scratch_dir(), list.names[1], &map), 0);
	found = tally_map_options(map);
	ck_assert(found->kind == TALLY_HISTOGRAM && found->scale == 0.5 && found->width == 64);
	ck_assert(found->capacity == 1000000 && found->bound_count == 3 && found->bounds[2] == 3);
	ck_assert_str_eq(found->help, "Help.");
	ck_assert_str_eq(tally_map_labels(map, &count)[1], "y");
	ck_assert_uint_eq(count, 2);
	tally_map_release(map);
	tally_names_free(&list);
	ck_assert_int_eq(tally_map_find(NULL, "none", &map), -ENOENT);
}

START_TEST(an_old_handle_never_adds_to_a_new_map)
{
	struct tally_counter old = tally_counter_str(open_map("map", NULL), "x");
	struct tally_map *map;

	ck_assert_int_eq(tally_map_remove("map"), 0);
	ck_assert_int_eq(tally_map_remove("map"), -ENOENT);
	map = open_map("map", NULL);
	tally_add(tally_counter_str(map, "x"), 1);
	tally_add(old, 10);
	ck_assert_str_eq(text_of(map, 0), "x=1");
}

static void open_many(int number, void *context)
{
	(void)number, (void)context;
	for (int i = 0; i < 300; i++) {
		struct tally_map *map;
		char name[16];

		snprintf(name, sizeof(name), "map%d", i);
		tally_map_open(name, NULL, &map);
		tally_add(tally_counter_str(map, "x"), 1);
		if (i % 2)
			tally_map_close(map);
	}
}

static int open_descriptors(void)
{
	int count = 0;

	for (int fd = 0; fd < 1024; fd++)
		count += fcntl(fd, F_GETFD) >= 0;
	return count;
}

START_TEST(racing_creators_get_the_same_complete_map_and_keep_no_descriptor)
{
	int descriptors = open_descriptors();

	in_threads(4, open_many, NULL);
	ck_assert_int_eq(open_descriptors(), descriptors);
	for (int i = 0; i < 300; i++) {
		char name[16];

		snprintf(name, sizeof(name), "map%d", i);
		ck_assert_str_eq(text_of(open_map(name, NULL), 0), "x=4");
	}
}

static mode_t mode_of(const char *path)
{
	struct stat status;

	ck_assert_int_eq(stat(path, &status), 0);
	return status.st_mode & ALLPERMS;
}

START_TEST(a_new_directory_and_its_maps_are_private_whatever_the_umask)
{
	rmdir(scratch_dir());
	umask(_i ? 0777 : 0);
	open_map("map", NULL);
	ck_assert_uint_eq(mode_of(scratch_dir()), 0700);
	ck_assert_uint_eq(mode_of(map_path("map")), 0600);
}

START_TEST(a_directory_that_others_control_is_refused)
{
	chmod(scratch_dir(), 0777);
	ck_assert_int_eq(try_open("map", NULL), -EPERM);
	chmod(scratch_dir(), 0755);
	ck_assert_int_eq(try_open("map", NULL), 0);
	if (chown(map_path("map"), NOBODY, NOBODY) != 0)
		skip_test("needs root");
	ck_assert_int_eq(try_open("map", NULL), -EPERM);
	ck_assert_int_eq(chown(scratch_dir(), NOBODY, NOBODY), 0);
	ck_assert_int_eq(try_open("new", NULL), -EPERM);
}

START_TEST(only_the_named_group_may_read_and_nobody_else_write)
{
	struct group *group = getgrgid(NOBODY);
	struct tally_cursor *cursor;
	struct tally_map *map;

	skip_if_sanitized("a process cannot change its user");
	if (geteuid() != 0 || !group)
		skip_test("needs root");
	tally_add(tally_counter_str(open_map("private", NULL), "x"), 1);
	setenv("TALLY_GROUP", "no such group", 1);
	ck_assert_int_eq(try_open("shared", NULL), -ESRCH);
	setenv("TALLY_GROUP", _i ? group->gr_name : "65534", 1);
	tally_add(tally_counter_str(open_map("shared", NULL), "x"), 1);

	ck_assert_int_eq(
		chdir(scratch_dir()) | setgroups(0, NULL) | setegid(NOBODY) | seteuid(NOBODY), 0);
	ck_assert_int_eq(tally_map_find(".", "private", &map), -EACCES);
	ck_assert_int_eq(tally_map_remove_from(".", "shared"), -EACCES);
	ck_assert_int_eq(tally_map_find(".", "shared", &map), 0);
	ck_assert(!tally_map_is_writable(map));
	tally_add(tally_counter_str(map, "x"), 1);
	tally_add(tally_counter_str(map, "new"), 1);
	ck_assert_int_eq(tally_map_clear(map), -EACCES);
	ck_assert_int_eq(tally_cursor_open(map, TALLY_READ_RESET, &cursor), -EACCES);
	ck_assert_str_eq(text_of(map, 0), "x=1");
}

START_TEST(an_unnamed_map_is_sealed)
{
	struct tally_map *map;
	int fd;

	ck_assert_int_eq(tally_map_create_unnamed(NULL, &fd, &map), 0);
	ck_assert_int_eq(ftruncate(fd, 0), -1);
	ck_assert_int_eq(errno, EPERM);
}

static void overwrite(const char *name, off_t offset, const void *bytes, size_t size)
{
	int fd = open(map_path(name), O_WRONLY | O_CREAT, 0600);

	if (pwrite(fd, bytes, size, offset) != (ssize_t)size)
		ck_abort_msg("cannot write to the map");
	close(fd);
}

START_TEST(files_that_are_not_our_maps_are_refused_with_a_reason)
{
	struct tally_map *map;

	overwrite("empty", 0, "", 0);
	ck_assert_int_eq(try_open("empty", NULL), -EBADMSG);
	mkfifo(map_path("fifo"), 0600);
	ck_assert_int_eq(tally_map_find(NULL, "fifo", &map), -EBADMSG);
	try_open("newer", NULL);
	overwrite("newer", offsetof(struct tally_description, version), "\2", 1);
	ck_assert_int_eq(try_open("newer", NULL), -EPROTONOSUPPORT);
	try_open("altered", NULL);
	overwrite("altered", sizeof(struct tally_header), "K", 1);
	ck_assert_int_eq(tally_map_find(NULL, "altered", &map), -EBADMSG);
	try_open("short", NULL);
	ck_assert_int_eq(truncate(map_path("short"), 8192), 0);
	ck_assert_int_eq(try_open("short", NULL), -EBADMSG);
}

/* Returns how the pass ended. */
static int read_all(struct tally_map *map, unsigned int how)
{
	const struct tally_series *series;
	struct tally_cursor *cursor;
	int result = tally_cursor_open(map, how, &cursor);

	while (result >= 0 && (result = tally_cursor_next(cursor, &series)) > 0)
		;
	tally_cursor_close(cursor);
	return result;
}

START_TEST(a_reader_survives_truncation)
{
	struct tally_map *map = open_map("map", NULL);
	const struct tally_series *series;
	struct tally_cursor *cursor;
	int result;

	for (int key = 0; key < 20000; key++)
		tally_add(tally_counter_int(map, key), 1);
	tally_map_close(map);
	ck_assert_int_eq(tally_map_find(NULL, "map", &map), 0);
	ck_assert_int_eq(tally_cursor_open(map, TALLY_READ_RESET, &cursor), 0);
	ck_assert_int_eq(truncate(map_path("map"), 150000L * _i), 0);
	while ((result = tally_cursor_next(cursor, &series)) > 0)
		;
	ck_assert_int_eq(result, -EBADMSG);
	ck_assert_int_eq(read_all(map, 0), -EBADMSG);
	tally_cursor_close(cursor);
	tally_map_release(map);
}

START_TEST(a_damaged_count_of_keys_hides_no_series)
{
	struct tally_map *map = open_map("map", NULL);

	for (int key = 0; key < 10; key++)
		tally_counter_int(map, key);
	map->header->newest = 0;
	ck_assert_int_eq(read_all(map, 0), -EBADMSG);
}

static tally_ref shared_lane_ref(struct tally_map *map, enum tally_shared_lane lane)
{
	char *cells = tally_lane_claim(map, (struct tally_place){ *map->sheet, 0, 0 },
				       tally_shared_lane(map, lane));

	return (tally_ref)((cells - map->window->base) / TALLY_REF_UNIT);
}

START_TEST(a_box_on_its_own_cell_holds_no_writer)
{
	struct tally_map *map = open_map("map", OPTIONS(.kind = TALLY_GAUGE));
	struct tally_gauge gauge = tally_gauge(map, KEY("x"));

	map->header->spare_boxes = (uint64_t)shared_lane_ref(map, TALLY_LANE_GLOBAL) << 32 | 1;
	tally_gauge_set(gauge, INT64_MAX - 1);
	ck_assert_uint_eq(totals_of(map, 0).dropped, 1);
}

START_TEST(lanes_that_coincide_hold_no_writer)
{
	struct tally_map *map = open_map("map", OPTIONS(.sum_step = 1));
	struct tally_counter counter = tally_counter_str(map, "x");
	tally_ref ref = shared_lane_ref(map, TALLY_LANE_ESTIMATE);
	struct tally_tables tables;

	tally_add(counter, 1);
	tally_tables_find(map, (struct tally_place){ *map->sheet, 0, 0 }, 0, &tables);
	for (uint32_t lane = 0; lane < TALLY_SHARED_LANES; lane++)
		((tally_ref *)tables.cells)[tally_shared_lane(map, lane)] = ref;
	map->header->lanes_in_use[2 * map->cpus % TALLY_LANE_BITS / 64] = UINT64_MAX;
	/* So that the word is even, and no box, once the crossing has been counted. */
	*(uint64_t *)tally_at(map, ref, sizeof(uint64_t)) = 1;
	tally_add(counter, 1);
	ck_assert_int_lt(value_of(counter), 10000);
}

static void use_map(struct tally_map *map, int keys)
{
	for (int key = 0; key < keys; key++) {
		const char text[] = { (char)('0' + key), 0 };

		if (map->options.kind == TALLY_COUNTER)
			tally_add(tally_counter_str(map, text), key % 8 ? 1 : INT64_MAX);
		else if (map->options.kind == TALLY_HISTOGRAM)
			tally_observe(tally_histogram(map, KEY(text)), (uint64_t)key % 3 * 10);
		else
			(key % 2 ? tally_gauge_add : tally_gauge_set)(tally_gauge(map, KEY(text)),
								      1);
	}
}

/* Words that are in use get random bits, small numbers, or the refs of other things. */
static void damage(struct tally_map *map, uint64_t *state)
{
	uint32_t *words = (uint32_t *)map->header;
	uint64_t count = map->header->used / sizeof(*words);

	for (int hits = 0; hits < 4;) {
		uint64_t random = next_random(state), place = next_random(state) % count;
		uint32_t choices[] = { (uint32_t)random, (uint32_t)random % 2048,
				       words[random % count], words[place] ^ 1u << random % 32 };

		if (words[place] || random % 64 == 0) {
			words[place] = choices[random >> 62];
			hits++;
		}
	}
}

START_TEST(garbage_neither_crashes_nor_holds_writers_or_readers)
{
	const struct tally_options *options = OPTIONS(.kind = (enum tally_kind)_i, .capacity = 60,
						      .sum_step = _i == TALLY_COUNTER ? 2 : 0);
	uint64_t state = (uint64_t)_i;
	int noticed = 0;

	for (int round = 0; round < 1000; round++) {
		struct tally_map *map = open_map("map", options), *fresh;

		use_map(map, 20);
		read_all(map, TALLY_READ_RESET);
		if (tally_map_find(NULL, "map", &fresh) != 0)
			ck_abort_msg("cannot find the map");
		damage(map, &state);
		noticed += read_all(fresh, TALLY_READ_PER_CPU) == -EBADMSG;
		use_map(fresh, 70);
		use_map(map, 70);
		tally_map_clear(fresh);
		tally_map_release(fresh);
		tally_map_close(map);
		tally_map_remove("map");
	}
	ck_assert_int_gt(noticed, 100);
}

void add_tests(TCase *tests)
{
	tcase_add_test(tests, bad_names_and_options_are_refused);
	tcase_add_test(tests, options_from_older_and_newer_headers_work);
	tcase_add_loop_test(tests, a_name_keeps_its_meaning, 0, 2);
	tcase_add_test(tests, maps_are_listed_and_describe_themselves);
	tcase_add_test(tests, an_old_handle_never_adds_to_a_new_map);
	tcase_add_test(tests, racing_creators_get_the_same_complete_map_and_keep_no_descriptor);
	tcase_add_loop_test(tests, a_new_directory_and_its_maps_are_private_whatever_the_umask, 0,
			    2);
	tcase_add_test(tests, a_directory_that_others_control_is_refused);
	tcase_add_loop_test(tests, only_the_named_group_may_read_and_nobody_else_write, 0, 2);
	tcase_add_test(tests, an_unnamed_map_is_sealed);
	tcase_add_test(tests, files_that_are_not_our_maps_are_refused_with_a_reason);
	tcase_add_loop_test(tests, a_reader_survives_truncation, 0, 3);
	tcase_add_test(tests, a_damaged_count_of_keys_hides_no_series);
	tcase_add_test(tests, a_box_on_its_own_cell_holds_no_writer);
	tcase_add_test(tests, lanes_that_coincide_hold_no_writer);
	tcase_add_loop_test(tests, garbage_neither_crashes_nor_holds_writers_or_readers, 0, 4);
}
