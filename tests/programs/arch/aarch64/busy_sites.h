/* The part of busy_sites.c that is for aarch64. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <ucontext.h>

#include "values.h"

/* A thread that waits in it is about to run its return, with its entry just behind. */
long bare_read(int fd, void *buffer, size_t size);
__asm__(".text\n.p2align 4\n.globl bare_read\n.type bare_read, @function\nbare_read:\n"
	".cfi_startproc\nmov x8, #63\nsvc #0\nret\n.cfi_endproc\n"
	".size bare_read, . - bare_read\n");

/* A thread cannot step itself here. Nor can it stop inside a jump, which is one instruction. */
static inline bool set_stepping(ucontext_t *context, bool is_on)
{
	(void)context;
	(void)is_on;
	return false;
}
