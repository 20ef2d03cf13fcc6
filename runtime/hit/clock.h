/* Timing calls: by the processor's own counter where the kernel trusts that as a clock. */
#pragma once

#include "runtime/libc/system.h"

#define CLOCK_SCALE_BITS 32

/* Nanoseconds per tick, with that many bits after the point; or zero to use the system's clock. */
extern uint64_t clock_scale;

/* Comes before any timing. Needs the control lock. */
void clock_start(void);

static inline uint64_t clock_now(void)
{
	return __builtin_expect(!!clock_scale, 1) ? arch_ticks() : system_monotonic_ns();
}

static inline uint64_t clock_ns_between(uint64_t start, uint64_t end)
{
	uint64_t ticks = end > start ? end - start : 0;

	return clock_scale ? (uint64_t)((unsigned __int128)ticks * clock_scale >> CLOCK_SCALE_BITS)
			   : ticks;
}
