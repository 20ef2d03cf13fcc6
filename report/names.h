/* Keeping names apart, as after a format has cleaned them up. */
#pragma once

#include "util/dictionary.h"

struct names {
	struct dictionary taken;
	struct dictionary repeats; /* how many numbers each name has used up */
	bool ignore_case;
};

/*
 * Takes `name` with each of the endings (a list that ends with NULL; or NULL for the name alone),
 * unless one of them is taken already.
 */
bool names_try(struct names *names, const char *name, const char *const *endings);

/* Takes the first of NAME, NAME_2, NAME_3... that is free, and gives it for the caller to free. */
char *names_take(struct names *names, const char *name, const char *const *endings);

void names_free(struct names *names);
