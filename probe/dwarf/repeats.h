/* Signs that the optimiser has made one run of some code do the work of several turns of a loop. */
#pragma once

#include "probe/dwarf/survey.h"

/* Whether the node's loop makes no call, and has packed arithmetic that is not an intrinsic's. */
bool is_in_vectorised_loop(struct survey *survey, uint32_t node);

/*
 * A line's nodes may hold more copies of one call than there are ways into the line. Then the
 * copies replace the hits, and the result is true.
 */
bool count_unrolled_calls(struct entries *entries, const node_list *nodes,
			  const struct instance *instance);
