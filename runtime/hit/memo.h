/*
 * A table in the process's own memory, from some words to a record that never moves. It is
 * lock-free and safe in signal handlers. Nothing is ever taken out; when it is full, adding fails.
 *
 * A key's first word names its owner, whose keys must be such that none begins with another.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* A slot is the address of a key's words, plus its tag. Its record comes just before them. */
struct memo_table {
	const struct memo_table *older; /* which keeps what has not been looked up since */
	uint32_t mask;
	uint32_t used;
	uintptr_t slots[];
};

struct memo {
	struct memo_table *table;
	struct memo_chunk *chunk;
	size_t bytes;
	size_t alignment; /* of records */
};

/* Comes before any other use. Needs the control lock. */
int memo_start(struct memo *memo);

const uint64_t *memo_find_slowly(struct memo *memo, const uint64_t *key, size_t count);

/* Gives a copy of `record`, or NULL. Two threads that add one key at once may each get one. */
void *memo_add(struct memo *memo, const uint64_t *key, size_t count, const void *record,
	       size_t size);

static inline uint64_t memo_mix(uint64_t hash, uint64_t word)
{
	unsigned __int128 product = (unsigned __int128)(hash ^ word) * 0x9e3779b97f4a7c15;

	return (uint64_t)product ^ (uint64_t)(product >> 64);
}

static inline uint64_t memo_mix_bytes(uint64_t hash, const char *bytes, size_t size)
{
	for (size_t at = 0; at < size; at++)
		hash = memo_mix(hash, (unsigned char)bytes[at]);
	return hash;
}

/* An owner is a hash already. */
static inline uint64_t memo_hash(const uint64_t *key, size_t count)
{
	uint64_t hash = key[0];

	for (size_t at = 1; at < count; at++)
		hash = memo_mix(hash, key[at]);
	return hash;
}

/* Fits below a word's alignment, and spares a search the memory of most keys that it passes. */
static inline uintptr_t memo_tag(uint64_t hash)
{
	return hash >> 61;
}

static inline bool memo_keys_equal(const uint64_t *stored, const uint64_t *key, size_t count)
{
	for (size_t at = 0; at < count; at++)
		if (stored[at] != key[at])
			return false;
	return true;
}

static inline const uint64_t *memo_search(const struct memo_table *table, const uint64_t *key,
					  size_t count)
{
	uint64_t hash = memo_hash(key, count);

	for (uint64_t at = hash;; at++) {
		/* Pairs with the release in memo.c's insert(): the key and record are whole. */
		uintptr_t slot = __atomic_load_n(&table->slots[at & table->mask], __ATOMIC_ACQUIRE);
		const uint64_t *stored = (const uint64_t *)(slot - memo_tag(hash));

		if (!slot)
			return NULL;
		if (__builtin_expect((uintptr_t)stored % sizeof(*stored) == 0 &&
					     memo_keys_equal(stored, key, count),
				     1))
			return stored;
	}
}

static inline struct memo_table *memo_newest(const struct memo *memo)
{
	/* Pairs with the release in memo.c's grow(). */
	return __atomic_load_n(&memo->table, __ATOMIC_ACQUIRE);
}

static inline void *memo_record(const uint64_t *stored, size_t size)
{
	return stored ? (char *)stored - size : NULL;
}

/* Looks only where the keys in recent use are. */
static inline void *memo_find_recent(const struct memo *memo, const uint64_t *key, size_t count,
				     size_t size)
{
	return memo_record(memo_search(memo_newest(memo), key, count), size);
}

static inline void *memo_find(struct memo *memo, const uint64_t *key, size_t count, size_t size)
{
	void *record = memo_find_recent(memo, key, count, size);

	return __builtin_expect(!!record, 1)
		       ? record
		       : memo_record(memo_find_slowly(memo, key, count), size);
}
