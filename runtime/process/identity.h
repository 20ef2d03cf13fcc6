/*
 * Which process and thread this is.
 *
 * A child of vfork() or posix_spawn() runs on its parent's thread-local storage. It would find a
 * plausible CPU number there that the kernel does not keep up for it, and its adds would race with
 * that CPU's. So the thread gives up rseq for as long as its storage is lent.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "runtime/libc/system.h"

struct thread_identity {
	uint32_t pid, tid; /* the second holds only while the first does */
	bool is_lent;
	uint8_t is_hidden; /* what it calls, it calls for the runtime; this nests */
	bool had_rseq;
	uintptr_t lent_at; /* the stack pointer of the call that takes it back, or zero for never */
};

extern THREAD_LOCAL struct thread_identity thread_identity;
extern uint32_t *cached_pid; /* zero after a fork */

/* Comes before identity_pid() and identity_tid(). Needs the control lock. */
int identity_start(void);

/* Around a call that makes such a child. */
void identity_lend(uintptr_t stack_pointer);
void identity_reclaim(uintptr_t stack_pointer);

/* Around calls of libc that are not to be counted, nor those of a thread that they make. */
void identity_hide(void);
void identity_unhide(void);

/* Keeps a thread that is about to be made off rseq until libc has registered it. */
void identity_prepare_thread(uintptr_t thread_pointer, uintptr_t tid_address);

uint32_t identity_ask_pid(void);
uint32_t identity_tid(void);

static inline uint32_t identity_pid(void)
{
	uint32_t pid = __atomic_load_n(cached_pid, __ATOMIC_RELAXED);

	return pid && !thread_identity.is_lent ? pid : identity_ask_pid();
}
