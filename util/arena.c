#include "util/arena.h"

#include <string.h>

#define ALIGNMENT ((size_t)8)
#define BLOCK_SIZE ((size_t)64 << 10)

static void *add_block(struct arena *arena, size_t size)
{
	return *vector_push(&arena->blocks, xreallocarray(NULL, size, 1));
}

void *arena_alloc(struct arena *arena, size_t size)
{
	if (size > BLOCK_SIZE / 8)
		return add_block(arena, size);
	size = (size + ALIGNMENT - 1) & -ALIGNMENT;
	if (size >= arena->left) {
		arena->next = add_block(arena, BLOCK_SIZE);
		arena->left = BLOCK_SIZE;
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

void arena_free(struct arena *arena)
{
	vector_each(block, &arena->blocks)
		free(*block);
	vector_free(&arena->blocks);
	*arena = (struct arena){ 0 };
}
