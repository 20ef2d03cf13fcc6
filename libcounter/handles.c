/* From keys to handles. */
#include "libcounter/handles.h"

#include "libcounter/keys.h"
#include "libcounter/rows.h"

TALLY_HOT uint32_t find_or_insert(struct tally_map *map, const struct tally_part *key, size_t parts)
{
	struct tally_query query;
	uint32_t slot;

	if (parts != map->label_count)
		return TALLY_NO_SLOT;
	query = tally_query_of(map, key, parts);
	slot = tally_key_find(map, &query);
	if (__builtin_expect(slot != TALLY_NO_SLOT, 1))
		return slot;
	return tally_key_insert(map, key, parts, query.tag);
}

TALLY_HOT bool is_kind(const struct tally_map *map, enum tally_kind kind)
{
	return map && map->options.kind == kind;
}

/* A plain gauge adds as a counter does. */
TALLY_HOT bool takes_counters(const struct tally_map *map)
{
	return is_kind(map, TALLY_COUNTER) || is_kind(map, TALLY_GAUGE);
}

TALLY_HOT struct tally_counter counter_at(struct tally_map *map, uint32_t slot)
{
	return slot == TALLY_NO_SLOT ? tally_dropped_counter(map) : tally_slot_counter(map, slot);
}

static struct tally_histogram histogram_at(struct tally_map *map, uint32_t slot)
{
	struct tally_counter first = counter_at(map, slot);

	return (struct tally_histogram){ first.cell, first.row };
}

static __attribute__((noinline, flatten)) uint32_t
slot_of_parts(struct tally_map *map, const struct tally_part *key, size_t parts)
{
	return find_or_insert(map, key, parts);
}

uint32_t tally_slot_of(struct tally_map *map, const char *const *key, size_t parts)
{
	struct tally_part measured[TALLY_LABELS_MAX];

	if (parts != map->label_count || (parts && !key))
		return TALLY_NO_SLOT;
	for (size_t i = 0; i < parts; i++) {
		if (!key[i])
			return TALLY_NO_SLOT;
		measured[i] = (struct tally_part){ key[i], strnlen(key[i], TALLY_KEY_MAX) };
	}
	return slot_of_parts(map, parts ? measured : NULL, parts);
}

/* The commonest case, compiled without the loops over parts. */
static __attribute__((flatten)) struct tally_counter counter_of_one(struct tally_map *map,
								    struct tally_part key)
{
	return counter_at(map, takes_counters(map) ? find_or_insert(map, &key, 1) : TALLY_NO_SLOT);
}

struct tally_counter tally_counter_str(struct tally_map *map, const char *key)
{
	if (!key)
		return tally_dropped_counter(map);
	return counter_of_one(map, (struct tally_part){ key, strlen(key) });
}

struct tally_counter tally_counter_int(struct tally_map *map, int64_t key)
{
	char buffer[TALLY_DECIMAL_SIZE];

	return counter_of_one(map, tally_decimal(key, buffer));
}

struct tally_counter tally_counter_labels(struct tally_map *map, const char *const *key,
					  size_t parts)
{
	return counter_at(map,
			  takes_counters(map) ? tally_slot_of(map, key, parts) : TALLY_NO_SLOT);
}

struct tally_counter tally_counter_parts(struct tally_map *map, const struct tally_part *key,
					 size_t parts)
{
	return counter_at(map,
			  takes_counters(map) ? slot_of_parts(map, key, parts) : TALLY_NO_SLOT);
}

struct tally_histogram tally_histogram(struct tally_map *map, const char *const *key, size_t parts)
{
	return histogram_at(map, is_kind(map, TALLY_HISTOGRAM) ? tally_slot_of(map, key, parts)
							       : TALLY_NO_SLOT);
}

struct tally_histogram tally_histogram_parts(struct tally_map *map, const struct tally_part *key,
					     size_t parts)
{
	return histogram_at(map, is_kind(map, TALLY_HISTOGRAM) ? slot_of_parts(map, key, parts)
							       : TALLY_NO_SLOT);
}
