/* Telling the agent what went wrong, as abi/troubles.h describes. Safe in any context. */
#pragma once

#include <stdint.h>

#include "abi/troubles.h"

/* Replaces the map. Until there is one, troubles go untold. Needs the control lock. */
int troubles_use(int fd);

/* The address of ABI_BACK_DOOR, or NULL before there is a map. Only for the runtime's thread. */
const char *troubles_back_door(void);

void trouble_add(const char *kind, const char *subject, const char *detail, int64_t amount);

void trouble_skip(uint64_t token, const char *event, const char *reason);

static inline void trouble(const char *kind, const char *subject, const char *detail)
{
	trouble_add(kind, subject, detail, 1);
}
