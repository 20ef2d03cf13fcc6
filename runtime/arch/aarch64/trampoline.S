/*
 * From a stub into C and back. The stub has made room for a struct registers, put x0, x1 and x30
 * in it, and a struct hook in x0. The runtime uses no vector registers, so only the general ones
 * need saving.
 */
#include "runtime/arch/aarch64/assembly.h"

#define FRAME (32 * 8)

.macro pairs operation, first, second, rest:vararg
	\operation x\first, x\second, [sp, #\first * 8]
	.ifnb \rest
	pairs \operation, \rest
	.endif
.endm

.macro trampoline name, keep_flags
function \name
	/* Stubs have no unwind information, so a backtrace must end here. */
	.cfi_undefined x30
	sign_return_address
	pairs stp, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19
	pairs stp, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29
	add x1, sp, #FRAME
	str x1, [sp, #31 * 8]
	mov x19, x30
	.if \keep_flags
	mrs x20, nzcv
	.endif

	ldr x2, [x0]
	mov x1, sp
	blr x2

	.if \keep_flags
	msr nzcv, x20
	ldr x20, [sp, #20 * 8]
	.endif
	mov x30, x19
	pairs ldp, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19
	check_return_address
	ret
end \name
.endm

trampoline aarch64_trampoline, 0
trampoline aarch64_trampoline_keeping_flags, 1
