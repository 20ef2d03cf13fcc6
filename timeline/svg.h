/* The rows as a picture, whose size does not depend on the length of the trace. */
#pragma once

#include "timeline/rows.h"

int svg_write(const char *path, const char *vcd_path, const struct rows *rows, uint64_t end_ns,
	      struct error *error);
