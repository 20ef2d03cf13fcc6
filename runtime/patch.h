/* Applying a patch table, while no thread runs the module's code. Needs the control lock. */
#pragma once

#include "runtime/objects.h"

/* What cannot be patched is told as a trouble. This fails only for a bad command or table. */
int patch_module(const struct session *session, const struct tally_abi_patch *patch, int fd);
