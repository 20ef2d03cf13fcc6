/*
 * Borrowing one thread of another process, while the others run on.
 *
 * It may be let go at any step, by our death too, and finds its own way back. SIGCHLD must be
 * blocked. A thread that does not stop in time is let go only when the calling thread ends.
 */
#pragma once

#include "agent/join/arch/context.h"

struct tracee {
	pid_t id;
	int memory; /* its /proc/PID/mem */
	struct context context;
	struct detour detour;
	/* What the frame has replaced: beyond a small stack, that may be anything. */
	uint8_t covered[CONTEXT_FRAME_ROOM];
	size_t frame_size;
	uint64_t scratch; /* memory for arguments, or zero */
	size_t scratch_used;
	bool is_diverted;
	int failure; /* once there is one, calls do nothing and give zero */
};

/* -EAGAIN: job control has stopped it. -ETIMEDOUT: it does not stop. Release it unless it fails. */
int tracee_stop(struct tracee *tracee, pid_t id);

/* Puts it back as it was and lets it go. */
void tracee_release(struct tracee *tracee);

/* Whether it is in a restartable sequence, which the kernel would not know to restart. */
bool tracee_is_in_sequence(const struct tracee *tracee);

/* Readies it for calls, given the address of any of libc's code, and the vDSO's. */
void tracee_divert(struct tracee *tracee, uint64_t libc_code, uint64_t vdso);

#define TRACEE_ARGUMENTS(...) ((const uint64_t[CONTEXT_ARGUMENTS]){ __VA_ARGS__ })
uint64_t tracee_call(struct tracee *tracee, uint64_t function, const uint64_t *arguments);
long tracee_system_call(struct tracee *tracee, long number, const uint64_t *arguments);

/* Copies text into the process, and gives its address there. */
uint64_t tracee_text(struct tracee *tracee, const char *text);

void tracee_read(struct tracee *tracee, uint64_t address, void *bytes, size_t size);
void tracee_write(struct tracee *tracee, uint64_t address, const void *bytes, size_t size);
