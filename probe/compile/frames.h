/* How to step from a function's frame to its caller's, from the call frame information. */
#pragma once

#include "probe/elf/module.h"
#include "probe/patch/table_builder.h"

/*
 * The row that holds at an address. Its base is ABI_FRAME_UNKNOWN if no row can say it. Its return
 * address is zero while that is still in the link register.
 */
struct abi_frame_row frame_row_at(struct module *module, uint64_t address);

/* Adds the rows of all the module's code. */
void frames_add_all(struct module *module, struct table_builder *table);
