/* The part of a module that the loader *seals*, or makes read-only, once it has relocated it. */
#pragma once

#include "runtime/process/modules.h"

/* Both need the module to have been described. */

/* Whether that is certain. */
bool relro_is_sealed(const struct module *module, uintptr_t address);

/* Changes a word of the module's data in one step, sealed or not. Needs the control lock. */
int relro_store(const struct module *module, uintptr_t address, uintptr_t value);
