/* Sorting and filtering a snapshot's series. */
#include <ctype.h>
#include <endian.h>

#include "report/snapshot.h"

/*
 * "Largest first, then by key" is the order of a string of 64-bit digits: two for the value, then
 * the key. A radix sort by one digit at a time touches each key's memory a few times, where
 * comparisons would miss the cache twenty times per key in a map of a million.
 */
#define VALUE_DIGITS 2
#define FEW 48

struct entry {
	uint64_t digit;
	const struct series *series;
};

struct sorter {
	const struct snapshot_map *map;
	enum snapshot_order order;
	struct entry *spare;
	const struct entry *unwanted; /* from here on, the order does not matter */
};

static wide_int rank(const struct sorter *sorter, const struct series *series)
{
	if (sorter->map->compared)
		return series->value < 0 ? -series->value : series->value;
	if (sorter->order == SNAPSHOT_BY_SUM && sorter->map->kind == SNAPSHOT_HISTOGRAM)
		return series_detail(series)->sum;
	return series->value;
}

/* Returns false if the digit is past the end of the key. */
static bool load_digit(const struct sorter *sorter, struct entry *entry, size_t depth)
{
	const struct series *series = entry->series;
	size_t at = (depth - VALUE_DIGITS) * sizeof(uint64_t);
	uint64_t word = 0;

	if (depth < VALUE_DIGITS) {
		wide_int value = rank(sorter, series);

		entry->digit = depth ? ~(uint64_t)value : (uint64_t)(value >> 64) ^ INT64_MAX;
		return true;
	}
	if (at + sizeof(word) <= series->key_size)
		memcpy(&word, series->key + at, sizeof(word));
	else if (at < series->key_size)
		memcpy(&word, series->key + at, series->key_size - at);
	entry->digit = be64toh(word);
	return at < series->key_size;
}

static void insertion_sort(struct entry *entries, size_t count)
{
	for (size_t i = 1; i < count; i++) {
		struct entry entry = entries[i];
		size_t at = i;

		for (; at && entries[at - 1].digit > entry.digit; at--)
			entries[at] = entries[at - 1];
		entries[at] = entry;
	}
}

static void sort_by_byte(struct entry *entries, size_t count, struct entry *spare, int shift)
{
	size_t starts[256 + 1] = { 0 };

	for (size_t i = 0; i < count; i++)
		starts[(entries[i].digit >> shift & 0xff) + 1]++;
	for (size_t i = 1; i < 256; i++)
		starts[i] += starts[i - 1];
	for (size_t i = 0; i < count; i++)
		spare[starts[entries[i].digit >> shift & 0xff]++] = entries[i];
	memcpy(entries, spare, count * sizeof(*entries));
}

/* `varying` has the bits in which the digits differ. */
static void sort_by_digit(struct entry *entries, size_t count, struct entry *spare,
			  uint64_t varying)
{
	if (count <= FEW) {
		insertion_sort(entries, count);
		return;
	}
	for (int shift = 0; shift < 64; shift += 8)
		if (varying >> shift & 0xff)
			sort_by_byte(entries, count, spare, shift);
}

static void sort_from(const struct sorter *sorter, struct entry *entries, size_t count,
		      size_t depth)
{
	uint64_t varying = 0;

	for (; !varying; depth++) {
		bool more = false;

		for (size_t i = 0; i < count; i++) {
			more |= load_digit(sorter, &entries[i], depth);
			varying |= entries[i].digit ^ entries[0].digit;
		}
		if (!more)
			return;
	}
	sort_by_digit(entries, count, sorter->spare, varying);
	for (size_t start = 0, end = 0; start < count && entries + start < sorter->unwanted;
	     start = end) {
		while (end < count && entries[end].digit == entries[start].digit)
			end++;
		if (end - start > 1)
			sort_from(sorter, entries + start, end - start, depth);
	}
}

static bool is_whole_number(const char *part)
{
	const char *digit = part + (*part == '-');

	return isdigit((unsigned char)*digit) && !digit[strspn(digit, "0123456789")];
}

/* Negative numbers come first, then other numbers, then text. A longer number is a larger one. */
static char *encode_part(char *to, const char *part, size_t size)
{
	uint32_t length = htobe32((uint32_t)size);
	char *start = to + 1;

	if (!is_whole_number(part)) {
		*to = '\2';
		return mempcpy(start, part, size);
	}
	*to = *part == '-' ? '\0' : '\1';
	to = mempcpy(mempcpy(start, &length, sizeof(length)), part, size);
	for (; *part == '-' && start < to; start++)
		*start = (char)~*start;
	return to;
}

/* Stand-ins for the series, whose keys' bytes are in the order that people expect of the keys. */
static struct series *encode_keys(const struct snapshot_map *map, char **bytes)
{
	struct series *encoded = xrealloc_bulk(NULL, map->series.count, sizeof(*encoded));
	size_t size = map->series.count * map->label_count * (1 + sizeof(uint32_t));
	char *to;

	vector_each(series, &map->series)
		size += series->key_size;
	to = *bytes = xrealloc_bulk(NULL, size, 1);
	for (size_t i = 0; i < map->series.count; i++) {
		const char *part = map->series.items[i].key, *start = to;

		for (size_t label = 0; label < map->label_count; label++, part += size) {
			size = strlen(part) + 1;
			to = encode_part(to, part, size);
		}
		encoded[i] = (struct series){ .key = start, .key_size = (uint32_t)(to - start) };
	}
	return encoded;
}

/* Leaves only the first `kept` series. */
static void sort_series(struct snapshot_map *map, enum snapshot_order order, size_t kept)
{
	size_t count = map->series.count;
	struct entry *entries = xrealloc_bulk(NULL, 2 * count, sizeof(*entries));
	struct series *sorted = xrealloc_bulk(NULL, kept, sizeof(*sorted));
	char *keys = NULL;
	struct series *encoded = order == SNAPSHOT_BY_KEY ? encode_keys(map, &keys) : NULL;
	const struct series *judged = encoded ?: map->series.items;

	for (size_t i = 0; i < count; i++)
		entries[i].series = &judged[i];
	sort_from(&(struct sorter){ map, order, entries + count, entries + kept }, entries, count,
		  encoded ? VALUE_DIGITS : 0);
	for (size_t i = 0; i < kept; i++)
		sorted[i] = map->series.items[entries[i].series - judged];
	free(keys);
	free(encoded);
	free(entries);
	free(map->series.items);
	map->series.items = sorted;
	map->series.room = kept;
}

static void remove_zeroes(struct snapshot_map *map)
{
	size_t kept = 0;

	vector_each(series, &map->series)
		if (!series_is_zero(series))
			map->series.items[kept++] = *series;
	map->series.count = kept;
}

void snapshot_select_map(struct snapshot_map *map, const struct snapshot_selection *selection)
{
	size_t kept;

	snapshot_forget_index(map);
	if (selection->non_zero)
		remove_zeroes(map);
	kept = map->series.count;
	if (selection->limit && selection->limit < kept)
		kept = selection->limit;
	if (selection->order != SNAPSHOT_UNSORTED && map->series.count > 1)
		sort_series(map, selection->order, kept);
	map->omitted += map->series.count - kept;
	map->series.count = kept;
}

void snapshot_select(struct snapshot *snapshot, const struct snapshot_selection *selection)
{
	snapshot->selection = *selection;
	vector_each(map, &snapshot->maps)
		snapshot_select_map(*map, selection);
}
