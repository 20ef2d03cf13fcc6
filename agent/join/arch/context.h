/* A stopped thread's registers, and how to make it do something else and then come back. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/syscall.h>
#include <sys/types.h>

#include "abi/arch/registers.h"

#if defined(__x86_64__)
#include "agent/join/arch/x86_64.h"
#elif defined(__aarch64__)
#include "agent/join/arch/aarch64.h"
#endif

#define CONTEXT_ARGUMENTS 6
#define CONTEXT_FRAME_ROOM (sizeof(struct machine_state) + 1024)

struct context {
	struct machine_state machine;
	uint64_t signal_mask;
	long system_call;   /* the number of the one that it is coming out of, or -1 */
	bool was_waiting;   /* that call was cut short by the stop, and is to go on */
	const char *hazard; /* NULL, or what it is doing that could not be put back */
};

struct machine_code {
	const char *bytes;
	size_t size;
};

#define MACHINE_CODE(bytes)              \
	{                                \
		bytes, sizeof(bytes) - 1 \
	}

/* To be found in libc or the vDSO: a system call and a return, and the end of a handler. */
extern const struct machine_code system_call_code, sigreturn_code;

/* To be put in the process: calls a function, and shows its result in a harmless system call. */
extern const struct machine_code caller_code;

/* Where a borrowed thread finds those, and what else it needs. */
struct detour {
	uint64_t system_call, sigreturn, caller;
	uint64_t stack; /* the top of one, for functions */
	uint64_t frame;
};

/* After EINTR. An interrupted close() has let go of its descriptor. */
static inline bool context_may_repeat(long system_call)
{
	return system_call >= 0 && system_call != SYS_close;
}

/*
 * Reads a thread that has just been halted, but for its signal mask. A call that the stop made fail
 * with EINTR is to begin again, unless a handler is to run. -EAGAIN: job control has stopped it.
 */
int context_take(pid_t thread, struct context *context);

/* For a thread that has been halted again. Leaves the signal mask to the caller. */
int context_restore(pid_t thread, struct context *context);

/* Comes last, when it has its own registers. Signals that came meanwhile interrupt its call. */
void context_resume(pid_t thread, const struct context *context);

uint64_t context_pc(const struct context *context);

/* By their DWARF numbers. */
void context_registers(const struct context *context, uint64_t registers[ABI_REGISTER_COUNT]);

/* Whether it would refuse to return to an address that no call has pushed. */
bool thread_has_shadow_stack(pid_t thread);

/*
 * Makes a signal frame for the thread's stack, and sets `detour->frame`. Gives its size,
 * or zero. Each detour ends by returning through that frame, so the thread restores itself if we
 * are no longer there to do it.
 */
size_t context_make_frame(const struct context *context, struct detour *detour,
			  uint8_t bytes[CONTEXT_FRAME_ROOM]);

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
