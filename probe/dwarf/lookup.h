/* Finding a type, variable or enumerator by name outside of functions. */
#pragma once

#include "probe/dwarf/units.h"

/* Whether a DIE of the right name is of the kind that is wanted. */
typedef bool die_filter(Dwarf_Die *die, int wanted);

struct lookup {
	const char *name; /* with as many of its namespaces and classes as the user gave */
	die_filter *accepts;
	int wanted; /* for `accepts` */

	Dwarf_Die found;
	Dwarf_Die parent; /* of an enumerator, its type */
};

/* Searches the children of a DIE, and the namespaces, enums and imported units among them. */
bool lookup_in(struct debug_info *info, Dwarf_Die *scope, struct lookup *lookup);

bool lookup_in_module(struct debug_info *info, struct lookup *lookup);
