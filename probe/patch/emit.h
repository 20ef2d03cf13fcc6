/* Writes a finished layout out as patches. */
#pragma once

#include "probe/patch/layout.h"

/* The sites are those that were placed, in the order in which their points fire. */
void emit_patches(struct layout *layout, const sites_t *sites, struct table_builder *table);
