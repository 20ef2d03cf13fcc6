#pragma once

#include "libcounter/view.h"

/* The slot of a key given as strings, added if need be; or TALLY_NO_SLOT. */
uint32_t tally_slot_of(struct tally_map *map, const char *const *key, size_t parts);
