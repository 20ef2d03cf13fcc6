/* A hash table from byte strings to words, in order of insertion. All zeroes is an empty one. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "util/vector.h"

struct dictionary_entry {
	char *key; /* the dictionary's own copy, with a NUL after it; it never moves */
	size_t length;
	uint64_t hash;
	union {
		void *pointer;
		uint64_t number;
	};
};

struct dictionary {
	VECTOR(struct dictionary_entry) entries;
	uint32_t *slots; /* an index into entries plus one, or zero */
	size_t slot_count;
};

struct dictionary_entry *dictionary_find(const struct dictionary *dictionary, const void *key,
					 size_t length);

/* Finds the entry or adds it with a value of zero. It stays in place until the next addition. */
struct dictionary_entry *dictionary_add(struct dictionary *dictionary, const void *key,
					size_t length, bool *added);

void dictionary_free(struct dictionary *dictionary);
