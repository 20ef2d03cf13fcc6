/* Running a command with the runtime preloaded, and waiting for it and its descendants. */
#pragma once

#include <signal.h>
#include <stdbool.h>
#include <sys/resource.h>

#include "util/dictionary.h"
#include "util/error.h"

#define RUNTIME_FILE "libtally-preload.so"

struct launch {
	pid_t pid;
	const char *program; /* the command's path, or the shell's for a script without #! */
	int signals;	     /* readable when there is something for launch_update() */

	bool has_ended;
	int exit_status; /* as a shell would give it */
	bool has_descendants;
	bool is_interrupted; /* since it ended */

	/* Children that we had before the command, as a shell leaves us for 2> >(tee log). */
	struct dictionary strangers;

	/* How we were started, and so how the command must be. */
	sigset_t mask;
	struct sigaction on_child;
	struct rlimit descriptors;
};

/* Gives the path, for the caller to free, of a command that the runtime can get into. */
int launch_find(const char *name, char **path, struct error *error);

/* The caller frees the path, after a failure too. */
int launch_find_runtime(char **path, struct error *error);

/* Adds the runtime to our own LD_PRELOAD. */
int launch_preload(struct error *error);

/* Puts the negative errno of a failed exec into words, and returns it. */
int launch_explain(const char *path, int code, struct error *error);

/* Comes first: raises our own limit on descriptors, of which an agent holds many. */
void launch_init(struct launch *launch);

/*
 * From here on, signals that would end us are passed to the command instead, and its orphans
 * become our children.
 */
int launch_start(struct launch *launch, const char *path, char *const *argv,
		 const char *agent_address, struct error *error);

/* In place of that, where there is no command: every such signal is an interruption. */
int launch_nothing(struct launch *launch, struct error *error);

void launch_update(struct launch *launch);

/* Ends a command that has not got past the runtime's constructor. */
void launch_cancel(struct launch *launch);

void launch_close(struct launch *launch);
