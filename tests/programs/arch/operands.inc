/* What each processor's operands.S shares: the form of a marker, and the data that they name. */

.macro marker name, arguments, semaphore=0
990:	nop
	.pushsection .note.stapsdt, "", "note"
	.balign 4
	.4byte 8, 992f - 991f, 3
	.asciz "stapsdt"
991:	.8byte 990b, base, \semaphore
	.asciz "forms", "\name", "\arguments"
992:	.balign 4
	.popsection
.endm

	.section .stapsdt.base, "a"
base:	.byte 0

	.section .probes, "aw"
guard:	.2byte 5 /* as if others held it too */

	.data
	.type numbers, %object
numbers: .long 0, 0, -6, -7, -8, -9
	.size numbers, . - numbers

	.section .tdata, "awT", %progbits
	.balign 16
	.long 0
	.type local, %object
local:	.long -12, -13
	.size local, . - local

	.type guard_value, %object
	.set guard_value, guard

	.section .note.GNU-stack, "", %progbits
