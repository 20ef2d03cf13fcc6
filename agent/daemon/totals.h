/* A named map's part of a checkpoint: its options, its keys, and its true totals and baselines. */
#pragma once

#include "agent/daemon/packing.h"
#include "util/error.h"

/* Packs nothing after a failure, nor for a live gauge, whose values end with their processes. */
int totals_save(struct buffer *packed, const char *name);

/*
 * Adds the next map's totals to those of the map of its name, which is made if need be. If
 * `is_resumed`, an earlier attempt may have been cut short, and what it added is not added again.
 * Steps over the map's part even after a failure.
 */
int totals_restore(struct unpacker *unpacker, bool is_resumed, struct error *error);
