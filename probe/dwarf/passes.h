/*
 * Finds where control enters a set of instructions, from the flow of control alone.
 *
 * Coming back to a line from the rest of a statement that spans several is no new entry. So an
 * edge counts unless every path to it has already been in the set since the function was called,
 * and since the last turn of any loop that holds some of the set.
 */
#pragma once

#include "probe/dwarf/entries.h"

/*
 * The nodes are a line's in one instance. A turn of a loop within the line enters it again, as it
 * does for gcov, unless that is the loop of a function inlined there.
 */
void enter_line_by_passes(struct entries *entries, const node_list *nodes,
			  const struct instance *instance);

void enter_copy_by_passes(struct entries *entries, const struct instance *copy);
