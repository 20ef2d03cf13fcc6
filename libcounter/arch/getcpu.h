/* Which CPU a thread without rseq is on. */
#pragma once

#include <sched.h>
#include <stdint.h>

#include "libcounter/layout.h"

#define TALLY_CPU_BITS 16

/* An answer of sched_getcpu(), below the time at which it was asked for. It orders nothing. */
struct tally_recent_cpu {
	_Alignas(TALLY_CACHE_LINE) uint64_t word;
};

static inline int tally_recall_cpu(struct tally_recent_cpu *recent, uint64_t now, uint64_t lifetime)
{
	uint64_t word = __atomic_load_n(&recent->word, __ATOMIC_RELAXED);

	if ((now - (word >> TALLY_CPU_BITS)) << TALLY_CPU_BITS >= lifetime << TALLY_CPU_BITS) {
		word = now << TALLY_CPU_BITS | (uint16_t)sched_getcpu();
		__atomic_store_n(&recent->word, word, __ATOMIC_RELAXED);
	}
	return (int16_t)word;
}

#ifdef __aarch64__

#define TALLY_RECENT_BITS 8
#define TALLY_MICROSECOND_BITS 20 /* a second shifted by this is just under one */

/*
 * Here sched_getcpu() is a system call. Its answer is used for a microsecond, which is less than it
 * takes to move a thread. Each thread shifts the clock by its own amount, so that two which share a
 * place do not take each other's answers.
 */
static inline int tally_getcpu(void)
{
	static struct tally_recent_cpu recent[1 << TALLY_RECENT_BITS];
	uint64_t thread = (uintptr_t)__builtin_thread_pointer() * 0x9e3779b97f4a7c15;
	uint64_t ticks, frequency;

	__asm__ volatile("mrs %0, cntvct_el0" : "=r"(ticks));
	__asm__("mrs %0, cntfrq_el0" : "=r"(frequency));
	return tally_recall_cpu(&recent[thread >> (64 - TALLY_RECENT_BITS)], ticks + thread,
				frequency >> TALLY_MICROSECOND_BITS);
}

#else

static inline int tally_getcpu(void)
{
	return sched_getcpu();
}

#endif
