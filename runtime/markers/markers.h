/* Finding TALLY_EVENT markers unaided, and patching them. All of it needs the control lock. */
#pragma once

#include "runtime/process/modules.h"

/* Reads the notes of the modules that are new. Gives whether there were any markers. */
bool markers_discover(void);

/* Patches each marker whose tracepoint has a target. Threads may be running it. */
int markers_patch(void);

/* The module has been unmapped. */
void markers_forget(struct module *module);
