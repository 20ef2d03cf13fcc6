/* For assembly files: the protections that the compiler gives to C, and the note for them. */
/* clang-format off */

#ifdef __ARM_FEATURE_BTI_DEFAULT
#define FEATURE_BTI 1
#else
#define FEATURE_BTI 0
#endif
#ifdef __ARM_FEATURE_PAC_DEFAULT
#define FEATURE_PAC 2
#else
#define FEATURE_PAC 0
#endif
#define FEATURE_GCS 4 /* every return here matches a call */

.macro function name
	.text
	.globl \name
	.hidden \name
	.type \name, %function
	.p2align 6
\name:
	.cfi_startproc
.endm

.macro end name
	.cfi_endproc
	.size \name, . - \name
.endm

.macro landing_pad
	.if FEATURE_BTI
	hint #34 /* bti c */
	.endif
.endm

/* For a function whose return address may get to the stack. It is a landing pad too. */
.macro sign_return_address
	.if FEATURE_PAC
	hint #25 /* paciasp */
	.else
	landing_pad
	.endif
.endm

.macro check_return_address
	.if FEATURE_PAC
	hint #29 /* autiasp */
	.endif
.endm

	.section .note.GNU-stack, "", %progbits

	.section .note.gnu.property, "a"
	.balign 8
	.long 4, 16, 5 /* NT_GNU_PROPERTY_TYPE_0 */
	.asciz "GNU"
	.long 0xc0000000, 4 /* GNU_PROPERTY_AARCH64_FEATURE_1_AND */
	.long FEATURE_BTI | FEATURE_PAC | FEATURE_GCS, 0
