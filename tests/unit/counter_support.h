/* What the tests of libcounter share. */
#pragma once

#include "libcounter/maps.h"
#include "tests/unit/unit.h"

#include <sys/types.h>

#define OPTIONS(...) (&(struct tally_options){ .size = sizeof(struct tally_options), __VA_ARGS__ })
#define KEY(...) \
	(const char *[]){ __VA_ARGS__ }, sizeof((const char *[]){ __VA_ARGS__ }) / sizeof(char *)

struct tally_map *open_map(const char *name, const struct tally_options *options);

/* An unnamed map as a machine with that many CPUs would make it. */
struct tally_map *map_for_cpus(uint32_t cpus);

/* The path of a map's file, valid until the next call. */
const char *map_path(const char *name);

int64_t value_of(struct tally_counter counter);

struct totals {
	uint64_t series;
	int64_t counted;
	uint64_t dropped;
};

struct totals totals_of(struct tally_map *map, unsigned int how);

/* The series as "a,b=1 c,d=2", valid until the next call. */
const char *text_of(struct tally_map *map, unsigned int how);

/* Pins the thread to the nth of the CPUs that the test started with, counting round. */
int move_to_cpu(int n);

/* Runs `work` in that many threads, which start together and are given their numbers. */
void in_threads(int count, void (*work)(int number, void *context), void *context);

/* Runs `work` in a child, which then exits with 0. */
pid_t start_child(void (*work)(void *context), void *context);
void expect_success(pid_t child);
void kill_child(pid_t child);
