#include "runtime/hit/memo.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>

#include "runtime/libc/system.h"

#define FIRST_SLOTS 1024
#define GROWTH 4
#define CACHED_SLOTS 16384
#define MAX_SLOTS (1u << 24)
#define CHUNK_SIZE ((size_t)256 * 1024)
#define MAX_BYTES ((size_t)256 * 1024 * 1024)

struct memo_chunk {
	size_t used;
};

static size_t table_size(uint32_t slots)
{
	return sizeof(struct memo_table) + slots * sizeof(uintptr_t);
}

static bool grow(struct memo *memo, struct memo_table *full)
{
	uint32_t slots = full ? (full->mask + 1) * GROWTH : FIRST_SLOTS;
	struct memo_table *table = slots <= MAX_SLOTS ? system_pages(table_size(slots)) : NULL;

	if (!table)
		return false;
	table->older = full;
	table->mask = slots - 1;
	/* Pairs with the acquire in memo_newest(). */
	if (!__atomic_compare_exchange_n(&memo->table, &full, table, false, __ATOMIC_RELEASE,
					 __ATOMIC_RELAXED))
		munmap(table, table_size(slots));
	else if (full) /* or each page would soon fault twice: for a search, and for a key */
		madvise(table, table_size(slots), MADV_POPULATE_WRITE);
	return true;
}

int memo_start(struct memo *memo)
{
	return memo->table || grow(memo, NULL) ? 0 : -ENOMEM;
}

/* Most searches should end at the first slot, but a table out of cache had best be small. */
static uint32_t room_of(const struct memo_table *table)
{
	return (table->mask + 1) / (table->mask < CACHED_SLOTS ? 4 : 2);
}

/* A table in which one more key has been given room, or NULL. */
static struct memo_table *claim_room(struct memo *memo)
{
	for (;;) {
		struct memo_table *table = memo_newest(memo);
		uint32_t room = room_of(table);

		if (__atomic_load_n(&table->used, __ATOMIC_RELAXED) < room &&
		    __atomic_fetch_add(&table->used, 1, __ATOMIC_RELAXED) < room)
			return table;
		if (!grow(memo, table))
			return NULL;
	}
}

static void insert(struct memo_table *table, const uint64_t *key, size_t count)
{
	uint64_t hash = memo_hash(key, count);

	for (uint64_t at = hash;; at++) {
		uintptr_t empty = 0;

		/* Pairs with the acquire in memo_search(). */
		if (__atomic_compare_exchange_n(&table->slots[at & table->mask], &empty,
						(uintptr_t)key + memo_tag(hash), false,
						__ATOMIC_RELEASE, __ATOMIC_RELAXED))
			return;
	}
}

const uint64_t *memo_find_slowly(struct memo *memo, const uint64_t *key, size_t count)
{
	const struct memo_table *newest = memo_newest(memo);
	uint64_t hash = memo_hash(key, count);

	for (const struct memo_table *table = newest->older; table; table = table->older)
		__builtin_prefetch(&table->slots[hash & table->mask]);
	for (const struct memo_table *table = newest; table; table = table->older) {
		const uint64_t *stored = memo_search(table, key, count);
		struct memo_table *roomy = stored && table != newest ? claim_room(memo) : NULL;

		if (roomy)
			insert(roomy, stored, count);
		if (stored)
			return stored;
	}
	return NULL;
}

static char *allocate(struct memo *memo, size_t size)
{
	for (;;) {
		/* Pairs with the release below. */
		struct memo_chunk *chunk = __atomic_load_n(&memo->chunk, __ATOMIC_ACQUIRE), *fresh;
		size_t at = chunk ? __atomic_fetch_add(&chunk->used, size, __ATOMIC_RELAXED)
				  : CHUNK_SIZE;

		if (at + size <= CHUNK_SIZE)
			return (char *)chunk + at;
		fresh = __atomic_load_n(&memo->bytes, __ATOMIC_RELAXED) < MAX_BYTES
				? system_pages(CHUNK_SIZE)
				: NULL;
		if (!fresh)
			return NULL;
		if (chunk)
			madvise(fresh, CHUNK_SIZE, MADV_POPULATE_WRITE);
		fresh->used = round_up(sizeof(*fresh), memo->alignment);
		if (__atomic_compare_exchange_n(&memo->chunk, &chunk, fresh, false,
						__ATOMIC_RELEASE, __ATOMIC_RELAXED))
			__atomic_fetch_add(&memo->bytes, CHUNK_SIZE, __ATOMIC_RELAXED);
		else
			munmap(fresh, CHUNK_SIZE);
	}
}

void *memo_add(struct memo *memo, const uint64_t *key, size_t count, const void *record,
	       size_t size)
{
	char *copy = allocate(memo, round_up(size + count * sizeof(*key), memo->alignment));
	struct memo_table *table = copy ? claim_room(memo) : NULL;

	if (!table)
		return NULL;
	memcpy(copy, record, size);
	insert(table, memcpy(copy + size, key, count * sizeof(*key)), count);
	return copy;
}
