/* `tally agent --lttng`: standing where liblttng-ust looks for its user's session daemon. */
#pragma once

#include "agent/daemon/daemon.h"

/* Sets daemon->lttng. Stop it after a failure too. -EADDRINUSE: a session daemon is there. */
int lttng_start(struct daemon *daemon, struct error *error);
void lttng_stop(struct daemon *daemon);

/* The agent's rules have changed. */
void lttng_follow_rules(struct lttng *lttng);
