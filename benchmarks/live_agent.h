/* An agent in the scratch directory, and programs under it. A failure ends the benchmark. */
#pragma once

#include <sys/resource.h>
#include <sys/types.h>

#include "agent/daemon/request.h"

/* Starts one with ten rules, of which `work` counts the calls to work(). It ends when we do. */
pid_t live_agent_start(rlim_t descriptors);
void live_agent_stop(pid_t agent);

/* `rule` may be NULL, for none. */
void live_agent_change(enum request_kind kind, const char *rule);

/* Reads and resets. */
int64_t live_agent_total(const char *map);

/* Starts a program that ends when we do. `preload` may be NULL, and `socket` -1. */
pid_t live_spawn(const char *const *argv, const char *preload, int socket);
void live_reap(pid_t pid);

/* Starts benchmarks/resident, and gives the socket that is its input and output. */
pid_t live_resident_start(const char *mode, const char *preload, int *socket);

/* The paths of benchmarks/resident and of the runtime. */
const char *live_resident(void);
const char *live_runtime(void);
