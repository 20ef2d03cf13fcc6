/* Patches for code that threads may be running: see enum abi_edit_kind. */
#pragma once

#include "probe/arch/layout.h"

/* Gives each of the sorted, located sites a patch and a point, or a refusal. */
void place_live_sites(const struct reference_index *index, struct layout *layout, sites_t *sites,
		      struct table_builder *table);
