/*
 * A line such as `continue;` has no work of its own, only a jump or a nop. Even without optimising,
 * gcc may send some of its runs past that, or others through it.
 */
#pragma once

#include "probe/dwarf/survey.h"

/* Whether the nodes, which are all of one line's, are such a line and show signs of that. */
bool line_may_be_bypassed(const struct survey *survey, const node_list *nodes);
