/* With a sum step: a copy of each counter's value, made when a lane crosses a multiple of it. */
#pragma once

#include "libcounter/lanes.h"

/* Whether there is room for the estimates of a place, allocating it if need be. */
bool tally_estimates_claim(struct tally_map *map, struct tally_place place);

/* Brings a counter's estimate up to date. */
void tally_estimate_refresh(struct tally_map *map, struct tally_place place, uint32_t cell);
