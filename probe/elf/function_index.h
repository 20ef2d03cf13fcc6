/* Finding functions by name or by address, so that many rules cost no more each. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "util/vector.h"

struct name_matcher;

struct function_link {
	uint32_t function, next;
};

/* Lists of functions' numbers, by the hash of a key. All zeroes is one that has yet to be made. */
struct function_index {
	struct function_list *lists;
	VECTOR(struct function_link) links;
	unsigned int bits;
	size_t function_count;
};

/* Empties the index. Add the functions from the last to the first, and walks give them in order. */
void function_index_reset(struct function_index *index, size_t function_count);
void function_index_add(struct function_index *index, uint64_t key, uint32_t function);
void function_index_add_name(struct function_index *index, const char *name, uint32_t function);
void function_index_free(struct function_index *index);

/* Steps through the functions that were asked for, and some others. */
struct function_walk {
	const struct function_index *index; /* NULL for all `count` functions */
	size_t count;
	size_t at;
};

struct function_walk function_index_at(const struct function_index *index, uint64_t key);

/* A pattern with too few letters and digits gives all functions. */
struct function_walk function_index_named(const struct function_index *index,
					  const struct name_matcher *matcher);

/* False at the end. */
bool function_walk_next(struct function_walk *walk, size_t *function);
