/* Finding programs as a shell does. */
#pragma once

#include "util/error.h"

/* Gives the path of an executable file, for the caller to free. A name with a slash is a path. */
int path_find_program(const char *name, char **path, struct error *error);
