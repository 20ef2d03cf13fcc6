/*
 * A marker's struct shortcut. The stub calls this as it would x86_trampoline, with a struct
 * marker_hook in rdi, and it goes on to there when the shortcut cannot be taken.
 *
 * The add is a compare-and-swap, so that it never takes a cell past the limit: nothing may be left
 * to do after it, when the shards can be unmapped at any moment.
 */
#include <cet.h>

#include "runtime/arch/shortcut.h"

/* Tries the add for cells of one size, and goes to `otherwise` for another. */
.macro sequence size, value, next, otherwise
	lea .Ldescriptor\size(%rip), %rax
	mov %rax, %fs:RSEQ_DESCRIPTOR(%rdx)
.Lstart\size:
	/* A thread without rseq is not protected, so it must not even look. */
	mov %fs:RSEQ_CPU_ID(%rdx), %eax
	test %eax, %eax
	js .Lcall_hook
	mov HOOK_SHORTCUT(%rdi), %rcx
	mov (%rcx), %rcx /* pairs with the release in choose_shortcut() */
	test %rcx, %rcx
	jz .Lcall_hook
	cmpl $\size, SHORTCUT_CELL_SIZE(%rcx)
	jne \otherwise
	cmp SHORTCUT_CPU_COUNT(%rcx), %eax
	jae .Lcall_hook
	mov SHORTCUT_SHARDS(%rcx), %rdx
	mov (%rdx, %rax, 8), %rdx
	add SHORTCUT_OFFSET(%rcx), %rdx
	mov (%rdx), \value
	cmp SHORTCUT_LIMIT(%rcx), %rax /* unsigned, so a negative cell is above it */
	jae .Lcall_hook
	lea 1(%rax), %rcx
	lock cmpxchg \next, (%rdx)
.Lcommitted\size:
	jne .Lcall_hook
	describe_sequence .Ldescriptor\size, .Lstart\size, .Lcommitted\size, .Lcall_hook, \otherwise
.endm

.macro restore
	pop %rdx
	pop %rcx
	pop %rax
.endm

	.text
	.globl x86_shortcut
	.hidden x86_shortcut
	.type x86_shortcut, @function
	.p2align 6
x86_shortcut:
	.cfi_startproc
	.cfi_undefined rip
	_CET_ENDBR
	push %rax
	push %rcx
	push %rdx
	mov HOOK_RSEQ_OFFSET(%rdi), %rdx
	sequence 8, %rax, %rcx, .Lnarrow
.Ldone:
	restore
	ret
.Lnarrow:
	sequence 4, %eax, %ecx, .Lother
	jmp .Ldone
.Lother:
	jb .Ldone /* a size of 0; else it has become 8 since the first try */
	jmp .Lcall_hook

	/* The signature that libc registered, as the operand of a ud1. */
	.byte 0x0f, 0xb9, 0x3d
	.long 0x53053053
.Lcall_hook:
	restore
	jmp x86_trampoline
	.cfi_endproc
	.size x86_shortcut, . - x86_shortcut

.section .note.GNU-stack, "", @progbits
