/*
 * Finds where control enters a set of instructions, from the flow of control alone.
 *
 * Coming back to a line from the rest of a statement that spans several is no new entry. So an
 * edge counts unless every path to it has already been in the set since the function was called,
 * and since the last turn of any loop that holds some of the set.
 */
#pragma once

#include "probe/dwarf/entries.h"

/* A turn of a loop within a line enters the line again, as it does for gcov. */
void enter_line_by_passes(struct entries *entries, const node_list *nodes);

/* A turn of one of an inlined copy's own loops is no new call. */
void enter_copy_by_passes(struct entries *entries, const struct instance *copy);
