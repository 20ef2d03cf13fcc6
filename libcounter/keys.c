/*
 * Adding keys, lock-free, between processes that may die at any instruction.
 *
 * The list of keys is the truth, and one compare-and-swap on its last link adds a key. The index
 * only speeds up the search, and anyone may do the work that brings it up to date:
 *
 * 1. Every key up to header->newest is in the current index. At most one key follows it.
 * 2. A writer that finds a key after `newest` indexes it and advances `newest` before it goes on.
 * 3. Otherwise it searches the index, and links its key after the `newest` that it read before the
 *    search. If that succeeds, the search covered every key: so no key is added twice, and no slot
 *    goes unused.
 * 4. A full index is copied into a larger one before the next key is linked. Entering a
 *    key twice changes nothing, so any number of writers may copy at once.
 *
 * tests/models/keys.pml checks this protocol.
 */
#include "libcounter/keys.h"

#include <errno.h>

/* Below this, an index grows fourfold: a few spare kilobytes cost less than the copies would. */
#define SMALL_INDEX_BITS 10

typedef uint64_t unaligned_word __attribute__((aligned(1), may_alias));

struct index {
	uint64_t *entries;
	uint32_t bits;
};

/* A key that has been written, and that nobody else can reach until it is linked. */
struct draft {
	tally_ref ref;
	struct tally_key *key;
};

struct tally_key *tally_key_at(struct tally_map *map, tally_ref ref, uint32_t *length)
{
	struct tally_key *key = tally_at(map, ref, sizeof(*key));

	if (!key)
		return NULL;
	*length = le_relaxed(&key->length);
	return *length <= TALLY_KEY_MAX ? tally_at(map, ref, sizeof(*key) + *length) : NULL;
}

bool tally_key_split(const struct tally_map *map, const char *text, size_t length,
		     struct tally_part parts[TALLY_LABELS_MAX])
{
	for (size_t i = 0; i < map->label_count; i++) {
		parts[i] = (struct tally_part){ text, strnlen(text, length) };
		if (parts[i].length == length)
			return false;
		text += parts[i].length + 1;
		length -= parts[i].length + 1;
	}
	return length == 0;
}

static struct tally_key *key_or_start(struct tally_map *map, tally_ref ref)
{
	return ref ? tally_at(map, ref, sizeof(struct tally_key)) : &map->header->before_first;
}

/* Widens the window over everything that has been published so far. */
static bool catch_up(struct tally_map *map)
{
	return tally_window_over(map,
				 tally_min(le_relaxed(&map->header->reserved), map->file_size));
}

int64_t tally_key_count(struct tally_map *map)
{
	tally_ref ref = le_acquire(&map->header->newest);
	const struct tally_key *newest;
	uint64_t count;

	if (!catch_up(map))
		return -ENOMEM;
	newest = key_or_start(map, ref);
	if (!newest)
		return -EBADMSG;
	count = (uint64_t)le_relaxed(&newest->number) + (le_acquire(&newest->next) != 0);
	return count <= map->options.capacity ? (int64_t)count : -EBADMSG;
}

static uint64_t index_size(uint32_t bits)
{
	return sizeof(uint64_t) << bits;
}

static struct index index_at(struct tally_map *map, uint32_t word)
{
	uint32_t bits = word & TALLY_INDEX_BITS_MASK;

	return (struct index){ tally_at(map, word - bits, index_size(bits)), bits };
}

static bool enter(struct index index, uint64_t entry)
{
	uint64_t mask = (1ull << index.bits) - 1;
	uint64_t home = entry & mask;

	for (uint64_t probe = home; probe < home + TALLY_PROBES_MAX; probe++) {
		uint64_t *place = &index.entries[probe & mask];
		uint64_t found = le_acquire(place);

		if ((!found && le_exchange(place, &found, entry)) || found == entry)
			return true;
	}
	return false;
}

static bool copy_index(struct index from, struct index to)
{
	for (uint64_t i = 0; i < 1ull << from.bits; i++) {
		uint64_t entry = le_acquire(&from.entries[i]);

		if (entry && !enter(to, entry))
			return false;
	}
	return true;
}

/* Makes the index large enough for one key more than `keys`. */
static bool make_room(struct tally_map *map, uint32_t keys)
{
	struct tally_header *header = map->header;
	uint32_t word = le_acquire(&header->index);
	uint32_t bits = word & TALLY_INDEX_BITS_MASK;
	struct index old, new;

	if (keys < (3ull << bits) / 4)
		return true;
	old = index_at(map, word);
	if (word && !old.entries)
		return false;
	new.bits = word ? bits + (bits < SMALL_INDEX_BITS ? 2 : 1) : TALLY_INDEX_FIRST_BITS;
	new.entries = tally_claim(map, &header->indexes[new.bits], index_size(new.bits),
				  TALLY_INDEX_ALIGNMENT);
	if (!new.entries || (word && !copy_index(old, new)))
		return false;
	le_exchange(&header->index, &word, le_relaxed(&header->indexes[new.bits]) | new.bits);
	return true;
}

