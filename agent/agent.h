/* The agent's core: it takes the visits of programs, and has them count for a set of rules. */
#pragma once

#include <tally/abi.h>

#include "agent/catalog.h"

struct agent {
	struct ledger ledger;
	struct catalog catalog;
	struct tally_abi_server *server;
	char *address; /* for ABI_STAT_VARIABLE */
	VECTOR(struct tally_abi_app *) visitors;
};

/*
 * Listens on a new abstract socket, for our own user's programs and for our descendants. The rules
 * must outlast the agent. Close it after a failure too.
 */
int agent_open(struct agent *agent, const struct rule_set *rules,
	       const struct tally_options *settings, struct error *error);
void agent_close(struct agent *agent);

/* Call agent_work() whenever this is readable. It never waits for a program. */
int agent_fd(const struct agent *agent);
void agent_work(struct agent *agent);
