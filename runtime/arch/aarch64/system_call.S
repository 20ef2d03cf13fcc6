/*
 * A system call clears the predicate registers and all but 128 bits of each vector, and ends
 * streaming mode. A hit may make one in the middle of a loop that uses them, so they are kept here.
 */
#include "runtime/arch/aarch64/assembly.h"

	.arch armv8-a+sve

#define SVCR s3_3_c4_c2_2
#define SMSTART_SM 0xd503437f

.macro predicates operation
	.irp n, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15
	\operation p\n, [sp, #\n, mul vl]
	.endr
.endm

/* They come after the room of three vectors, which holds the predicates and the first-fault one. */
.macro vectors operation
	.irp n, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15
	\operation z\n, [sp, #3 + \n, mul vl]
	.endr
	.irp n, 16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30, 31
	\operation z\n, [sp, #3 + \n, mul vl]
	.endr
.endm

	.bss
	.irp flag, aarch64_has_sve, aarch64_has_sme
	.globl \flag
	.hidden \flag
\flag:	.byte 0
	.endr

function aarch64_system_call
	mov x8, x6
	adrp x9, aarch64_has_sme
	ldrb w9, [x9, :lo12:aarch64_has_sme]
	cbz w9, 1f
	mrs x9, SVCR /* from here on, bit 0 of x9 is set in streaming mode */
	tbnz x9, #0, 2f
1:	adrp x10, aarch64_has_sve
	ldrb w10, [x10, :lo12:aarch64_has_sve]
	cbnz w10, 2f
	svc #0
	ret

2:	mov x10, sp
	.cfi_def_cfa_register x10
	addvl sp, sp, #-32
	addvl sp, sp, #-3
	vectors str
	predicates str
	tbnz x9, #0, 3f
	rdffr p0.b
	str p0, [sp, #16, mul vl]
	svc #0
	ldr p0, [sp, #16, mul vl]
	wrffr p0.b
	b 4f

	/* Each change of mode also resets the floating-point status. */
3:	mrs x11, fpsr
	svc #0
	.inst SMSTART_SM
	msr fpsr, x11

4:	predicates ldr
	vectors ldr
	mov sp, x10
	.cfi_def_cfa_register sp
	ret
end aarch64_system_call
