/* The part of busy_sites.c that is for x86-64. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <ucontext.h>

#include "values.h"

#define TRAP_FLAG 0x100

/* With no frame, so that its system call is among the bytes that a jump at its entry covers. */
long bare_read(int fd, void *buffer, size_t size);
__asm__(".text\n.p2align 4\n.globl bare_read\n.type bare_read, @function\nbare_read:\n"
	".cfi_startproc\nxor %eax, %eax\nsyscall\nret\n.cfi_endproc\n"
	".size bare_read, . - bare_read\n");

static inline bool set_stepping(ucontext_t *context, bool is_on)
{
	greg_t *flags = &context->uc_mcontext.gregs[REG_EFL];

	*flags = is_on ? *flags | TRAP_FLAG : *flags & ~TRAP_FLAG;
	return true;
}
