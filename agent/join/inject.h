/* Starting the runtime in one running process, through ptrace. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "util/error.h"

struct invitation {
	const char *runtime_path;
	const char *address;			/* of the agent */
	bool (*wait)(void *context, pid_t pid); /* between tries; gives whether they are needless */
	void *context;
};

/*
 * If it succeeds, the process is about to connect to the agent. In any case it is no longer traced.
 * The words are a phrase, such as "it is stopped". -ESRCH: it has ended.
 */
int inject_runtime(pid_t pid, const struct invitation *invitation, struct error *error);
