/* Finding programs as a shell does, and the files that are installed with ours. */
#pragma once

#include "util/error.h"

/* Gives the path of an executable file, for the caller to free. A name with a slash is a path. */
int path_find_program(const char *name, char **path, struct error *error);

/*
 * Looks for `file` in each of the places, a list that ends with NULL. They are relative to the
 * running program, so that a build tree works and an installation can be moved.
 */
int path_find_own(const char *file, const char *const *places, char **path, struct error *error);
