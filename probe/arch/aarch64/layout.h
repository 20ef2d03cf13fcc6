/*
 * A site's instruction moves to a stub by itself, and a B takes its place. Whatever led to the
 * instruction leads to that, so there is no room to be found. A bypass moves in the same way.
 */
#pragma once

#include "probe/arch/layout.h"

struct moved {
	struct region *region;
	struct instruction *instruction;
	const struct instruction *joins; /* what a bypass leads to, or NULL */

	/* For writing the patches, which hold the instructions that lead to one another. */
	size_t first_site;
	struct moved *leader, *next, *last;
	uint32_t labels[LABELS];
	uint32_t last_piece;
	bool door_calls;
};

struct layout {
	struct code_map *map;
	const struct reference_index *references;
	const sites_t *sites;
	VECTOR(struct moved) moved;
	addresses_t exports;		  /* sorted, once they are asked for */
	const struct region *last_region; /* that had a call moved, and what was seen there: */
	bool borrows_link_register;
};
