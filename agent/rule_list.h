/* Rules as the agent keeps, saves and shows them: each a text that means the same on its own. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "util/error.h"
#include "util/vector.h"

/* How to make a map. Zero is the default, or what an existing map has. */
struct map_settings {
	uint64_t capacity;
	unsigned int width;
	bool saturate;
};

struct listed_rule {
	char *name; /* of its map */
	char *text; /* NAME=PLACE and the clauses, for one place */
	struct map_settings settings;
};

/* All zeroes is an empty one. */
struct rule_list {
	VECTOR(struct listed_rule) rules;
};

void rule_list_free(struct rule_list *list);
