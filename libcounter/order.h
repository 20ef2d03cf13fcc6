/*
 * Atomic accesses, and byte order.
 *
 * Every ref in the file is published with release order once its target is ready, and loaded with
 * acquire order; so is every pointer in a view. Comments name only the orderings beyond that rule.
 * Nothing needs a store to be ordered before a later load of another word.
 */
#pragma once

#include <endian.h>
#include <stdbool.h>
#include <stdint.h>

/* configure makes sure that these need no lock, which other processes would know nothing of. */
#define tally_acquire(place) __atomic_load_n(place, __ATOMIC_ACQUIRE)
#define tally_relaxed(place) __atomic_load_n(place, __ATOMIC_RELAXED)
#define tally_release(place, value) __atomic_store_n(place, value, __ATOMIC_RELEASE)

/* A compare-and-swap. On failure, *expected is what was found. */
#define tally_exchange(place, expected, desired)                                       \
	__atomic_compare_exchange_n(place, expected, desired, false, __ATOMIC_ACQ_REL, \
				    __ATOMIC_ACQUIRE)

/* The file is little-endian on every processor. This converts an integer to it, or from it. */
#define le(value) \
	_Generic((value) + 0, uint32_t : le_32, uint64_t : le_64, int64_t : le_signed_64)(value)

static inline uint32_t le_32(uint32_t value)
{
	return htole32(value);
}

static inline uint64_t le_64(uint64_t value)
{
	return htole64(value);
}

static inline int64_t le_signed_64(int64_t value)
{
	return (int64_t)htole64((uint64_t)value);
}

/* On i386 a plain uint64_t is aligned to 4 bytes, for which clang would call libatomic. */
typedef uint64_t le_aligned_64 __attribute__((aligned(8)));
typedef int64_t le_aligned_signed_64 __attribute__((aligned(8)));

/* clang-format off */
#define le_word(place)						\
	_Generic(*(place) + 0, uint32_t: (uint32_t *)(place),	\
		 uint64_t: (le_aligned_64 *)(place), int64_t: (le_aligned_signed_64 *)(place))
/* clang-format on */

/* The accesses above, for the integers in the file. */
#define le_acquire(place) le(tally_acquire(le_word(place)))
#define le_relaxed(place) le(tally_relaxed(le_word(place)))
#define le_release(place, value) tally_release(le_word(place), le((__typeof__(*(place)))(value)))
#define le_exchange(place, expected, desired) \
	le_exchange_with(place, expected, desired, __ATOMIC_ACQ_REL, __ATOMIC_ACQUIRE)

#define le_exchange_with(place, expected, desired, success, failure)                            \
	({                                                                                      \
		__typeof__(*(place)) found_ = le(*(expected)), desired_ = (desired);            \
		bool done_ = __atomic_compare_exchange_n(le_word(place), &found_, le(desired_), \
							 false, success, failure);              \
		*(expected) = le(found_);                                                       \
		done_;                                                                          \
	})

/* Wraps, and orders nothing. */
static inline void le_add(uint64_t *place, uint64_t amount)
{
	uint64_t old;

	if (BYTE_ORDER == LITTLE_ENDIAN) {
		__atomic_fetch_add(le_word(place), amount, __ATOMIC_RELAXED);
		return;
	}
	for (old = le_relaxed(place); !le_exchange(place, &old, old + amount);)
		;
}
