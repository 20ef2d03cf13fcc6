/* Live gauges: a share of the cells for each process, and knowing whose shares still count. */
#pragma once

#include "libcounter/view.h"

/*
 * Around opening a live gauge to count into it. Two threads would else get a share each, and a
 * fork() would copy the descriptor that holds one.
 */
void tally_live_lock(void);
void tally_live_unlock(void);

/* These three do nothing to a map of another kind. */

/* Notes where the file is: in `directory`, or in the user's own if that is NULL. */
int tally_live_open(struct tally_map *map, const char *directory, const char *file);

/* Gives this process a share, and has fork() give one to each child. Needs the lock. */
int tally_live_join(struct tally_map *map);
void tally_live_close(struct tally_map *map);

/* Whether this process has cells to write to, taking a share if need be. Keeps errno. */
bool tally_has_sheet(struct tally_map *map);

/* Calls `visit` with each sheet that makes up the map's values, until it gives an error. */
int tally_each_sheet(struct tally_map *map, int (*visit)(tally_ref sheet, void *context),
		     void *context);
