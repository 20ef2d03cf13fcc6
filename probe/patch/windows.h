/* Searches for a safe way to move an instruction, trying the cheapest ways first. */
#pragma once

#include "probe/patch/layout.h"

/* How far from a site the search may change code. */
#define SEARCH_REACH 512

typedef VECTOR(const struct instruction *) branches_t;

/*
 * Adds to the layout whatever moves the instruction and sends the `bypasses` past its early
 * points. Gives NULL, or the refusal; then the layout is as it was.
 */
const char *move_instruction(struct layout *layout, struct region *region,
			     struct instruction *instruction, const branches_t *bypasses);
