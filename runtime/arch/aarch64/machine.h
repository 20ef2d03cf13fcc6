/* The part of arch.h that is inline, for aarch64. */
#pragma once

#include "abi/arch/registers.h"
#include "runtime/arch/common.h"

#define ARCH_REGISTER_COUNT 32 /* x0 to x30, and sp */
#define ARCH_STACK_POINTER 31

#define ARCH_JUMP_REACH (((uintptr_t)1 << 27) - ARCH_JUMP_SIZE)
#define ARCH_DATA_REACH (((uintptr_t)1 << 32) - AARCH64_ADRP_UNIT)
#define ARCH_JUMP_SIZE 4
#define ARCH_LONGEST_JUMP ARCH_JUMP_SIZE
#define ARCH_MAX_FRAGMENT 160
#define ARCH_STUB_ALIGNMENT 32
#define ARCH_MARKER_SIZE 8
#define ARCH_CLONE_TLS_ARGUMENT 3

/* AddressSanitizer claims all from here up. */
#define ARCH_SANITIZER_SHADOW ((uintptr_t)1 << 36)

#define ARCH_IS_IMPORT(type) ((type) == R_AARCH64_JUMP_SLOT || (type) == R_AARCH64_GLOB_DAT)

/* The stack is always aligned. */
#define ARCH_ALIGNS_STACK

#define ARCH_VDSO_GETCPU NULL
#define ARCH_VDSO_CLOCK_GETTIME "__kernel_clock_gettime"

/* What the kernel calls the counter behind arch_ticks(), where it trusts it as a clock. */
#define ARCH_TICK_SOURCE "arch_sys_counter"

#define AARCH64_ADRP_UNIT ((uintptr_t)1 << 12) /* whatever the size of a page */

enum {
	AARCH64_SYSCALL_NUMBER = 8,
	AARCH64_FRAME_POINTER = 29,
	AARCH64_LINK_REGISTER = 30,
};

/* Unlike the bare instruction, it keeps the scalable vector registers. */
long aarch64_system_call(long a, long b, long c, long d, long e, long f, long number);

static inline long arch_system_call(long number, long a, long b, long c, long d, long e, long f)
{
	return aarch64_system_call(a, b, c, d, e, f, number);
}

static inline struct arch_syscall arch_syscall_at(const uint64_t *x)
{
	return (struct arch_syscall){ (int)x[AARCH64_SYSCALL_NUMBER],
				      { x[0], x[1], x[2], x[3], x[4], x[5] } };
}

/* The same at the entry of libc's syscall(). */
static inline struct arch_syscall arch_syscall_requested(const uint64_t *x)
{
	return (struct arch_syscall){ (int)x[0], { x[1], x[2], x[3], x[4], x[5], x[6] } };
}

/* The stack pointer is never loaded back, so its place is free to tell the stub what to do. */
static inline void arch_syscall_proceed(uint64_t *registers)
{
	registers[ARCH_STACK_POINTER] = 1;
}

static inline void arch_syscall_finish(uint64_t *registers, long result)
{
	registers[0] = (uint64_t)result;
	registers[ARCH_STACK_POINTER] = 0;
}

static inline long arch_syscall_result(const uint64_t *registers)
{
	return (long)registers[0];
}

/* At a function's entry or exit. */
static inline uintptr_t arch_return_address(const uint64_t *registers)
{
	return abi_plain_return_address(registers[AARCH64_LINK_REGISTER]);
}

/* Like rdtsc, it does not wait for the instructions before it. */
static inline uint64_t arch_ticks(void)
{
	uint64_t ticks;

	__asm__ volatile("mrs %0, cntvct_el0" : "=r"(ticks));
	return ticks;
}

/*
 * Loads the word at `address` if `*guard` equals `expected`, as one restartable sequence: once a
 * change of the guard has been followed by an rseq membarrier, no such load is under way. The two
 * loads need no order, since one that is made ahead of its branch cannot fault. A thread
 * without rseq is not protected, so it must not even look.
 */
static inline bool arch_load_if(const uintptr_t *guard, uintptr_t expected, uintptr_t address,
				uint64_t *word)
{
	uint64_t value;

	__asm__ volatile goto(
		ARCH_SEQUENCE(".inst %c[signature]", "b %l[refused]",
			      "ldr %w[value], [%[area], %c[cpu]]\n"
			      "tbnz %w[value], #31, %l[refused]\n"
			      "adrp %[value], 0b\n"
			      "add %[value], %[value], :lo12:0b\n"
			      "str %[value], [%[area], %c[descriptor]]",
			      "ldr %[value], %[guard]\n"
			      "cmp %[value], %[expected]\n"
			      "b.ne %l[refused]\n"
			      "ldr %[value], [%[address]]")
		: [value] "=&r"(value)
		: [area] "r"(arch_rseq_area()), [guard] "m"(*guard), [expected] "r"(expected),
		  [address] "r"(address), [signature] "i"((uint64_t)RSEQ_SIG_CODE),
		  [cpu] "i"(offsetof(struct rseq, cpu_id)),
		  [descriptor] "i"(offsetof(struct rseq, rseq_cs))
		: "cc"
		: refused);
	*word = value;
	return true;
refused:
	return false;
}
