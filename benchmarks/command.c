#include "benchmarks/command.h"

#include <err.h>
#include <fcntl.h>
#include <json-c/json.h>
#include <libgen.h>
#include <spawn.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "benchmarks/measure.h"

#define MAX_WORDS 32

char *command_beside(const char *path)
{
	char *self = realpath("/proc/self/exe", NULL), *result;

	if (!self)
		err(EXIT_FAILURE, "/proc/self/exe");
	result = xasprintf("%s/%s", dirname(self), path);
	free(self);
	return result;
}

static const char *scratch_file(char **path, const char *name)
{
	if (!*path)
		*path = xasprintf("%s/%s", measure_scratch_dir(), name);
	return *path;
}

static const char *report_path(void)
{
	static char *path;

	return scratch_file(&path, "report.json");
}

static double ns_of(struct timeval time)
{
	return (double)time.tv_sec * 1e9 + (double)time.tv_usec * 1e3;
}

static struct outcome run(const char *const *argv, bool is_quiet)
{
	static char *path;
	int output =
		open(scratch_file(&path, "output"), O_RDWR | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
	posix_spawn_file_actions_t actions;
	struct outcome outcome = { "", 0, 0 };
	struct rusage usage;
	int status;
	pid_t pid;

	posix_spawn_file_actions_init(&actions);
	posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
	if (is_quiet)
		posix_spawn_file_actions_adddup2(&actions, output, STDERR_FILENO);
	outcome.wall_ns = -measure_clock_ns(CLOCK_MONOTONIC);
	if (posix_spawnp(&pid, argv[0], &actions, NULL, (char *const *)argv, environ) != 0 ||
	    wait4(pid, &status, 0, &usage) != pid)
		errx(EXIT_FAILURE, "cannot run %s", argv[0]);
	outcome.wall_ns += measure_clock_ns(CLOCK_MONOTONIC);
	outcome.cpu_ns = ns_of(usage.ru_utime) + ns_of(usage.ru_stime);
	if (pread(output, outcome.output, sizeof(outcome.output) - 1, 0) < 0)
		err(EXIT_FAILURE, "%s", path);
	if (status != 0)
		errx(EXIT_FAILURE, "%s failed\n%s", argv[0], outcome.output);
	posix_spawn_file_actions_destroy(&actions);
	close(output);
	return outcome;
}

struct outcome command_run(const char *const *argv)
{
	return run(argv, false);
}

struct outcome command_run_quietly(const char *const *argv)
{
	return run(argv, true);
}

struct outcome command_stat(const char *rule, const char *const *argv)
{
	char *tally = command_beside("../tally");
	const char *words[MAX_WORDS] = { tally, "stat", "-o", report_path(), "-e", rule, "--" };
	struct outcome outcome;
	size_t count = 0;

	while (words[++count])
		continue;
	while (*argv && count < MAX_WORDS - 1)
		words[count++] = *argv++;
	outcome = command_run(words);
	free(tally);
	return outcome;
}

static uint64_t add_series(json_object *series, struct dictionary *by_event)
{
	const char *event = json_object_get_string(
		json_object_array_get_idx(json_object_object_get(series, "key"), 0));
	json_object *value = json_object_object_get(series, "value");
	uint64_t count =
		json_object_get_uint64(value ? value : json_object_object_get(series, "count"));

	if (by_event)
		dictionary_add(by_event, event, strlen(event), NULL)->number += count;
	return count;
}

uint64_t command_counts(struct dictionary *by_event, size_t *skipped)
{
	json_object *report = json_object_from_file(report_path()), *map, *series;
	uint64_t total = 0;

	if (!report)
		errx(EXIT_FAILURE, "%s", json_util_get_last_err());
	map = json_object_array_get_idx(json_object_object_get(report, "maps"), 0);
	series = json_object_object_get(map, "series");
	for (size_t i = 0; i < json_object_array_length(series); i++)
		total += add_series(json_object_array_get_idx(series, i), by_event);
	if (skipped)
		*skipped = json_object_array_length(json_object_object_get(report, "skipped"));
	json_object_put(report);
	return total;
}
