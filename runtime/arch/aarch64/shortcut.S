/*
 * A marker's struct shortcut. The stub calls this as it would aarch64_trampoline, with a struct
 * marker_hook in x0, and it goes on to there when the shortcut cannot be taken.
 *
 * The add is an exclusive load and store, so that it never takes a cell past the limit: nothing may
 * be left to do after it, when the shards can be unmapped at any moment.
 */
#include "runtime/arch/aarch64/assembly.h"
#include "runtime/arch/shortcut.h"

/* Tries the add for cells of one size, and goes to `otherwise` for another. */
.macro sequence size, value, otherwise
	ldp x1, x2, [x0, #HOOK_SHORTCUT] /* and HOOK_RSEQ_OFFSET */
	mrs x3, tpidr_el0
	add x2, x2, x3
	adrp x3, .Ldescriptor\size
	add x3, x3, :lo12:.Ldescriptor\size
	str x3, [x2, #RSEQ_DESCRIPTOR]
.Lstart\size:
	/* A thread without rseq is not protected, so it must not even look. */
	ldr w2, [x2, #RSEQ_CPU_ID]
	tbnz w2, #31, .Lcall_hook
	/* The addresses of all later loads depend on it. Pairs with the release in choose_shortcut(). */
	ldr x1, [x1]
	cbz x1, .Lcall_hook
	ldp w3, w4, [x1, #SHORTCUT_CPU_COUNT] /* and SHORTCUT_CELL_SIZE */
	cmp w4, #\size
	b.ne \otherwise
	cmp w2, w3
	b.hs .Lcall_hook
	ldp x3, x4, [x1, #SHORTCUT_SHARDS] /* and SHORTCUT_OFFSET */
	ldr x1, [x1, #SHORTCUT_LIMIT]
	ldr x3, [x3, x2, lsl #3]
	add x3, x3, x4
	ldxr \value, [x3]
	cmp x2, x1 /* unsigned, so a negative cell is above it */
	b.hs .Lcall_hook
	add x2, x2, #1
	stxr w1, \value, [x3]
.Lcommitted\size:
	cbnz w1, .Lcall_hook
	describe_sequence .Ldescriptor\size, .Lstart\size, .Lcommitted\size, .Lcall_hook, \otherwise
.endm

.macro restore
	ldp x2, x3, [sp, #2 * 8]
	ldr x4, [sp, #4 * 8]
.endm

function aarch64_shortcut
	.cfi_undefined x30
	landing_pad
	stp x2, x3, [sp, #2 * 8]
	str x4, [sp, #4 * 8]
	sequence 8, x2, .Lnarrow
.Ldone:
	restore
	ret
.Lnarrow:
	sequence 4, w2, .Lother
	b .Ldone
.Lother:
	b.lo .Ldone /* a size of 0; else it has become 8 since the first try */
	b .Lcall_hook

	.inst 0xd428bc00 /* the signature that libc registered, which is a brk */
.Lcall_hook:
	restore
	b aarch64_trampoline
end aarch64_shortcut
