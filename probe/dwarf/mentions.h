/*
 * Rules units out without decoding them. A unit that uses a name holds either the text itself or
 * its offset in a string section, so searching raw bytes for both finds every such unit, and now
 * and then another.
 */
#pragma once

#include "probe/dwarf/units.h"

struct needle {
	char *text; /* NULL matches everything */
	size_t length;
	bool is_whole;		  /* the text is a whole identifier, not just the start of one */
	VECTOR(uint32_t) offsets; /* sorted */
	uint8_t *filter;	  /* by the low half of an offset: whether any has it */
	struct bytes section;	  /* the line tables, or the tables of string offsets */
	bool units_share_dies;
};

/* For DIEs that a name or glob could match. It may be qualified or mangled, or have parameters. */
void needle_for_name(struct needle *needle, struct debug_info *info, const char *name,
		     bool is_glob);

/* For source files with a base name. */
void needle_for_file(struct needle *needle, struct debug_info *info, const char *base);

void needle_free(struct needle *needle);

bool unit_may_name(struct unit *unit, const struct needle *needle);

/* The same, or it may have code for a function that another unit names, as after LTO or dwz. */
bool unit_may_define(struct unit *unit, const struct needle *needle);

bool unit_may_use_file(struct unit *unit, const struct needle *needle);
