/* A *pad* is a jump to a stub, put wherever a pun happens to lead. Needs the control lock. */
#pragma once

#include "runtime/patch/code.h"

/*
 * Writes a pad at one of `count` addresses from `first` on, and gives that; or zero if none is
 * free. `count` is a power of two. The pad's page stays open until code_protect().
 */
uintptr_t pad_new(struct module *module, const struct reserves *reserves, uintptr_t first,
		  size_t count, uintptr_t target);

/* The pages themselves go with the module's other blocks. */
void pads_forget(struct module *module);
