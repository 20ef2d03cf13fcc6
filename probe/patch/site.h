/* What each kind of point needs of the code around it. Each function gives NULL or a refusal. */
#pragma once

#include "probe/patch/windows.h"

/* By address, then kind. Points fire in this order too, those on a landing mark just after it. */
int compare_sites(const void *a, const void *b);

void site_add_point(struct site *site, uint32_t liveness, struct table_builder *table);

/* Finds the instruction that must move, and has the layout watch what placing it will ask about. */
const char *site_locate(struct layout *layout, struct site *site);

/* Keeps restartable sequences where they are, once the layout's references are collected. */
void protect_restartable_sequences(struct layout *layout);

/* Appends the branches that must not pass the site's point, though they lead to its place. */
const char *site_check(struct layout *layout, const struct site *site, branches_t *bypasses);

/* Checks the site and moves its instruction, for a table that is not live. */
const char *site_place(struct layout *layout, const struct site *site);
