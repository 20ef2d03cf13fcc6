/*
 * A load that can be called off, for a process without rseq.
 *
 * Whoever unmaps a page cannot wait for a thread that is about to load from it: that thread may be
 * stopped, or be the very one that is unmapping, in a signal handler. So the load, arch_fuse(), is
 * written over a version in the runtime's file that fails instead. *Blowing* the fuse drops our
 * copy of that page, which takes no memory and no mapping, and so works at any limit on those.
 */
#pragma once

/* Makes arch_fuse() load. Nobody may be calling that. */
int fuse_start(void);

/* After this no such load happens, ever. Safe in any context, and any number of times. */
void fuse_blow(void);
