/* Checkpoints: the totals of all named maps, and the rules, on a disk that outlasts a reboot. */
#pragma once

#include "agent/daemon/daemon.h"

struct checkpoints;

/*
 * Restores the last one unless $TALLY_DIR has its totals already, and starts to take new ones in
 * the background. Close it after a failure too.
 */
int checkpoints_open(struct daemon *daemon, struct checkpoints **checkpoints, struct error *error);

/* Takes a last one, and says why if that fails. `checkpoints` may be NULL. */
int checkpoints_close(struct checkpoints *checkpoints);
