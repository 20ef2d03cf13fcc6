/* A growable array. All zeroes is an empty one; a push may move the items. */
#pragma once

#include "util/alloc.h"

#define VECTOR(type)                                                  \
	struct {                                                      \
		type *items; /* NOLINT(bugprone-macro-parentheses) */ \
		size_t count;                                         \
		size_t room;                                          \
	}

/* Appends an item, which may be a compound literal, and gives its address. */
#define vector_push(vector, ...)                                                             \
	({                                                                                   \
		__auto_type vector_ = (vector);                                              \
		__typeof__(*vector_->items) item_ = __VA_ARGS__;                             \
		if (vector_->count == vector_->room) {                                       \
			vector_->room = vector_->room ? 2 * vector_->room : 8;               \
			vector_->items =                                                     \
				xreallocarray(vector_->items, vector_->room, sizeof(item_)); \
		}                                                                            \
		vector_->items[vector_->count] = item_;                                      \
		&vector_->items[vector_->count++];                                           \
	})

/* NOLINTBEGIN(bugprone-macro-parentheses): `item` is a declarator */
#define vector_each(item, vector)                                                                  \
	for (__auto_type item = (vector)->items; item && item < (vector)->items + (vector)->count; \
	     item++)
/* NOLINTEND(bugprone-macro-parentheses) */

#define vector_sort(vector, compare)                                                          \
	((vector)->count                                                                      \
		 ? qsort((vector)->items, (vector)->count, sizeof(*(vector)->items), compare) \
		 : (void)0)

#define vector_free(vector)                             \
	(free((vector)->items), (vector)->items = NULL, \
	 (void)((vector)->count = (vector)->room = 0))

/* NOLINTBEGIN(bugprone-macro-parentheses): `index` is a declarator */
/* The first of `count` items for which `is_before`, an expression in `index`, is false. */
#define PARTITION(count, index, is_before)                        \
	({                                                        \
		size_t low_ = 0, high_ = (count);                 \
		while (low_ < high_) {                            \
			size_t index = low_ + (high_ - low_) / 2; \
			if (is_before)                            \
				low_ = (index) + 1;               \
			else                                      \
				high_ = (index);                  \
		}                                                 \
		low_;                                             \
	})
/* NOLINTEND(bugprone-macro-parentheses) */

/* For comparison functions: -1, 0 or 1. */
#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))
