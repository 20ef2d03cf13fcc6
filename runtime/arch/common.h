/* What each machine.h builds on. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/rseq.h>

/* A system call, as the registers hold it at a system call instruction. */
struct arch_syscall {
	long number;
	uintptr_t arguments[6];
};

static inline struct rseq *arch_rseq_area(void)
{
	return (struct rseq *)((char *)__builtin_thread_pointer() + __rseq_offset);
}

/*
 * The text of an asm statement with a restartable sequence. `arm` gives the kernel the descriptor,
 * which is at label 0. A thread that is interrupted in `body` runs `abort`, which the kernel allows
 * only after libc's `signature`.
 */
#define ARCH_SEQUENCE(signature, abort, arm, body) \
	".pushsection __rseq_cs, \"aw\"\n"         \
	".balign 32\n"                             \
	"0: .quad 0, 1f, 2f - 1f, 3f\n"            \
	".popsection\n"                            \
	".pushsection .text.rseq_abort, \"ax\"\n"  \
	".balign 4\n" signature "\n"               \
	"3: " abort "\n"                           \
	".popsection\n" arm "\n"                   \
	"1: " body "\n"                            \
	"2:"
