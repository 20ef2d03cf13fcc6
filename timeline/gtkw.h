/* GTKWave's save file: which rows it shows, how, and at what zoom. */
#pragma once

#include "timeline/rows.h"

int gtkw_write(const char *path, const char *dump_path, const struct rows *rows, uint64_t end_ns,
	       struct error *error);
