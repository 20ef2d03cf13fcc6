/* Arithmetic on slots and chunks. */
#pragma once

#include "libcounter/buckets.h"

/* A lane's part of a chunk grows from two cache lines to about a page. */
static inline struct tally_shape tally_shape_of(const struct tally_description *description)
{
	uint32_t lanes = 2 * description->cpus + TALLY_SHARED_LANES;
	uint32_t last_bucket = tally_bucket_count(description->bound_count) - 1;

	if (description->kind != TALLY_HISTOGRAM)
		return (struct tally_shape){ { 1, 4, 9 }, 1, lanes };
	return (struct tally_shape){ { TALLY_GROUP_CELLS, 0, 5 },
				     last_bucket / TALLY_GROUP_BUCKETS + 1,
				     lanes };
}

struct tally_position {
	uint32_t chunk;
	uint32_t cell; /* the slot's first, within the chunk */
};

static inline struct tally_position tally_position_of(struct tally_chunking chunking, uint32_t slot)
{
	uint32_t bits = (uint32_t)tally_min(tally_log2(slot | 1u << chunking.first_bits),
					    chunking.last_bits);

	return (struct tally_position){ (slot >> bits) + bits - chunking.first_bits,
					(slot & ((1u << bits) - 1)) * chunking.slot_cells };
}

#define TALLY_CELL_BITS 10
#define TALLY_NO_POSITION UINT32_MAX

/* A position as a key stores it. */
static inline uint32_t tally_pack(struct tally_position position)
{
	return position.chunk << TALLY_CELL_BITS | position.cell;
}

static inline struct tally_position tally_unpack(uint32_t packed)
{
	return (struct tally_position){ packed >> TALLY_CELL_BITS,
					packed & ((1u << TALLY_CELL_BITS) - 1) };
}

static inline uint32_t tally_chunk_cells(struct tally_chunking chunking, uint32_t chunk)
{
	uint32_t doublings = chunk ? chunk - 1 : 0;

	return chunking.slot_cells
	       << tally_min(chunking.first_bits + doublings, chunking.last_bits);
}

/* How many chunks hold the first `slots` slots. */
static inline uint32_t tally_chunk_count(struct tally_chunking chunking, uint64_t slots)
{
	return slots ? tally_position_of(chunking, (uint32_t)slots - 1).chunk + 1 : 0;
}
