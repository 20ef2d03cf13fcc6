/* Telling the agent what went wrong, as abi/troubles.h describes. Safe in any context. */
#pragma once

#include <stdint.h>

#include "abi/troubles.h"

struct tally_map;

/* Until this is called, troubles go untold. */
void troubles_use(struct tally_map *map);

void trouble_add(const char *kind, const char *subject, const char *detail, int64_t amount);

static inline void trouble(const char *kind, const char *subject, const char *detail)
{
	trouble_add(kind, subject, detail, 1);
}
