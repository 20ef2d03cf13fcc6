/* What each kind of point needs of the code around it. Each function gives NULL or a refusal. */
#pragma once

#include "probe/patch/layout.h"

/* Finds the instruction that must move, and has the layout watch what placing it will ask about. */
const char *site_locate(struct layout *layout, struct site *site);

/* Keeps restartable sequences where they are, once the layout's references are collected. */
void protect_restartable_sequences(struct layout *layout);

const char *site_place(struct layout *layout, const struct site *site);
