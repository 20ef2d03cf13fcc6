/* Variables that the dynamic loader binds, which need not be where DWARF says. */
#pragma once

#include "probe/elf/module.h"

/*
 * The address of the GOT slot through which the module reaches a variable, or zero. A program may
 * hold its own copy of a library's variable, and then the library uses that copy too.
 */
uint64_t global_slot(const struct module *module, const char *symbol);

/* The address of a variable that the module exports, such as a program's copy of one; or zero. */
uint64_t global_address(const struct module *module, const char *symbol);
