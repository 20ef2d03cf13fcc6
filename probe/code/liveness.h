/* What the program may still need at a point: the ABI_POINT_..._LIVE flags. */
#pragma once

#include "probe/code/map.h"
#include "probe/planner.h"

uint32_t liveness_at(struct code_map *map, const struct region *region,
		     const struct instruction *instruction, enum point_kind kind);
