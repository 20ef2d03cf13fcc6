/*
 * From the values of a hit's labels to a series. Maps are keyed by text, which is slow to make, so
 * the process remembers what each combination of raw values has led to.
 */
#pragma once

#include "runtime/hit/addresses.h"
#include "runtime/hit/memo.h"
#include "runtime/hit/peek.h"
#include "runtime/patch/sites.h"

#define KEY_WORDS(labels) (1 + (labels)*PEEK_STRING_WORDS)

/* The site's owner; then a word for a number, two for a symbol, or a string's words. */
struct key {
	uint64_t *words;
	size_t count;
	uint32_t unreadable; /* a bit for each label, which then has no words */
};

extern struct memo known_keys;

static inline void key_add(struct key *key, uint32_t label, enum abi_value_type type,
			   uint64_t value)
{
	size_t words = 1;

	if (type == ABI_VALUE_STRING)
		words = peek_string(value, key->words + key->count);
	else
		key->words[key->count] = value;
	/* address_text() has the fence that orders this load. */
	if (type == ABI_VALUE_SYMBOL)
		key->words[key->count + words++] =
			__atomic_load_n(&addresses_epoch, __ATOMIC_RELAXED);
	key->count += words;
	key->unreadable |= (uint32_t)!words << label;
}

/* Looks the key up in the site's maps, and remembers the answer. */
struct destination key_resolve(const struct site *site, const struct key *key);

/* The same for a site with no labels to evaluate. */
struct destination key_fixed(const struct site *site);

/* The series, with "?" for each label, under which a span is unfinished until its key is known. */
struct tally_counter key_pending(const struct site *site, size_t label_count);

/* Counts a hit whose filter or amount failed. */
void key_count_unreadable(const struct site *site, const struct key *key);
