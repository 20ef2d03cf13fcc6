/* A histogram's buckets. */
#pragma once

#include "libcounter/view.h"

/* The default buckets: 0 to 32 exactly, then 16 to each doubling. */
#define TALLY_LOG_LINEAR_BUCKETS 977

/*
 * A search of given bounds is a chain of loads that takes longer than the rest of an observation.
 * The guide says which of them holds the lowest value of each default bucket, and ends with the
 * last: that leaves nothing to search, unless a bound divides the value's default bucket.
 */
#define TALLY_GUIDE_SIZE \
	((size_t)tally_round_up((TALLY_LOG_LINEAR_BUCKETS + 1) * sizeof(uint16_t), 8))

static inline uint32_t tally_bucket_count(size_t bound_count)
{
	return bound_count ? (uint32_t)bound_count + 1 : TALLY_LOG_LINEAR_BUCKETS;
}

static inline uint32_t tally_log_linear_bucket(uint64_t value)
{
	uint32_t shift = tally_log2(value | 16) - 4;
	/* Upper bounds are inclusive, so round up. The signed shift gets zero right unaided. */
	int64_t below = (int64_t)(value - 1) >> shift;

	if (unlikely(value > INT64_MAX))
		below &= 31;
	return shift * 16 + (uint32_t)(below + 1);
}

static inline uint64_t tally_log_linear_highest(uint32_t bucket)
{
	if (bucket >= TALLY_LOG_LINEAR_BUCKETS - 1)
		return UINT64_MAX;
	return bucket < 16 ? bucket : (uint64_t)(16 + bucket % 16) << (bucket / 16 - 1);
}

static inline uint64_t tally_bucket_highest(const struct tally_options *options, uint32_t bucket)
{
	if (!options->bounds)
		return tally_log_linear_highest(bucket);
	return bucket < options->bound_count ? options->bounds[bucket] : UINT64_MAX;
}

static inline uint16_t *tally_guide_fill(uint16_t *guide, const struct tally_options *options)
{
	uint16_t given = 0;

	guide[0] = 0;
	for (uint32_t bucket = 0; bucket < TALLY_LOG_LINEAR_BUCKETS; bucket++) {
		while (given < options->bound_count &&
		       options->bounds[given] <= tally_log_linear_highest(bucket))
			given++;
		guide[bucket + 1] = given;
	}
	return guide;
}

static inline uint32_t tally_bucket_of(const struct tally_map *map, uint64_t value)
{
	uint32_t bucket = tally_log_linear_bucket(value), first, last;

	if (!map->bucket_guide)
		return bucket;
	first = map->bucket_guide[bucket];
	for (last = map->bucket_guide[bucket + 1]; unlikely(first < last);) {
		uint32_t middle = (first + last) / 2;
		bool above = value > map->options.bounds[middle];

		first = above ? middle + 1 : first;
		last = above ? last : middle;
	}
	return first;
}
