/* A true value, before it is wrapped or clamped. Not every compiler has __int128. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* high * 2^64 + low, in two's complement. It wraps, as only a damaged file can make it. */
typedef struct {
	uint64_t low;
	uint64_t high;
} tally_sum;

static inline tally_sum tally_sum_of(int64_t value)
{
	return (tally_sum){ (uint64_t)value, (uint64_t)(value >> 63) };
}

static inline tally_sum tally_sum_plus(tally_sum a, tally_sum b)
{
	uint64_t low = a.low + b.low;

	return (tally_sum){ low, a.high + b.high + (low < a.low) };
}

static inline tally_sum tally_sum_less(tally_sum a, tally_sum b)
{
	return (tally_sum){ a.low - b.low, a.high - b.high - (a.low < b.low) };
}

static inline bool tally_sum_is_zero(tally_sum sum)
{
	return !(sum.low | sum.high);
}

static inline bool tally_sum_is(tally_sum sum, int64_t value)
{
	return sum.low == (uint64_t)value && sum.high == (uint64_t)(value >> 63);
}
