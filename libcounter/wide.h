/*
 * Cells that hold 128 bits, and change by one 64-bit compare-and-swap. These give -EBADMSG for a
 * damaged cell, and -ENOSPC if a value needs a box and the map has no room for one.
 */
#pragma once

#include "libcounter/sum.h"
#include "libcounter/view.h"

#include <errno.h>

/* A cell as it was found. */
struct tally_wide_state {
	uint64_t word;
	tally_sum value;
};

#define TALLY_IS_BOXED 1u

/* The two calls below, for when a box is involved. */
int tally_boxed_load(struct tally_map *map, const tally_wide *cell, struct tally_wide_state *state);
int tally_boxed_replace(struct tally_map *map, tally_wide *cell, uint64_t old, tally_sum value);

static inline struct tally_wide_state tally_unboxed(uint64_t word)
{
	return (struct tally_wide_state){ word, tally_sum_of((int64_t)word >> 1) };
}

static inline bool tally_needs_box(tally_sum value)
{
	return !tally_sum_is(value, (int64_t)(value.low << 1) >> 1);
}

static inline int tally_wide_load(struct tally_map *map, const tally_wide *cell,
				  struct tally_wide_state *state)
{
	*state = tally_unboxed(le_acquire(cell));
	return unlikely(state->word & TALLY_IS_BOXED) ? tally_boxed_load(map, cell, state) : 0;
}

/* Gives -EAGAIN if the cell has changed since `old` was loaded. */
static inline int tally_wide_replace(struct tally_map *map, tally_wide *cell,
				     const struct tally_wide_state *old, tally_sum value)
{
	uint64_t expected = old->word;

	if (unlikely(expected & TALLY_IS_BOXED || tally_needs_box(value)))
		return tally_boxed_replace(map, cell, expected, value);
	return le_exchange(cell, &expected, value.low << 1) ? 0 : -EAGAIN;
}

int tally_wide_add(struct tally_map *map, tally_wide *cell, tally_sum amount);
