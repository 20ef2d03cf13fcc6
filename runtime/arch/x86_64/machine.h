/* The part of arch.h that is inline, for x86-64. */
#pragma once

#include "runtime/arch/common.h"

#define ARCH_REGISTER_COUNT 16
#define ARCH_STACK_POINTER 7

#define ARCH_JUMP_REACH ((uintptr_t)INT32_MAX)
#define ARCH_DATA_REACH ARCH_JUMP_REACH
#define ARCH_JUMP_SIZE 5
#define ARCH_LONGEST_JUMP 15
#define ARCH_MAX_FRAGMENT 160
#define ARCH_STUB_ALIGNMENT 32
#define ARCH_MARKER_SIZE 11
#define ARCH_CLONE_TLS_ARGUMENT 4

/* AddressSanitizer claims all from here up. */
#define ARCH_SANITIZER_SHADOW ((uintptr_t)0x7fff0000)

#define ARCH_IS_IMPORT(type) ((type) == R_X86_64_JUMP_SLOT || (type) == R_X86_64_GLOB_DAT)

/* For a function that may run below a stub, and calls code that is not ours. */
#define ARCH_ALIGNS_STACK __attribute__((force_align_arg_pointer))

#define ARCH_VDSO_GETCPU "__vdso_getcpu"
#define ARCH_VDSO_CLOCK_GETTIME "__vdso_clock_gettime"

/* What the kernel calls the counter behind arch_ticks(), where it trusts it as a clock. */
#define ARCH_TICK_SOURCE "tsc"

enum {
	X86_RAX,
	X86_RDX,
	X86_RCX,
	X86_RBX,
	X86_RSI,
	X86_RDI,
	X86_R8 = 8,
	X86_R9,
	X86_R10
};

static inline long arch_system_call(long number, long a, long b, long c, long d, long e, long f)
{
	register long r10 __asm__("r10") = d;
	register long r8 __asm__("r8") = e;
	register long r9 __asm__("r9") = f;

	__asm__ volatile("syscall"
			 : "+a"(number)
			 : "D"(a), "S"(b), "d"(c), "r"(r10), "r"(r8), "r"(r9)
			 : "rcx", "r11", "memory");
	return number;
}

static inline struct arch_syscall arch_syscall_at(const uint64_t *registers)
{
	return (struct arch_syscall){
		(int)registers[X86_RAX],
		{ registers[X86_RDI], registers[X86_RSI], registers[X86_RDX], registers[X86_R10],
		  registers[X86_R8], registers[X86_R9] },
	};
}

/* The same at the entry of libc's syscall(), less the last argument. */
static inline struct arch_syscall arch_syscall_requested(const uint64_t *registers)
{
	return (struct arch_syscall){
		(int)registers[X86_RDI],
		{ registers[X86_RSI], registers[X86_RDX], registers[X86_RCX], registers[X86_R8],
		  registers[X86_R9] },
	};
}

/* A system call destroys rcx, so that is free to tell the stub what to do. */
static inline void arch_syscall_proceed(uint64_t *registers)
{
	registers[X86_RCX] = 1;
}

static inline void arch_syscall_finish(uint64_t *registers, long result)
{
	registers[X86_RAX] = (uint64_t)result;
	registers[X86_RCX] = 0;
}

static inline long arch_syscall_result(const uint64_t *registers)
{
	return (long)registers[X86_RAX];
}

/* At a function's entry or exit. */
static inline uintptr_t arch_return_address(const uint64_t *registers)
{
	return *(const uintptr_t *)registers[ARCH_STACK_POINTER];
}

static inline uint64_t arch_ticks(void)
{
	return __builtin_ia32_rdtsc();
}

/*
 * Loads the word at `address` if `*guard` equals `expected`, as one restartable sequence: once a
 * change of the guard has been followed by an rseq membarrier, no such load is under way. A thread
 * without rseq is not protected, so it must not even look.
 */
static inline bool arch_load_if(const uintptr_t *guard, uintptr_t expected, uintptr_t address,
				uint64_t *word)
{
	uint64_t value;

	__asm__ volatile goto(
		/* The three bytes make the signature part of a trap. */
		ARCH_SEQUENCE(".byte 0x0f, 0xb9, 0x3d; .long %c[signature]", "jmp %l[refused]",
			      "cmpl $0, %%fs:%c[cpu](%[area])\n"
			      "js %l[refused]\n"
			      "lea 0b(%%rip), %[value]\n"
			      "mov %[value], %%fs:%c[descriptor](%[area])",
			      "cmp %[expected], %[guard]\n"
			      "jne %l[refused]\n"
			      "mov (%[address]), %[value]")
		: [value] "=&r"(value)
		: [area] "r"(__rseq_offset), [guard] "m"(*guard), [expected] "r"(expected),
		  [address] "r"(address), [signature] "i"(RSEQ_SIG),
		  [cpu] "i"(offsetof(struct rseq, cpu_id)),
		  [descriptor] "i"(offsetof(struct rseq, rseq_cs))
		: "cc"
		: refused);
	*word = value;
	return true;
refused:
	return false;
}
