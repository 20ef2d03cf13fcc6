#pragma once

#include "libcounter/layout.h"

#include <stdbool.h>
#include <tally/tally.h>

#define TALLY_PAGE_SIZE 4096

static inline int32_t tally_rseq_cpu(void)
{
	const char *area = (char *)__builtin_thread_pointer() + tally_rseq_offset;

	return *(const volatile int32_t *)(area + 4);
}

static inline bool tally_wide_exchange(struct tally_wide *cell, struct tally_wide expected,
				       struct tally_wide desired)
{
	struct tally_wide found;
	uint32_t interrupted;

	do {
		__asm__ volatile("ldaxp %[low], %[high], %[cell]\n\t"
				 "cmp %[low], %[old_low]\n\t"
				 "ccmp %[high], %[old_high], 0, eq\n\t"
				 "cset %w[interrupted], eq\n\t"
				 "b.ne 1f\n\t"
				 "stlxp %w[interrupted], %[new_low], %[new_high], %[cell]\n"
				 "1:\tdmb ish"
				 : [low] "=&r"(found.low), [high] "=&r"(found.high),
				   [interrupted] "=&r"(interrupted), [cell] "+Q"(*cell)
				 : [old_low] "r"(expected.low), [old_high] "r"(expected.high),
				   [new_low] "r"(desired.low), [new_high] "r"(desired.high)
				 : "cc", "memory");
	} while (interrupted);
	return found.low == expected.low && found.high == expected.high;
}
