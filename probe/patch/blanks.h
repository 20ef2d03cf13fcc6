/* A *blank* site is one that nobody has asked for yet. Its point is there for later tables. */
#pragma once

#include "probe/patch/layout.h"

/*
 * Adds to some sorted sites the other ones that the windows' instructions could be asked for, each
 * with a new point, and keeps them sorted.
 */
void add_blank_sites(struct layout *layout, const struct window *windows, size_t count,
		     sites_t *sites, struct table_builder *table);

/* Whether the instruction begins a function whose entry could not be a blank site. */
bool hides_entry(struct layout *layout, struct region *region, struct instruction *instruction);
