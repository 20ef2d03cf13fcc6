/* Variables that the dynamic loader binds, which need not be where DWARF says. */
#pragma once

#include "probe/dwarf/units.h"

/* Each is zero if there is none. */
struct global {
	/*
	 * The GOT slot through which the module reaches it. A program may hold its own copy of a
	 * library's variable, and then the library uses that copy too.
	 */
	uint64_t slot;
	uint64_t address; /* if the module exports it, as a program does such a copy */
};

const struct global *global_named(struct debug_info *info, const char *symbol);
