/* A program whose markers have every form of operand. The sites of forms:value give -1 to -14. */

#include "../operands.inc"

.macro value operand
	marker value, "\operand"
	lea 0x1000(%rsp), %r11
.endm

	.text
	.globl main
	.type main, @function
main:
	.cfi_startproc
	value "-4@$-1"
	movabs $0x12345678fffffffe, %rax
	value "-4@%eax"
	mov $0x1fffd, %r9d
	value "-2@%r9w"
	mov $0x1fc, %esi
	value "-1@%sil"
	mov $0x1fb00, %ecx
	value "-1@%ch"
	value "-4@numbers+8(%rip)"
	value "-4@12+numbers(%rip)"
	lea numbers(%rip), %rdi
	mov $2, %edx
	value "-4@(%rdi,%rdx,8)"
	value "-4@20(%rdi)"
	movq $-10, -128(%rsp)
	value "-8@-128(%rsp)"
	mov $-11, %r8
	value "-8@%r8"
	value "-4@%fs:local@tpoff"
	value "-4@%fs:4+local@tpoff"
	movb $-14, -1(%rsp)
	value "-1@-1(%rsp)"

	marker unsigned, "4@%r8d 1@-1(%rsp) 8@%r8"
	lea 0x1000(%rsp), %r11
	marker partly, "-4@$3 8@%xmm0+?"
	lea 0x1000(%rsp), %r11
	marker partly, "-4@$4 8@$9"
	lea 0x1000(%rsp), %r11
	marker vector, "8@%xmm0"
	lea 0x1000(%rsp), %r11
	marker floating, "8f@%rdi"
	lea 0x1000(%rsp), %r11
	marker guarded, "2@guard_value(%rip)", guard
	movzwl guard(%rip), %eax
	ret
	.cfi_endproc
	.size main, . - main
