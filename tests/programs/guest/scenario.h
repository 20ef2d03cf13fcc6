/* For programs whose first argument picks what they do. */
#pragma once

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>

#define CHECK(condition) ((condition) ? (void)0 : failed(#condition, __LINE__))

#ifdef __clang__
#define COUNTED __attribute__((noinline))
#else
#define COUNTED __attribute__((noipa))
#endif

struct scenario {
	const char *name;
	void (*run)(char **arguments);
};

static inline _Noreturn void failed(const char *condition, int line)
{
	fprintf(stderr, "line %d: %s (%s)\n", line, condition, strerror(errno));
	exit(99);
}

static inline long number(const char *text)
{
	return strtol(text, NULL, 10);
}

static inline void await_success(pid_t child)
{
	int status;

	CHECK(child > 0 && waitpid(child, &status, __WALL) == child && status == 0);
}

static inline int run_scenario(const struct scenario *scenarios, char **argv)
{
	while (scenarios->name && strcmp(scenarios->name, argv[1]) != 0)
		scenarios++;
	CHECK(scenarios->name);
	scenarios->run(argv + 2);
	return 0;
}
