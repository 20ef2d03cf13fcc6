/* Having a process that is already running count for the agent, and its descendants too. */
#pragma once

#include "agent/agent.h"

struct join {
	pid_t pid;
	int end; /* readable once the process has ended */
};

/*
 * Checks the process without touching it, and gives a path that opens its program, for the caller
 * to free. The id may be a thread's. Close the join after a failure too.
 */
int join_open(struct join *join, pid_t id, char **program, struct error *error);

/*
 * Returns once they all obey the rules. Descendants that cannot be joined are listed as troubles.
 * The agent's role must be AGENT_OF_PROCESS.
 */
int join_start(struct join *join, struct agent *agent, struct error *error);

/* Closes the agent, and waits a moment for the processes to be as they were before. */
void join_end(struct agent *agent);

void join_close(struct join *join);
