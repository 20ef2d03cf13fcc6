/* Part of <tally/tally.h>: the per-CPU add as a restartable sequence, on libc's rseq area. */
#pragma once

#define TALLY_HAS_SEQUENCE 1

/* As in <sys/rseq.h>, which would bring kernel headers into every program. */
extern const ptrdiff_t tally_rseq_offset __asm__("__rseq_offset");

/*
 * The kernel sends a thread that is interrupted between labels 1 and 2 to label 4, so the store
 * that ends the sequence happens on the CPU whose cell it is, with nothing in between. cpu_id is
 * negative, and so out of range, in a thread without rseq. A cell never wraps: the library takes
 * an amount that does not fit.
 *
 * rseq_cs must not outlive the module that holds the descriptor, so both ways out clear it. The
 * "?" flag keeps our sections in the group of an inline C++ function, to be discarded with it.
 * Between braces, the second form is for -masm=intel.
 */
TALLY_INLINE int tally_try_add(struct tally_counter counter, int64_t amount)
{
	__asm__ __inline__ goto(
		".pushsection __rseq_cs, \"aw?\"\n\t"
		".balign 32\n"
		"3:\t.long 0, 0\n\t"
		".quad 1f, 2f - 1f, 4f\n\t"
		".popsection\n\t"
		/* For debuggers, which must step over the sequence as a whole. */
		".pushsection __rseq_cs_ptr_array, \"aw?\"\n\t"
		".quad 3b\n\t"
		".popsection\n\t"
		".pushsection __rseq_exit_point_array, \"aw?\"\n\t"
		".quad 1f, 4f\n\t"
		".popsection\n\t"

		/* The area has cpu_id at 4, and rseq_cs at 8. */
		"{leaq 3b(%%rip), %%rax|lea rax, [rip + 3b]}\n\t"
		"{movq %%rax, %%fs:8(%[area])|mov fs:[%[area] + 8], rax}\n"
		"1:\t{movl %%fs:4(%[area]), %%eax|mov eax, fs:[%[area] + 4]}\n\t"
		"{cmpq -8(%[row]), %%rax|cmp rax, [%[row] - 8]}\n\t"
		"jae 4f\n\t"
		"{movq (%[row], %%rax, 8), %%rax|mov rax, [%[row] + rax * 8]}\n\t"
		"{testq %%rax, %%rax|test rax, rax}\n\t"
		"jz 4f\n\t"
		"{movq (%%rax, %[cell]), %%rcx|mov rcx, [rax + %[cell]]}\n\t"
		"{addq %[amount], %%rcx|add rcx, %[amount]}\n\t"
		"jo 4f\n\t"
		"{movq %%rcx, (%%rax, %[cell])|mov [rax + %[cell]], rcx}\n"
		"2:\t{movq $0, %%fs:8(%[area])|mov qword ptr fs:[%[area] + 8], 0}\n\t"

		".pushsection __rseq_failure, \"ax?\"\n\t"
		/* The signature that libc registered, as the operand of a ud1. */
		".byte 0x0f, 0xb9, 0x3d\n\t"
		".long 0x53053053\n"
		"4:\t{movq $0, %%fs:8(%[area])|mov qword ptr fs:[%[area] + 8], 0}\n\t"
		"jmp %l[not_added]\n\t"
		".popsection"
		:
		: [area] "r"(tally_rseq_offset), [row] "r"(counter.row), [cell] "r"(counter.cell),
		  [amount] "er"(amount)
		: "rax", "rcx", "cc"
		: not_added);
	return 1;
not_added:
	return 0;
}
