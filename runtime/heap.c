#include "runtime/heap.h"

#include <stdint.h>
#include <string.h>
#include <sys/mman.h>

#include "runtime/libc/system.h"

#define SMALLEST_ORDER 5
#define LARGEST_ORDER 13 /* larger blocks are mappings of their own */
#define SLAB_SIZE ((size_t)64 * 1024)

struct block {
	size_t size;
	struct block *next_free;
	char memory[];
};

static struct block *free_blocks[LARGEST_ORDER + 1];
static char *slab;
static size_t slab_left;

static int order_of(size_t size)
{
	int order = SMALLEST_ORDER;

	while (((size_t)1 << order) < size)
		order++;
	return order;
}

static struct block *take_small(size_t size)
{
	int order = order_of(size);
	struct block *block = free_blocks[order];

	size = (size_t)1 << order;
	if (block) {
		free_blocks[order] = block->next_free;
		return memset(block, 0, size);
	}
	if (slab_left < size) {
		slab = system_pages(SLAB_SIZE);
		slab_left = slab ? SLAB_SIZE : 0;
		if (!slab)
			return NULL;
	}
	slab_left -= size;
	return (struct block *)(slab + slab_left);
}

void *heap_alloc(size_t size)
{
	struct block *block;

	if (__builtin_add_overflow(size, sizeof(*block), &size))
		return NULL;
	block = size <= 1u << LARGEST_ORDER ? take_small(size) : system_pages(size);
	if (!block)
		return NULL;
	block->size = size;
	return block->memory;
}

void *heap_copy(const void *bytes, size_t size)
{
	void *copy = heap_alloc(size);

	return copy ? memcpy(copy, bytes, size) : NULL;
}

char *heap_copy_string(const char *text)
{
	return heap_copy(text, strlen(text) + 1);
}

void heap_free(void *memory)
{
	struct block *block;

	if (!memory)
		return;
	block = (struct block *)memory - 1;
	if (block->size > 1u << LARGEST_ORDER) {
		munmap(block, block->size);
		return;
	}
	block->next_free = free_blocks[order_of(block->size)];
	free_blocks[order_of(block->size)] = block;
}
