/* How tally has the runtime start in a process that is already running. */
#pragma once

/* In the path that is passed to dlopen. The runtime then waits to be called. */
#define ABI_JOIN_PATH_MARK "/././"

/* Before the address in ABI_STAT_VARIABLE: the program counts only while it is connected. */
#define ABI_JOIN_ADDRESS_MARK '*'

/*
 * Starts a thread that connects to the agent. The address has its mark. `path` is the runtime's
 * file, for the programs that the process starts; or empty.
 *
 * -EBUSY: another tally has joined. -EEXIST: the runtime was preloaded, and has an agent of its
 * own. -EAGAIN: no thread can be made. Any other error says why the process cannot change its code.
 */
#define ABI_JOIN_FUNCTION "tally_join"
int tally_join(const char *address, const char *path);

/* The name of that thread, which ends when the agent goes. */
#define ABI_THREAD_NAME "tally"
