/* Which modules a place is meant for. */
#pragma once

#include "probe/elf/module.h"
#include "probe/rule/place.h"

const char *module_file_name(const struct module *module);

/* Whether the place is a glob with no literal prefix, which means the main program only. */
bool place_is_for_main_only(const struct place *place);

bool place_covers(const struct place *place, const struct module *module, bool is_main);

/* A place that names the C library means the vDSO too. */
bool place_covers_vdso(const struct place *place);
