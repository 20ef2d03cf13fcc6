/* A program whose markers have every form of operand. The sites of forms:value give -1 to -14. */

#include "../operands.inc"

.macro value operand
	marker value, "\operand"
.endm

	.text
	.globl main
	.type main, %function
main:
	.cfi_startproc
	sub sp, sp, #32
	.cfi_def_cfa_offset 32
	value "-4@-1"
	mov x0, #-2
	movk x0, #0x1234, lsl 48
	value "-4@x0"
	mov w17, #0xfffd
	value "-2@w17"
	value "-1@#-4"
	mov w16, #0x1fb
	value "-1@x16"
	adrp x1, numbers
	value "-4@[x1, #:lo12:numbers+8]"
	add x1, x1, :lo12:numbers
	mov x2, #3
	value "-4@[x1, x2, lsl 2]"
	add x3, x1, #20
	mov w4, #-1
	value "-4@[x3, w4, sxtw 2]"
	value "-4@[x3]"
	mov x5, #-10
	str x5, [sp, #16]
	value "-8@[sp, 16]"
	mov x8, #-11
	value "-8@x8"
	mrs x6, tpidr_el0
	add x6, x6, #:tprel_hi12:local, lsl #12
	value "-4@[x6, #:tprel_lo12_nc:local]"
	value "-4@[x6, #:tprel_lo12_nc:local+4]"
	mov w5, #-14
	strb w5, [sp, #3]
	movk x2, #1, lsl 32
	value "-1@[sp, w2, uxtw]"

	marker unsigned, "4@w8 1@[sp, #3] 8@x8"
	marker partly, "-4@3 8@[x0, 8]!"
	marker partly, "-4@4 8@9"
	marker vector, "8@d0"
	marker floating, "8f@x0"
	adrp x1, guard
	marker guarded, "2@[x1, :lo12:guard_value]", guard
	ldrh w0, [x1, :lo12:guard]
	add sp, sp, #32
	.cfi_def_cfa_offset 0
	ret
	.cfi_endproc
	.size main, . - main
