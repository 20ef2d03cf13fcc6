/* From options to a new map file. */
#pragma once

#include "libcounter/view.h"

/* Checked options, defaults filled in, with the description of the file that they would make. */
struct tally_recipe {
	struct tally_options options;
	struct tally_description description;
};

/* `options` may be NULL. */
int tally_recipe_make(const struct tally_options *options, struct tally_recipe *recipe);

/* Whether a caller with this recipe may count into the map. */
bool tally_recipe_accepts(const struct tally_recipe *recipe, const struct tally_map *map);

/* Turns an empty file into an empty map. */
int tally_format(int fd, const struct tally_recipe *recipe);
