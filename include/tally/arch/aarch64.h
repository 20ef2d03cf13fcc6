/* Part of <tally/tally.h>: the per-CPU add as a restartable sequence, on libc's rseq area. */
#pragma once

#define TALLY_HAS_SEQUENCE 1

/* As in <sys/rseq.h>, which would bring kernel headers into every program. */
extern const ptrdiff_t tally_rseq_offset __asm__("__rseq_offset");

/*
 * The kernel sends a thread that is interrupted between labels 1 and 2 to label 6, so the store
 * that ends the sequence happens on the CPU whose cell it is, with nothing in between. cpu_id is
 * negative, and so out of range, in a thread without rseq. A cell never wraps: the library takes
 * an amount that does not fit.
 *
 * There is no barrier: the address of each load comes from the one before, and a stale length or
 * entry of the row is zero, which calls the library. The thread pointer is read here because a
 * compiler would keep it across a call, after which a coroutine may be in another thread.
 *
 * A conditional branch reaches only 1 MiB, so label 4 is inline. No branch is indirect, so BTI
 * needs no landing pad, and a linker's veneer would use the same two scratch registers as we do.
 *
 * rseq_cs must not outlive the module that holds the descriptor, so both ways out clear it, as the
 * kernel does for label 6. The "?" flag keeps our sections in the group of an inline C++ function,
 * to be discarded with it.
 */
TALLY_INLINE int tally_try_add(struct tally_counter counter, int64_t amount)
{
	__asm__ __inline__ goto(".pushsection __rseq_cs, \"aw?\"\n\t"
				".balign 32\n"
				"3:\t.long 0, 0\n\t"
				".quad 1f, 2f - 1f, 6f\n\t"
				".popsection\n\t"
				/* For debuggers, which must step over the sequence as a whole. */
				".pushsection __rseq_cs_ptr_array, \"aw?\"\n\t"
				".balign 8\n\t"
				".quad 3b\n\t"
				".popsection\n\t"
				".pushsection __rseq_exit_point_array, \"aw?\"\n\t"
				".balign 8\n\t"
				".quad 1f, %l[not_added]\n\t"
				".popsection\n\t"

				"mrs x15, tpidr_el0\n\t"
				"adrp x16, 3b\n\t"
				"add x15, x15, %[area]\n\t"
				"add x16, x16, :lo12:3b\n\t"
				"str x16, [x15, 8]\n"	    /* rseq_cs */
				"1:\tldr w16, [x15, 4]\n\t" /* cpu_id */
				"ldur x17, [%[row], -8]\n\t"
				"cmp x16, x17\n\t"
				"b.hs 4f\n\t"
				"ldr x16, [%[row], x16, lsl 3]\n\t"
				"cbz x16, 4f\n\t"
				"ldr x17, [x16, %[cell]]\n\t"
				"adds x17, x17, %[amount]\n\t"
				"b.vc 5f\n"
				"4:\tstr xzr, [x15, 8]\n\t"
				"b %l[not_added]\n"
				"5:\tstr x17, [x16, %[cell]]\n"
				"2:\tstr xzr, [x15, 8]\n\t"

				".pushsection __rseq_failure, \"ax?\"\n\t"
				".balign 4\n\t"
				".inst 0xd428bc00\n" /* the signature that libc registered */
				"6:\tb %l[not_added]\n\t"
				".popsection"
				:
				: [area] "r"(tally_rseq_offset), [row] "r"(counter.row),
				  [cell] "r"(counter.cell), [amount] "rI"(amount)
				: "x15", "x16", "x17", "cc"
				: not_added);
	return 1;
not_added:
	return 0;
}
