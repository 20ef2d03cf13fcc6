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

/*
 * Assembly may fault on purpose, for a signal handler that knows the place by its label, as in
 * Java's SafeFetch. Such a label has neither a size nor unwind information.
 */
bool may_be_expected_to_fault(const struct layout *layout, const struct window *window);

/* Whether control may come into the region by a reference. Sets `source` as reference_is_real(). */
bool is_way_in(const struct layout *layout, const struct region *region,
	       const struct reference *reference, struct instruction **source);
