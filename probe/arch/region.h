/* What shows only when a region's instructions are taken together. */
#pragma once

#include "probe/code/map.h"

/* Completes their targets and traits. Fails if some of them seem to be data. */
bool region_examine(struct code_map *map, struct region *region);

/* Sets TRAIT_FRAMELESS where compilers' unwind information cannot be trusted. It needs the pins. */
void region_trace_frames(struct code_map *map, struct region *region);
