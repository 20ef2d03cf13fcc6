/*
 * A load that can be called off, for a process without rseq.
 *
 * Whoever unmaps a page cannot wait for a thread that is about to load from it: that thread may be
 * stopped, or be the very one that is unmapping, in a signal handler. So the load is the only code
 * in a page of its own, and *blowing* the fuse maps another there, in which it fails instead.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Comes before the rest. Needs the control lock. */
int fuse_start(void);

/* Gives false once the fuse has blown. */
extern bool (*fuse_load)(uintptr_t address, uint64_t *word);

/* After this no such load happens, ever. Safe in any context, and any number of times. */
void fuse_blow(void);
