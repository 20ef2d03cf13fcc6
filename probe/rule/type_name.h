/* The types that a rule writes in its casts. */
#pragma once

#include "probe/rule/expression.h"

/* Whether a cast comes next, and not an expression in parentheses. Takes nothing. */
bool type_name_cast_follows(const struct scanner *scanner);

/* The caller frees type->name, after a failure too. */
int type_name_parse(struct scanner *scanner, struct type_name *type);
