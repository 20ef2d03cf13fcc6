/* FST, GTKWave's compressed format. No distribution has its library, so vcd2fst writes it. */
#pragma once

#include "util/error.h"

/* Gives the path of vcd2fst, for the caller to free. */
int fst_find_converter(char **converter, struct error *error);

int fst_write(const char *path, const char *converter, const char *vcd_path, struct error *error);
