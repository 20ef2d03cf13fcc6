/* Arithmetic on slots, chunks and buckets. */
#pragma once

#include "libcounter/view.h"

/* The default buckets: 0 to 32 exactly, then 16 to each doubling. */
#define TALLY_LOG_LINEAR_BUCKETS 977

static inline uint32_t tally_bucket_count(size_t bound_count)
{
	return bound_count ? (uint32_t)bound_count + 1 : TALLY_LOG_LINEAR_BUCKETS;
}

static inline struct tally_shape tally_shape_of(const struct tally_description *description)
{
	uint32_t lanes = 2 * description->cpus + TALLY_WIDE_LANES;
	uint32_t last_bucket = tally_bucket_count(description->bound_count) - 1;

	/* Either way, a lane's part of a chunk grows from two cache lines to about a page. */
	if (description->kind != TALLY_HISTOGRAM)
		return (struct tally_shape){ 1, 1, 4, 9, lanes };
	return (struct tally_shape){ last_bucket / TALLY_GROUP_BUCKETS + 1, TALLY_GROUP_CELLS, 0, 5,
				     lanes };
}

struct tally_position {
	uint32_t chunk;
	uint32_t cell; /* the slot's first, within the chunk */
};

static inline struct tally_position tally_position_of(const struct tally_shape *shape,
						      uint32_t slot)
{
	uint32_t bits = (uint32_t)tally_min(tally_log2(slot | 1u << shape->first_chunk_bits),
					    shape->last_chunk_bits);

	return (struct tally_position){ (slot >> bits) + bits - shape->first_chunk_bits,
					(slot & ((1u << bits) - 1)) * shape->group_cells };
}

static inline uint32_t tally_chunk_cells(const struct tally_shape *shape, uint32_t chunk)
{
	uint32_t doublings = chunk ? chunk - 1 : 0;

	return shape->group_cells << tally_min(shape->first_chunk_bits + doublings,
					       shape->last_chunk_bits);
}

/* How many chunks hold the first `slots` slots. */
static inline uint32_t tally_chunk_count(const struct tally_shape *shape, uint64_t slots)
{
	return slots ? tally_position_of(shape, (uint32_t)slots - 1).chunk + 1 : 0;
}

static inline uint32_t tally_bucket_of(const struct tally_options *options, uint64_t value)
{
	const uint64_t *bounds = options->bounds;
	size_t first = 0;

	if (!bounds) {
		/* Upper bounds are inclusive, so a power of two goes with the values below it. */
		uint32_t positive = value != 0;
		uint32_t shift = tally_log2((value - positive) | 16) - 4;

		return shift * 16 + (uint32_t)((value - positive) >> shift) + positive;
	}
	/* Values are unpredictable, so the search does not branch on them. */
	for (size_t left = options->bound_count + 1; left > 1; left -= left / 2)
		first = bounds[first + left / 2 - 1] < value ? first + left / 2 : first;
	return (uint32_t)first;
}

static inline uint64_t tally_bucket_highest(const struct tally_options *options, uint32_t bucket)
{
	if (options->bounds)
		return bucket < options->bound_count ? options->bounds[bucket] : UINT64_MAX;
	if (bucket >= TALLY_LOG_LINEAR_BUCKETS - 1)
		return UINT64_MAX;
	return bucket < 16 ? bucket : (uint64_t)(16 + bucket % 16) << (bucket / 16 - 1);
}
