/* How each hard_sites.S declares its functions. */

	.macro helper name
	.globl \name
	.type \name, @function
\name:
	.cfi_startproc
	.endm

	.macro listed name
	.pushsection .rodata.names, "a"
.Lname\@:
	.asciz "\name"
	.section .data.rel.ro.sites, "aw"
	.quad .Lname\@, \name
	.popsection
	.endm

	/* Follows whatever is before it, with no padding. */
	.macro packed name
	listed \name
	helper \name
	.endm

	.macro function name
	.p2align 4
	packed \name
	.endm

	.macro end name
	.cfi_endproc
	.size \name, . - \name
	.endm

	.macro pointers name, targets:vararg
	.pushsection .data.rel.ro, "aw"
	.p2align 3
\name:
	.quad \targets, 0
	.popsection
	.endm
