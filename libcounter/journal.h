/* What the resets through one view have taken from each cell, so that it can be given back. */
#pragma once

#include "libcounter/lanes.h"

struct tally_taking {
	tally_sum amount;
	void *baselines; /* of the lane */
	uint32_t chunk;
	uint16_t cell;
	bool is_wide;
};

struct tally_journal {
	struct tally_taking *takings;
	size_t count;
	size_t capacity;
	uint64_t dropped;
};

void tally_journal_close(struct tally_map *map);
