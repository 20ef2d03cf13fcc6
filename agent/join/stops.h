/* Moving a thread that we trace from one stop to the next. SIGCHLD must be blocked. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/ptrace.h>
#include <sys/types.h>

#include "util/clock.h"

#define STOP_PATIENCE_NS (1 * NS_PER_SECOND)
#define SIGNAL_BIT(number) ((uint64_t)1 << ((number)-1))

int stop_request(enum __ptrace_request what, pid_t id, uintptr_t address, uintptr_t data);

/* Gets or sets one set of registers. Gives its size. */
long stop_registers(enum __ptrace_request what, pid_t id, unsigned set, void *bytes, size_t size);

int stop_get_signal_mask(pid_t id, uint64_t *mask);
int stop_set_signal_mask(pid_t id, uint64_t mask);

/*
 * These give the status of the stop that it comes to. -ETIMEDOUT: it is still running. The first
 * brings it to where the kernel has yet to decide how an interrupted call goes on. The second lets
 * it run, with a signal or none, until it enters or leaves a system call or has another signal.
 */
int stop_halt(pid_t id, bool is_stopped);
int stop_step(pid_t id, int signal, uint64_t deadline_ns);

/* That which it was about to take, or zero. */
int stop_signal(int status);

bool stop_is_leaving_system_call(pid_t id, int status);
