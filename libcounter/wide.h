/*
 * Cells that hold 128 bits, and change by one 64-bit compare-and-swap. These give -EBADMSG for a
 * damaged cell, and -ENOSPC if a value needs a box and the map has no room for one.
 */
#pragma once

#include "libcounter/sum.h"
#include "libcounter/view.h"

/* A cell as it was found. */
struct tally_wide_state {
	uint64_t word;
	tally_sum value;
};

int tally_wide_load(struct tally_map *map, const tally_wide *cell, struct tally_wide_state *state);

/* Gives -EAGAIN if the cell has changed since `old` was loaded. */
int tally_wide_replace(struct tally_map *map, tally_wide *cell, const struct tally_wide_state *old,
		       tally_sum value);

int tally_wide_add(struct tally_map *map, tally_wide *cell, tally_sum amount);
