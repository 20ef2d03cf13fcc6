#include "util/arena.h"

#include <stdarg.h>
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>

#define ALIGNMENT ((size_t)8)
#define FIRST_BLOCK ((size_t)64 << 10)
#define LARGEST_BLOCK ((size_t)32 << 20)
#define HUGE_PAGE ((size_t)2 << 20)

void *xrealloc_bulk(void *old, size_t count, size_t size)
{
	char *memory = xreallocarray(old, count, size);
	size_t skipped = -(uintptr_t)memory % HUGE_PAGE;

	if (count * size >= skipped + HUGE_PAGE)
		madvise(memory + skipped, (count * size - skipped) & -HUGE_PAGE, MADV_HUGEPAGE);
	return memory;
}

static void *add_block(struct arena *arena, size_t size)
{
	return *vector_push(&arena->blocks, xrealloc_bulk(NULL, size, 1));
}

void *arena_alloc(struct arena *arena, size_t size)
{
	if (size > FIRST_BLOCK / 8)
		return add_block(arena, size);
	size = (size + ALIGNMENT - 1) & -ALIGNMENT;
	if (size >= arena->left) {
		if (arena->block_size < LARGEST_BLOCK)
			arena->block_size = arena->block_size ? 2 * arena->block_size : FIRST_BLOCK;
		arena->next = add_block(arena, arena->block_size);
		arena->left = arena->block_size;
	}
	arena->next += size;
	arena->left -= size;
	return arena->next - size;
}

void *arena_copy(struct arena *arena, const void *data, size_t size)
{
	void *copy = arena_alloc(arena, size);

	return size ? memcpy(copy, data, size) : copy;
}

char *arena_string(struct arena *arena, const char *text)
{
	return arena_copy(arena, text, strlen(text) + 1);
}

char *arena_format(struct arena *arena, const char *format, ...)
{
	va_list arguments;
	char *text, *copy;

	va_start(arguments, format);
	text = xvasprintf(format, arguments);
	va_end(arguments);
	copy = arena_string(arena, text);
	free(text);
	return copy;
}

void arena_free(struct arena *arena)
{
	vector_each(block, &arena->blocks)
		free(*block);
	vector_free(&arena->blocks);
	*arena = (struct arena){ 0 };
}
