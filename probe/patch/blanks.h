/* A *blank* site is one that nobody has asked for yet. Its point is there for later tables. */
#pragma once

#include "probe/patch/site.h"

/* Appends the sites that an instruction could be asked for. */
void list_blank_sites(const struct reference_index *index, struct region *region,
		      struct instruction *instruction, sites_t *found);

/* Moves into some sorted sites those that they lack, each with a new point, and sorts them. */
void add_blank_sites(sites_t *sites, sites_t *blanks, struct table_builder *table);

/* Whether the instruction begins a function whose entry could not be a blank site. */
bool hides_entry(const struct reference_index *index, struct region *region,
		 struct instruction *instruction);
