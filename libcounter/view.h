/* A process's view of a map: a checked copy of its description, and a window on its file. */
#pragma once

#include "libcounter/arch/arch.h"
#include "libcounter/guest.h"
#include "libcounter/layout.h"
#include "libcounter/order.h"

#include <unistd.h>

#define likely(condition) __builtin_expect(!!(condition), 1)
#define unlikely(condition) __builtin_expect(!!(condition), 0)

/* A mapping of the start of the file. Each is larger than the last, and all stay valid. */
struct tally_window {
	char *base;
	size_t size;
};

#define TALLY_WINDOWS 10

/* How slots, and so keys, are dealt into chunks. */
struct tally_chunking {
	uint32_t slot_cells; /* in each group */
	uint32_t first_bits; /* chunks 0 and 1 have 2^this slots, and the next ones double */
	uint32_t last_bits;  /* up to 2^this */
};

/* What follows from the description. */
struct tally_shape {
	struct tally_chunking chunking;
	uint32_t groups; /* of cells in a slot: more than one only in a histogram */
	uint32_t lanes;
};

struct tally_map {
	const struct tally_window *window; /* the largest so far */
	struct tally_header *header;
	struct tally_shape shape;
	size_t label_count;
	struct tally_options options;
	uint64_t seed;
	const uint16_t *bucket_guide; /* see buckets.h */

	/* See rows.h. */
	size_t row_size;
	size_t chunk_rows_size;
	uint32_t chunks;
	uint32_t row_block_bits;
	uint32_t row_stagger;
	uintptr_t *row_origins; /* of each block: where chunk 0 would be, were it in that block */
	struct tally_row *dropped_row;

	/* Where this process adds. It holds zero until the process has a live gauge's share. */
	const tally_ref *sheet;
	uint32_t cpus;
	uint32_t attempts_to_skip; /* after the kernel refused to grow the map */
	bool writable;
	bool has_arenas; /* the machine has several nodes, and we may ask it for pages */
	bool truncated;
	uint64_t heap_start;
	uint64_t file_size;
	uint64_t device;
	uint64_t inode;
	size_t own_size;
	struct tally_window windows[TALLY_WINDOWS];
	const char *labels[TALLY_LABELS_MAX];
	struct tally_live *live;	/* see live.h */
	struct tally_journal *journal;	/* see journal.h; NULL unless a tool asks for one */
	struct tally_map *next_guarded; /* see guard.h */
};

static inline uint64_t tally_round_up(uint64_t value, uint64_t power_of_two)
{
	return (value + power_of_two - 1) & -power_of_two;
}

static inline uint64_t tally_min(uint64_t a, uint64_t b)
{
	return a < b ? a : b;
}

static inline uint32_t tally_log2(uint64_t nonzero)
{
	return 63 ^ (uint32_t)__builtin_clzll(nonzero);
}

static inline uint64_t tally_offset(tally_ref ref)
{
	return (uint64_t)ref * TALLY_REF_UNIT;
}

/* The bytes of the bounds, labels and help. */
static inline size_t tally_texts_size(const struct tally_description *description)
{
	return description->bound_count * sizeof(uint64_t) + description->labels_size +
	       description->help_size;
}

static inline size_t tally_page_size(void)
{
	return (size_t)getpagesize();
}

/*
 * Addresses that are equal modulo 4 KiB compete for the same few cache lines, and a store to one
 * holds up loads from the others. So the `n`th map starts its cells and rows at this offset.
 */
static inline size_t tally_stagger(uint32_t n)
{
	return (size_t)n * 2 * TALLY_CACHE_LINE % 4096;
}

/* Whether the machine has more than one NUMA node. */
bool tally_has_nodes(void);

/* Zeroed private memory from the kernel, or NULL. Leaves errno unchanged. */
void *tally_private_pages(size_t size);

/* window.c */

int tally_window_open(struct tally_map *map, int fd);
void tally_windows_close(struct tally_map *map);

__attribute__((cold)) char *tally_window_widen(struct tally_map *map,
					       const struct tally_window *current, uint64_t end);

/* The start of a mapping of at least `end` bytes of the file, or NULL. */
static inline char *tally_window_over(struct tally_map *map, uint64_t end)
{
	const struct tally_window *window = tally_acquire(&map->window);

	return end <= window->size ? window->base : tally_window_widen(map, window, end);
}

/* The address of `size` bytes of the heap, or NULL if that is not where `ref` leads. */
static inline void *tally_at(struct tally_map *map, tally_ref ref, uint64_t size)
{
	uint64_t offset = tally_offset(ref);
	char *base;

	/* Whoever published `ref` had seen `reserved` cover it. */
	if (offset < map->heap_start || offset + size > le_relaxed(&map->header->reserved))
		return NULL;
	base = tally_window_over(map, offset + size);
	return base ? base + offset : NULL;
}

/* Whether to try a system call that has been failing. Call tally_back_off() if it fails again. */
bool tally_may_retry(struct tally_map *map);
void tally_back_off(struct tally_map *map);

/* heap.c */

/* Backs these bytes of a mapping with memory, if there is any. Leaves errno unchanged. */
bool tally_populate(char *base, uint64_t from, uint64_t to);

/* Zeroed memory that is safe to touch, or 0 if there is none. */
tally_ref tally_allocate(struct tally_map *map, uint64_t size, uint64_t alignment);

/* What *place leads to, allocated first if need be; or NULL. */
void *tally_claim(struct tally_map *map, tally_ref *place, uint64_t size, uint64_t alignment);

/* arenas.c */

/* How much memory a CPU sets aside at a time. */
uint64_t tally_arena_size(void);

/* Tries to make *place lead to memory on the node of `cpu`, where the caller runs. */
void tally_claim_near(struct tally_map *map, uint32_t cpu, tally_ref *place, uint64_t size);
