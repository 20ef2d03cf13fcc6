/*
 * From a stub into C and back. The stub has stepped over the red zone, pushed rdi and put a
 * struct hook there. The runtime uses no vector registers, so only the general ones need saving,
 * and the stack needs no alignment.
 */
#include <cet.h>

#define SAVED (16 * 8) /* a struct registers */
#define PUSHED_RDI (SAVED + 8)
#define PROGRAM_RSP (PUSHED_RDI + 8 + 128)

.macro trampoline name, keep_flags
	.text
	.globl \name
	.hidden \name
	.type \name, @function
	.p2align 6
\name:
	.cfi_startproc
	/* Stubs have no unwind information, so a backtrace must end here. */
	.cfi_undefined rip
	_CET_ENDBR
	lea -SAVED(%rsp), %rsp
	mov %rax, 0 * 8(%rsp)
	mov %rdx, 1 * 8(%rsp)
	mov %rcx, 2 * 8(%rsp)
	mov %rbx, 3 * 8(%rsp)
	mov %rsi, 4 * 8(%rsp)
	mov PUSHED_RDI(%rsp), %rax
	mov %rax, 5 * 8(%rsp)
	mov %rbp, 6 * 8(%rsp)
	lea PROGRAM_RSP(%rsp), %rax
	mov %rax, 7 * 8(%rsp)
	.irp n, 8, 9, 10, 11, 12, 13, 14, 15
	mov %r\n, \n * 8(%rsp)
	.endr
	.if \keep_flags
	lahf
	seto %al
	mov %eax, %ebx
	.endif

	mov %rsp, %rsi
	call *(%rdi)

	.if \keep_flags
	mov %ebx, %eax
	add $127, %al
	sahf
	mov 3 * 8(%rsp), %rbx
	.endif
	mov 0 * 8(%rsp), %rax
	mov 1 * 8(%rsp), %rdx
	mov 2 * 8(%rsp), %rcx
	mov 4 * 8(%rsp), %rsi
	.irp n, 8, 9, 10, 11
	mov \n * 8(%rsp), %r\n
	.endr
	lea SAVED(%rsp), %rsp
	ret
	.cfi_endproc
	.size \name, . - \name
.endm

trampoline x86_trampoline, 0
trampoline x86_trampoline_keeping_flags, 1

.section .note.GNU-stack, "", @progbits
