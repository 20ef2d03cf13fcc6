/* A copy of a map's baselines, with which a reset can be taken back. */
#pragma once

#include <tally/tally.h>

struct baselines;

/* The map must stay open for as long as the copy is kept. */
struct baselines *baselines_save(struct tally_map *map);

/* Undoes the resets since then, keeping all that was added meanwhile. Safe in a signal handler. */
void baselines_restore(struct baselines *saved);

void baselines_free(struct baselines *saved);
