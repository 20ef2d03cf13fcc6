/*
 * LTTng's filters look like C, but compute in signed 64 bits, have no arithmetic, and bind the
 * bitwise operators tighter than comparisons. Each function gives NULL, or why it cannot translate.
 */
#pragma once

#include "probe/rule/expression.h"
#include "util/arena.h"

/* The result can stand beside && as it is. With `is_glob`, some events may lack its fields. */
const char *filter_from_lttng(struct arena *arena, const char *filter, bool is_glob,
			      const char **result);

const char *filter_to_lttng(struct arena *arena, const struct expression *node,
			    const char **result);
