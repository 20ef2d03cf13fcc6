/* See arch_fuse() in arch.h. */
#include <cet.h>

#define PAGE 4096
#define FUSE_SIZE 32

.macro fuse name, is_whole
	.globl \name
	.hidden \name
	.balign FUSE_SIZE
\name:
	.if \is_whole
	mov (%rdi), %rax
	.else
	xor %eax, %eax /* with the next, as long as the load */
	ret
	.endif
	mov %rax, (%rsi)
	mov $1, %eax
	ret
.endm

	.text
	.balign PAGE
	.type arch_fuse, @function
	.cfi_startproc
	fuse arch_fuse, 0
	.cfi_endproc
	.size arch_fuse, . - arch_fuse
	fuse arch_whole_fuse, 1
	.balign PAGE

.section .note.GNU-stack, "", @progbits
