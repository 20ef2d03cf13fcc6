/* Applying a patch table. Needs the control lock. */
#pragma once

#include "runtime/control/objects.h"

/*
 * What cannot be patched is told as a trouble. This fails only for a bad command or table, or with
 * -EBUSY if the module is running and the table is not live.
 */
int patch_module(const struct session *session, const struct tally_abi_patch *patch, int fd);

/* Every module has now been sent its table. */
void patch_end_of_tables(void);
