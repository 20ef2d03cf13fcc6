#include "util/dictionary.h"

#include <string.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

/* The slot that holds the key, or the free one where it belongs. */
static uint32_t *find_slot(const struct dictionary *dictionary, const void *key, size_t length,
			   uint64_t hash)
{
	for (size_t at = hash;; at++) {
		uint32_t *slot = &dictionary->slots[at & (dictionary->slot_count - 1)];
		const struct dictionary_entry *entry;

		if (!*slot)
			return slot;
		entry = &dictionary->entries.items[*slot - 1];
		if (entry->hash == hash && entry->length == length &&
		    memcmp(entry->key, key, length) == 0)
			return slot;
	}
}

static void grow(struct dictionary *dictionary)
{
	uint32_t number = 0;

	free(dictionary->slots);
	dictionary->slot_count = dictionary->slot_count ? 4 * dictionary->slot_count : 16;
	dictionary->slots = xcalloc(dictionary->slot_count, sizeof(*dictionary->slots));
	vector_each(entry, &dictionary->entries)
		*find_slot(dictionary, entry->key, entry->length, entry->hash) = ++number;
}

struct dictionary_entry *dictionary_find(const struct dictionary *dictionary, const void *key,
					 size_t length)
{
	uint32_t number;

	if (!dictionary->slots)
		return NULL;
	number = *find_slot(dictionary, key, length, XXH3_64bits(key, length));
	return number ? &dictionary->entries.items[number - 1] : NULL;
}

struct dictionary_entry *dictionary_add(struct dictionary *dictionary, const void *key,
					size_t length, bool *added)
{
	struct dictionary_entry entry = { .length = length, .hash = XXH3_64bits(key, length) };
	uint32_t *slot;

	if (2 * dictionary->entries.count >= dictionary->slot_count)
		grow(dictionary);
	slot = find_slot(dictionary, key, length, entry.hash);
	if (added)
		*added = !*slot;
	if (!*slot) {
		entry.key = memcpy(xcalloc(length + 1, 1), key, length);
		vector_push(&dictionary->entries, entry);
		*slot = (uint32_t)dictionary->entries.count;
	}
	return &dictionary->entries.items[*slot - 1];
}

void dictionary_free(struct dictionary *dictionary)
{
	vector_each(entry, &dictionary->entries)
		free(entry->key);
	vector_free(&dictionary->entries);
	free(dictionary->slots);
	*dictionary = (struct dictionary){ 0 };
}
