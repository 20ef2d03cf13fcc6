/*
 * From keys to handles. A lookup is one long chain of dependent loads, so the usual case, a known
 * key whose row exists, is compiled by itself: with no calls, and for one part without any loop.
 */
#include "libcounter/keys.h"
#include "libcounter/rows.h"

#define SHORT_KEY 16
#define COMPILED_APART static __attribute__((noinline, flatten))

#define KIND(kind) (1u << (kind))
#define ADDING_KINDS (KIND(TALLY_COUNTER) | KIND(TALLY_GAUGE))

TALLY_HOT bool suits(const struct tally_map *map, unsigned int kinds, size_t parts)
{
	return likely(map && KIND(map->options.kind) & kinds && map->label_count == parts);
}

static __attribute__((noinline)) struct tally_counter
insert(struct tally_map *map, const struct tally_part *key, size_t parts, uint32_t tag)
{
	uint32_t slot = tally_key_insert(map, key, parts, tag);

	if (slot == TALLY_NO_SLOT)
		return tally_dropped_counter(map);
	return tally_counter_at(map, tally_position_of(map->shape.chunking, slot));
}

/* By value, so that the caller's key can stay in registers. */
static __attribute__((noinline)) struct tally_counter
insert_one(struct tally_map *map, struct tally_part key, uint32_t tag)
{
	return insert(map, &key, 1, tag);
}

TALLY_HOT struct tally_counter look_up(struct tally_map *map, const struct tally_part *key,
				       size_t parts)
{
	struct tally_query query = tally_query_of(map, key, parts);
	const struct tally_key *found = tally_key_find(map, &query);

	if (likely(found)) {
		struct tally_counter counter =
			tally_ready_counter(map, tally_unpack(le_relaxed(&found->position)));

		if (likely(counter.row))
			return counter;
	}
	if (__builtin_constant_p(parts) && parts == 1)
		return insert_one(map, *key, query.tag);
	return insert(map, key, parts, query.tag);
}

COMPILED_APART struct tally_counter look_up_parts(struct tally_map *map,
						  const struct tally_part *key, size_t parts)
{
	return look_up(map, key, parts);
}

COMPILED_APART struct tally_counter look_up_long(struct tally_map *map, struct tally_part key)
{
	return look_up(map, &key, 1);
}

TALLY_HOT struct tally_counter look_up_one_inline(struct tally_map *map, struct tally_part key)
{
	return likely(key.length <= SHORT_KEY) ? look_up(map, &key, 1) : look_up_long(map, key);
}

COMPILED_APART struct tally_counter look_up_one(struct tally_map *map, struct tally_part key)
{
	return look_up_one_inline(map, key);
}

static struct tally_counter by_parts(struct tally_map *map, unsigned int kinds,
				     const struct tally_part *key, size_t parts)
{
	if (!suits(map, kinds, parts))
		return tally_dropped_counter(map);
	return parts == 1 ? look_up_one(map, *key) : look_up_parts(map, key, parts);
}

static struct tally_counter by_strings(struct tally_map *map, unsigned int kinds,
				       const char *const *key, size_t parts)
{
	struct tally_part measured[TALLY_LABELS_MAX];

	if (!suits(map, kinds, parts) || (parts && !key))
		return tally_dropped_counter(map);
	for (size_t i = 0; i < parts; i++) {
		if (!key[i])
			return tally_dropped_counter(map);
		measured[i] = (struct tally_part){ key[i], strlen(key[i]) };
	}
	return by_parts(map, kinds, parts ? measured : NULL, parts);
}

/* The commonest lookup has a copy of its own, which spares it a second stack frame. */
__attribute__((flatten)) struct tally_counter tally_counter_str(struct tally_map *map,
								const char *key)
{
	if (!suits(map, ADDING_KINDS, 1) || unlikely(!key))
		return tally_dropped_counter(map);
	return look_up_one_inline(map, (struct tally_part){ key, strlen(key) });
}

struct tally_counter tally_counter_int(struct tally_map *map, int64_t key)
{
	char buffer[TALLY_DECIMAL_SIZE];

	if (!suits(map, ADDING_KINDS, 1))
		return tally_dropped_counter(map);
	return look_up_one(map, tally_decimal(key, buffer));
}

struct tally_counter tally_counter_labels(struct tally_map *map, const char *const *key,
					  size_t parts)
{
	return by_strings(map, ADDING_KINDS, key, parts);
}

struct tally_counter tally_counter_parts(struct tally_map *map, const struct tally_part *key,
					 size_t parts)
{
	return by_parts(map, ADDING_KINDS, key, parts);
}

struct tally_histogram tally_histogram(struct tally_map *map, const char *const *key, size_t parts)
{
	struct tally_counter first = by_strings(map, KIND(TALLY_HISTOGRAM), key, parts);

	return (struct tally_histogram){ first.cell, first.row };
}

struct tally_histogram tally_histogram_parts(struct tally_map *map, const struct tally_part *key,
					     size_t parts)
{
	struct tally_counter first = by_parts(map, KIND(TALLY_HISTOGRAM), key, parts);

	return (struct tally_histogram){ first.cell, first.row };
}

struct tally_gauge tally_gauge(struct tally_map *map, const char *const *key, size_t parts)
{
	struct tally_counter counter =
		by_strings(map, KIND(TALLY_GAUGE) | KIND(TALLY_LIVE_GAUGE), key, parts);
	struct tally_position position = { tally_row_of(counter.row)->chunk,
					   (uint32_t)(counter.cell / sizeof(int64_t)) };

	return (struct tally_gauge){ position.chunk == TALLY_NO_CHUNK ? TALLY_NO_POSITION
								      : tally_pack(position),
				     map };
}
