/* Telling our agent what the program has loaded. */
#pragma once

#include "runtime/control/controller.h"
#include "runtime/process/modules.h"

/* Sends the modules that have gone and those that are not yet announced. Takes the control lock. */
int announce_modules(const struct controller *agent);

int announce_program(const struct controller *agent, bool is_late);

/* The rest need the control lock, where there is a listener. */

/* For a new agent, which knows nothing. */
void announce_afresh(void);

void announce_gone(const struct module *module);

/* Takes the modules that are new, which the program is about to wait for. */
void announce_new(void);

/* The wait is over: from now on those may be running, but for any that were deferred. */
void announce_settled(void);
