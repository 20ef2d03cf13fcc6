#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/auxv.h>
#include <sys/syscall.h>
#include <ucontext.h>

#define FLAGS_FUNCTION "cmp x1, x2; mov x0, #0; cset w0, lt; cinc w0, w0, cc; ret\n"

/* The registers that veneers may take. */
#define KEEP_AT_EDGES(value) \
	__asm__ volatile("mov x16, %0; mov x17, %0" : : "r"(value) : "x16", "x17")
#define SUM_OF_EDGES(sum) __asm__ volatile("add %0, x16, x17" : "=r"(sum))

static inline void *next_instruction(const ucontext_t *context)
{
	return (void *)context->uc_mcontext.pc;
}

static inline long own_system_call(long number, void *address, size_t size)
{
	register long x0 __asm__("x0") = (long)address;
	register size_t x1 __asm__("x1") = size;
	register long x8 __asm__("x8") = number;

	__asm__ volatile("svc #0" : "+r"(x0) : "r"(x1), "r"(x8) : "memory");
	return x0;
}

#define tagged(pointer) ((char *)((uintptr_t)(pointer) | (uintptr_t)0xa5 << 56))
#define untagged(pointer) ((char *)((uintptr_t)(pointer) << 8 >> 8))

/* x7 is what the kernel borrows at a tracer's stops. With SVE, a vector's last lane is checked. */
static inline bool registers_survive(const volatile int *end)
{
	uint64_t value = 0x0123456789abcdef, general, vector, rounding, flags;

	__asm__ volatile(".arch_extension sve\n"
			 "mov x7, %[value]; fmov d0, %[value]; msr fpcr, %[upwards]\n"
			 "cbz %[has_sve], 1f; dup z1.d, %[value]; ptrue p1.d\n"
			 "1: cmp xzr, xzr\n"
			 "2: ldr %w[general], %[end]; cbz %w[general], 2b\n"
			 "mrs %[flags], nzcv; mrs %[rounding], fpcr; msr fpcr, xzr\n"
			 "mov %[general], x7; fmov %[vector], d0\n"
			 "cbz %[has_sve], 3f; lastb %[vector], p1, z1.d\n"
			 "3:"
			 : [general] "=&r"(general), [vector] "=&r"(vector),
			   [rounding] "=&r"(rounding), [flags] "=&r"(flags)
			 : [value] "r"(value), [end] "Q"(*end), [upwards] "r"(1ul << 22),
			   [has_sve] "r"(getauxval(AT_HWCAP) & HWCAP_SVE)
			 : "x7", "v0", "v1", "memory", "cc");
	return general == value && vector == value && rounding == 1ul << 22 && flags == 0x60000000;
}