/* Indexes the key at `ref`, which follows `newest`, and makes it the newest. */
static bool settle(struct tally_map *map, tally_ref newest, tally_ref ref, uint32_t tag)
{
	/* We saw the link, so we see the index that its writer made room in, or a later one. */
	struct index index = index_at(map, le_acquire(&map->header->index));

	if (!index.entries || !enter(index, (uint64_t)ref << 32 | tag))
		return false;
	/* Pairs with the acquire in try_insert(), whose search must find this entry. */
	le_exchange(&map->header->newest, &newest, ref);
	return true;
}

/* The same for a key whose writer has not got that far, and may be dead. */
static bool help(struct tally_map *map, tally_ref newest, tally_ref ref, uint32_t number)
{
	struct tally_part parts[TALLY_LABELS_MAX];
	uint32_t length;
	const struct tally_key *key = tally_key_at(map, ref, &length);

	/* The number must rise, or a damaged list could lead us round in circles. */
	return key && le_relaxed(&key->number) == number &&
	       tally_key_split(map, (const char *)(key + 1), length, parts) &&
	       settle(map, newest, ref, tally_query_of(map, parts, map->label_count).tag);
}

/*
 * Fails at a NUL, reading each byte once as the original may be changing. ThreadSanitizer would see
 * a memcpy(), but not the link that publishes it, and report a race.
 */
static bool copy_part(char *to, struct tally_part part)
{
	size_t i = 0;

	for (; i + sizeof(unaligned_word) <= part.length; i += sizeof(unaligned_word)) {
		uint64_t word = *(const volatile unaligned_word *)(part.text + i);

		if (zero_bytes(word))
			return false;
		*(unaligned_word *)(to + i) = word;
	}
	for (; i < part.length; i++) {
		to[i] = tally_relaxed(&part.text[i]);
		if (!to[i])
			return false;
	}
	return true;
}

static bool write_draft(struct tally_map *map, const struct tally_query *query, struct draft *draft)
{
	uint64_t size = sizeof(struct tally_key) + query->length;
	char *text;

	draft->ref = tally_allocate(map, size, TALLY_REF_UNIT);
	draft->key = tally_at(map, draft->ref, size);
	if (!draft->key)
		return false;
	draft->key->length = le((uint32_t)query->length);
	text = (char *)(draft->key + 1);
	for (size_t i = 0; i < query->count; i++) {
		if (!copy_part(text, query->parts[i]))
			return false;
		text += query->parts[i].length + 1;
	}
	return true;
}

static int64_t slot_of(const struct tally_map *map, const struct tally_key *key)
{
	uint32_t slot = le_relaxed(&key->number) - 1;

	return slot < map->options.capacity ? (int64_t)slot : -EBADMSG;
}

/* Like tally_key_find(), but a miss is certain: -ENOENT. */
static int64_t search(struct tally_map *map, const struct tally_query *query)
{
	const struct tally_window *window;

	/* Unless the file outgrew the window meanwhile, the search saw whatever it was led to. */
	do {
		const struct tally_key *key;

		window = tally_acquire(&map->window);
		key = tally_key_find(map, query);
		if (key)
			return slot_of(map, key);
		if (!catch_up(map))
			return -ENOMEM;
	} while (window != tally_acquire(&map->window));
	return -ENOENT;
}

/* Returns the slot, or -EAGAIN if another key got in first, or another error. */
static int64_t try_insert(struct tally_map *map, const struct tally_query *query,
			  struct draft *draft)
{
	tally_ref newest = le_acquire(&map->header->newest);
	struct tally_key *last = key_or_start(map, newest);
	int64_t slot = search(map, query);
	tally_ref next;
	uint32_t keys;

	if (slot != -ENOENT || !last || !map->writable)
		return slot;
	keys = le_relaxed(&last->number);
	next = le_acquire(&last->next);
	if (keys >= map->options.capacity)
		return -ENOSPC;
	if (next)
		return help(map, newest, next, keys + 1) ? -EAGAIN : -EBADMSG;
	if (!make_room(map, keys) || (!draft->key && !write_draft(map, query, draft)))
		return -ENOSPC;
	draft->key->number = le(keys + 1);
	draft->key->position = le(tally_pack(tally_position_of(map->shape.chunking, keys)));
	if (!le_exchange(&last->next, &next, draft->ref))
		return -EAGAIN;
	settle(map, newest, draft->ref, query->tag);
	return keys;
}

uint32_t tally_key_insert(struct tally_map *map, const struct tally_part *parts, size_t count,
			  uint32_t tag)
{
	struct tally_query query = { parts, count, tally_key_length(parts, count), tag };
	struct draft draft = { 0 };
	int64_t slot = -EAGAIN;

	if (query.length > TALLY_KEY_MAX)
		return TALLY_NO_SLOT;
	while (slot == -EAGAIN)
		slot = try_insert(map, &query, &draft);
	return slot < 0 ? TALLY_NO_SLOT : (uint32_t)slot;
}
