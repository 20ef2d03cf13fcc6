#include "runtime/arch/x86_64/pads.h"

#include <limits.h>
#include <string.h>

#include "runtime/arch/x86_64/jump.h"
#include "runtime/heap.h"
#include "runtime/libc/system.h"

#define BUCKETS 251
#define MOST_PAGES 8192 /* each may be a mapping, of which Linux gives a process 65,530 */
#define MOST_MISSES 8
#define MIB ((uintptr_t)1024 * 1024)

/* malloc() goes on with mmap() once the heap has grown as far as a pad. */
#define HEAP_RESERVE (256 * MIB)
/* Beyond the stack's limit, which the program may raise. */
#define STACK_RESERVE (1024 * MIB)

struct pad_page {
	struct pad_page *next;
	struct code_block *block;
	uint8_t taken[]; /* a bit for each byte */
};

struct doors {
	struct pad_page *pages[BUCKETS];
};

static size_t page_count;

static bool may_map(const struct module *module, const struct reserves *reserves, uintptr_t page)
{
	bool is_low = module->start < ARCH_SANITIZER_SHADOW;

	/* An emulator may keep the stack below the libraries. */
	return page_count < MOST_PAGES && page >= LOWEST_ADDRESS &&
	       (!is_low || page < ARCH_SANITIZER_SHADOW) && page - reserves->heap >= HEAP_RESERVE &&
	       (page < reserves->stack_bottom - STACK_RESERVE || page > reserves->stack_top);
}

static struct pad_page *add_page(struct module *module, uintptr_t start, struct pad_page **bucket)
{
	struct pad_page *page = heap_alloc(sizeof(*page) + page_size / CHAR_BIT);

	if (!page || code_block_new_at(module, start, &page->block) != 0) {
		heap_free(page);
		return NULL;
	}
	page_count++;
	page->next = *bucket;
	return *bucket = page;
}

/* The open page that holds an address, or NULL if there cannot be one. */
static struct pad_page *page_at(struct module *module, const struct reserves *reserves,
				uintptr_t address)
{
	struct pad_page **bucket = &module->doors->pages[address / page_size % BUCKETS],
			*page = *bucket;
	uintptr_t start = address & -page_size;

	while (page && (uintptr_t)page->block->start != start)
		page = page->next;
	if (!page && may_map(module, reserves, start))
		page = add_page(module, start, bucket);
	return page && code_block_open(page->block) == 0 ? page : NULL;
}

/* Writes the pad, if its bytes are free and all in the page. */
static bool place(struct pad_page *page, const struct jump *pad)
{
	size_t first = pad->address - (uintptr_t)page->block->start, end = first + pad->size;

	for (size_t at = first; at < end; at++)
		if (at == page_size || page->taken[at / CHAR_BIT] >> at % CHAR_BIT & 1)
			return false;
	for (size_t at = first; at < end; at++)
		page->taken[at / CHAR_BIT] |= (uint8_t)(1u << at % CHAR_BIT);
	memcpy((void *)pad->address, pad->bytes, pad->size);
	return true;
}

/* Every search starts at a multiple of its count, so that those of neighbours meet in one page. */
uintptr_t pad_new(struct module *module, const struct reserves *reserves, uintptr_t first,
		  size_t count, uintptr_t target)
{
	struct pad_page *page = NULL;

	if (!module->doors && !(module->doors = heap_alloc(sizeof(*module->doors))))
		return 0;
	for (size_t step = 0; step < count;) {
		uintptr_t address = first + ((step - first) & (count - 1));
		struct jump pad = arch_jump(address, target);

		if (!page || address - (uintptr_t)page->block->start >= page_size)
			page = page_at(module, reserves, address);
		if (!pad.size)
			pad = x86_far_jump(address, target);
		if (page && place(page, &pad))
			return address;
		step += page || count < MOST_MISSES ? 1 : count / MOST_MISSES;
	}
	return 0;
}

void pads_forget(struct module *module)
{
	for (size_t i = 0; module->doors && i < BUCKETS; i++) {
		for (struct pad_page *page = module->doors->pages[i], *next; page; page = next) {
			next = page->next;
			heap_free(page);
			page_count--;
		}
	}
	heap_free(module->doors);
}
