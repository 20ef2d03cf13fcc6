#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/syscall.h>
#include <ucontext.h>

#define FLAGS_FUNCTION "cmp %rdx, %rsi; mov $0, %eax; setl %al; setc %ah; ret\n"

/* Both ends of the red zone. */
#define KEEP_AT_EDGES(value) \
	__asm__ volatile("mov %0, -8(%%rsp); mov %0, -128(%%rsp)" : : "r"(value))
#define SUM_OF_EDGES(sum) __asm__ volatile("mov -8(%%rsp), %0; add -128(%%rsp), %0" : "=r"(sum))

static inline void *next_instruction(const ucontext_t *context)
{
	return (void *)context->uc_mcontext.gregs[REG_RIP];
}

static inline long own_system_call(long number, void *address, size_t size)
{
	long result;

	__asm__ volatile("syscall"
			 : "=a"(result)
			 : "a"(number), "D"(address), "S"(size)
			 : "rcx", "r11", "memory");
	return result;
}

#define tagged(pointer) (pointer)
#define untagged(pointer) (pointer)

/* The red zone too. Without AVX, the lower half of a vector has to do. */
static inline bool registers_survive(const volatile int *end)
{
	uint64_t value = 0x0123456789abcdef, vector, floating, red_zone, flags;

	__asm__ volatile("mov %[value], -128(%%rsp); fildq -128(%%rsp); movq %[value], %%xmm0\n"
			 "jrcxz 1f; vinsertf128 $1, %%xmm0, %%ymm1, %%ymm1\n"
			 "1: std\n"
			 "2: cmpl $0, %[end]; je 2b\n"
			 "mov -128(%%rsp), %[red_zone]; pushf; pop %[flags]; cld\n"
			 "fistpq -8(%%rsp); mov -8(%%rsp), %[floating]\n"
			 "jrcxz 3f; vextractf128 $1, %%ymm1, %%xmm0\n"
			 "3: movq %%xmm0, %[vector]"
			 : [vector] "=&r"(vector), [floating] "=&r"(floating),
			   [red_zone] "=&r"(red_zone), [flags] "=&r"(flags)
			 : [value] "r"(value), [end] "m"(*end),
			   "c"((long)__builtin_cpu_supports("avx"))
			 : "xmm0", "xmm1", "memory", "cc");
	return vector == value && floating == value && red_zone == value && (flags & 0x400);
}
