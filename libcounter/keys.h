/* Finding a key, inline because every add by key pays for it. keys.c adds keys. */
#pragma once

#include "libcounter/shape.h"

#include <string.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#define TALLY_NO_SLOT UINT32_MAX

/* An index is at most 3/4 full, where a run this long has a chance below 2^-100. */
#define TALLY_PROBES_MAX 2048

#define TALLY_HOT static inline __attribute__((always_inline))

struct tally_query {
	const struct tally_part *parts;
	size_t count;
	uint64_t length; /* as in struct tally_key */
	uint32_t tag;	 /* the low half of the hash */
};

/* Each part's hash is the seed of the next, so ("ab", "c") differs from ("a", "bc"). */
TALLY_HOT uint64_t tally_hash_parts(const struct tally_part *parts, size_t count, uint64_t seed)
{
	for (size_t i = 0; i < count; i++)
		seed = XXH3_64bits_withSeed(parts[i].text, parts[i].length, seed);
	return seed;
}

TALLY_HOT uint64_t tally_key_length(const struct tally_part *parts, size_t count)
{
	uint64_t length = count;

	for (size_t i = 0; i < count; i++)
		length += parts[i].length;
	return length;
}

TALLY_HOT struct tally_query tally_query_of(const struct tally_map *map,
					    const struct tally_part *parts, size_t count)
{
	return (struct tally_query){ parts, count, tally_key_length(parts, count),
				     (uint32_t)tally_hash_parts(parts, count, map->seed) };
}

TALLY_HOT bool tally_same_at(const char *a, const char *b, size_t offset, size_t size)
{
	uint64_t first = 0, second = 0;

	__builtin_memcpy(&first, a + offset, size);
	__builtin_memcpy(&second, b + offset, size);
	return first == second;
}

/* Keys are short: overlapping loads compare one in less time than a call to memcmp() takes. */
TALLY_HOT bool tally_same_bytes(const char *a, const char *b, size_t length)
{
	if (likely(length >= 8)) {
		for (size_t offset = 8; offset + 8 < length; offset += 8)
			if (!tally_same_at(a, b, offset, 8))
				return false;
		return likely(tally_same_at(a, b, 0, 8)) &&
		       likely(tally_same_at(a, b, length - 8, 8));
	}
	if (length >= 4)
		return tally_same_at(a, b, 0, 4) && tally_same_at(a, b, length - 4, 4);
	return !length ||
	       (a[0] == b[0] && a[length / 2] == b[length / 2] && a[length - 1] == b[length - 1]);
}

TALLY_HOT bool tally_key_matches(const struct tally_key *key, const struct tally_query *query)
{
	const char *text = (const char *)(key + 1);

	if (unlikely(le(key->length) != query->length))
		return false;
	for (size_t i = 0; i < query->count; i++) {
		const struct tally_part *part = &query->parts[i];

		if (!tally_same_bytes(text, part->text, part->length) ||
		    (i + 1 < query->count && text[part->length]))
			return false;
		text += part->length + 1;
	}
	return true;
}

/* The key, or NULL if it is not in the part of the index and the heap that the window shows. */
TALLY_HOT const struct tally_key *tally_key_find(const struct tally_map *map,
						 const struct tally_query *query)
{
	const struct tally_window window = *tally_acquire(&map->window);
	uint32_t index = le_acquire(&map->header->index);
	uint32_t bits = index & TALLY_INDEX_BITS_MASK;
	uint64_t start = tally_offset(index - bits), count = 1ull << bits;
	const uint64_t *entries = (uint64_t *)(window.base + start);
	uint32_t probe = query->tag;

	if (unlikely(!index || start + count * sizeof(*entries) > window.size))
		return NULL;
	do {
		uint64_t entry = le_acquire(&entries[probe & (count - 1)]);
		uint64_t offset = tally_offset((tally_ref)(entry >> 32));
		const struct tally_key *key = (struct tally_key *)(window.base + offset);

		if (unlikely(!entry))
			break;
		if (likely((uint32_t)entry == query->tag) &&
		    likely(offset + sizeof(*key) + query->length <= window.size) &&
		    likely(tally_key_matches(key, query)))
			return key;
	} while (++probe != query->tag + TALLY_PROBES_MAX);
	return NULL;
}

/* Finds the key or adds it. TALLY_NO_SLOT means that there is no room, or that it is too long. */
uint32_t tally_key_insert(struct tally_map *map, const struct tally_part *parts, size_t count,
			  uint32_t tag);

/* The key at `ref` with all of its text, whose checked length is in *length; or NULL. */
struct tally_key *tally_key_at(struct tally_map *map, tally_ref ref, uint32_t *length);

/* Splits the text of a key. Returns false unless it has exactly one part for each label. */
bool tally_key_split(const struct tally_map *map, const char *text, size_t length,
		     struct tally_part parts[TALLY_LABELS_MAX]);

/* How many keys there are, or -EBADMSG, or -ENOMEM if they cannot be mapped. */
int64_t tally_key_count(struct tally_map *map);
