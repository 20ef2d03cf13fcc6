/* The names by which the runtime spells addresses. */
#pragma once

#include "probe/search/search.h"

/* Adds the module's functions to the table, each under its most public name. */
int symbols_add_all(struct search *search, struct table_builder *table, struct error *error);
