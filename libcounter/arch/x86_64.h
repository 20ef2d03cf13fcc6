#pragma once

#include "libcounter/layout.h"

#include <stdbool.h>
#include <tally/tally.h>

#define TALLY_PAGE_SIZE 4096

static inline int32_t tally_rseq_cpu(void)
{
	int32_t cpu;

	__asm__ volatile("movl %%fs:4(%1), %0" : "=r"(cpu) : "r"(tally_rseq_offset));
	return cpu;
}

static inline bool tally_wide_exchange(struct tally_wide *cell, struct tally_wide expected,
				       struct tally_wide desired)
{
	bool exchanged;

	__asm__ volatile("lock cmpxchg16b %1"
			 : "=@ccz"(exchanged), "+m"(*cell), "+a"(expected.low), "+d"(expected.high)
			 : "b"(desired.low), "c"(desired.high)
			 : "memory");
	return exchanged;
}
