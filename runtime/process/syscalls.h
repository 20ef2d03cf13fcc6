/* What the runtime does at the system calls that a patch table hooks, and at its own munmap(). */
#pragma once

#include "runtime/arch/arch.h"

/* For stub_system_call(). */
extern struct hook syscall_before, syscall_after;

/* For the entry of libc's syscall(). */
extern struct hook syscall_requested;

/* For when one of those could not be put in place. */
void syscalls_unwatched(void);
