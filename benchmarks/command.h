/* Running and timing whole commands, with tally or without. */
#pragma once

#include "util/dictionary.h"

struct outcome {
	char output[256]; /* the start of its standard output */
	double wall_ns;
	double cpu_ns; /* with that of its descendants */
};

/* Ends the benchmark if the command fails. */
struct outcome command_run(const char *const *argv);

/* The same, but shows what it wrote to standard error only if it fails. */
struct outcome command_run_quietly(const char *const *argv);

/* The same under `tally stat`, whose report command_counts() then reads. */
struct outcome command_stat(const char *rule, const char *const *argv);

/* Adds up each event's series in `by_event`, unless that is NULL. Gives the total. */
uint64_t command_counts(struct dictionary *by_event, size_t *skipped);

/* A path from the directory of this benchmark, for the caller to free. */
char *command_beside(const char *path);
