/*
 * liblttng-ust gives every integer 64 bits and a sign, and shifts in zeroes. A rule has C's types.
 * The filter is sent before any tracepoint's fields are known, so a difference can only be told of.
 */
#pragma once

#include "probe/rule/rule.h"

struct upstream_integer {
	unsigned size; /* zero for a field that is no integer, or is not known */
	bool is_signed;
};

typedef struct upstream_integer upstream_field_type(const char *name, const void *context);

/*
 * The first part of the rule's filter to which the two may give different values; or NULL if they
 * agree on every hit. upstream_compile() must have found no obstacle.
 */
const struct expression *upstream_find_difference(const struct rule *rule,
						  upstream_field_type *type_of,
						  const void *context);
