/*
 * The two variables by which the runtime gets into a program: LD_PRELOAD and the agent's address.
 *
 * A program that starts another without them would lose its counts. So they are *lent*: added at
 * the end of the new environment, and taken out again before the new program can look.
 */
#pragma once

#include <stdbool.h>

/* The last value, as the loader takes it. NULL if it is unset or empty. */
const char *environment_get(char *const *environment, const char *name);

/* Takes back what was lent, and gives the agent's address, or NULL. Comes before the rest. */
const char *environment_claim(char **environment);

/* From now on that address is lent, or with NULL nothing. Gives a copy that lasts, or NULL. */
const char *environment_lend(const char *address);

typedef long environment_user(char **environment, const void *context);

/*
 * Calls `use` with the environment, changed so that it does or does not load the runtime. One
 * that is huge, or has a bad pointer, is passed as it is; and nothing is lent but for `tally stat`.
 * Allocates only on the stack.
 */
long environment_pass(char **environment, bool with_runtime, environment_user *use,
		      const void *context);
