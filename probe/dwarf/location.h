/* From DWARF's location expressions to ours. */
#pragma once

#include "probe/dwarf/instances.h"
#include "probe/dwarf/variables.h"

/* A request for some bytes of a variable. */
struct reading {
	struct debug_info *info;
	const struct debug_variable *variable;
	uint64_t offset;
	uint64_t size;
	struct debug_location *location;
	struct error *error;
};

/* Fills in the location. The attribute that the expression came from may be NULL. */
int location_translate(const struct reading *reading, Dwarf_Attribute *attribute,
		       const Dwarf_Op *ops, size_t count);

/* The same for a variable whose value is known: a number, or some bytes. */
int location_from_number(const struct reading *reading, uint64_t value);
int location_from_block(const struct reading *reading, const Dwarf_Block *block);

/* Picks from a location attribute the expression that holds in a scope; false if none does. */
bool location_select(Dwarf_Die *die, unsigned name, const struct debug_scope *scope, Dwarf_Op **ops,
		     size_t *count);

/* Whether an attribute is a list of expressions, each for some addresses. */
bool location_is_list(Dwarf_Attribute *attribute);

/* Sets the error to "NAME WHY" and returns `code`. */
int reading_fails(const struct reading *reading, int code, const char *why);

#define OPTIMIZED_OUT "is optimised out here"
