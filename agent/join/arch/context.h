/* A stopped thread's registers, and how to make it do something else and then come back. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>
#include <sys/user.h>

#define CONTEXT_ARGUMENTS 6

struct context {
	struct user_regs_struct general;
	uint64_t signal_mask;
	size_t extended_size;
	uint8_t extended[16 * 1024]; /* floating point, vectors and the like */
};

struct machine_code {
	const char *bytes;
	size_t size;
};

/* To be found in libc: a system call that is followed by a return, and the end of a handler. */
extern const struct machine_code system_call_code, sigreturn_code;

/* To be put in the process: calls a function, and shows its result in a harmless system call. */
extern const struct machine_code caller_code;

/* Where a borrowed thread finds those, and what else it needs. */
struct detour {
	uint64_t system_call, sigreturn, caller;
	uint64_t stack; /* the top of one, for functions */
	uint64_t frame;
};

/* These two leave the signal mask to the caller. */
int context_save(pid_t thread, struct context *context);
int context_restore(pid_t thread, struct context *context);

uint64_t context_pc(const struct context *context);

/* Where the return address is, in a function that has put nothing on the stack. */
uint64_t context_leaf_return(const struct context *context, int memory);

/* The number of the system call that it is coming out of, or -1. */
long context_system_call(const struct context *context);

/* Whether that call was cut short by the stop. */
bool context_was_waiting(const struct context *context);

/* Has a call that the stop made fail with EINTR begin again, unless a handler is to run. */
void context_hide_interruption(pid_t thread, struct context *context);

/* Whether it would refuse to return to an address that no call has pushed. */
bool thread_has_shadow_stack(pid_t thread);

/*
 * Writes a signal frame on the thread's stack, and sets `detour->frame`. Each detour ends by
 * returning through that frame, so the thread restores itself if we are no longer there to do it.
 */
int context_write_frame(const struct context *context, int memory, struct detour *detour);

/*
 * These point the thread at a system call or a function. Each gives the address that it will have
 * come to when it leaves the system call that marks the end, or zero if ptrace fails.
 */
uint64_t detour_to_system_call(pid_t thread, const struct context *context,
			       const struct detour *detour, long number, const uint64_t *arguments);
uint64_t detour_to_function(pid_t thread, const struct context *context,
			    const struct detour *detour, uint64_t function,
			    const uint64_t *arguments);

/* Whether the thread has come to that end, and with what result. */
bool detour_has_ended(pid_t thread, const struct detour *detour, uint64_t end, uint64_t *result);
