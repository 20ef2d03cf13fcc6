/* What the program may still need at a point: the ABI_POINT_..._LIVE flags. */
#pragma once

#include "probe/patch/layout.h"

uint32_t liveness_at(struct code_map *map, const struct site *site);
