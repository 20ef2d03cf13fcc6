/*
 * Surviving truncation. A named file cannot be sealed, and touching what has been cut off it raises
 * SIGBUS. For a guarded view, the handler puts zeroes in its place, which the reader checks like
 * any other garbage, and marks the view.
 */
#pragma once

#include "libcounter/view.h"

void tally_guard(struct tally_map *map);
void tally_unguard(struct tally_map *map);
