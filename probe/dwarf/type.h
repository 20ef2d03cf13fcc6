/* What a debug_type is made from. */
#pragma once

#include "probe/dwarf/types.h"
#include "probe/dwarf/units.h"

struct type {
	struct debug_type public; /* first, so that the two convert */
	struct debug_info *info;
	Dwarf_Die die;	     /* past typedefs and qualifiers; all zeroes for void */
	unsigned dimensions; /* that an array's DIE has */
	unsigned dimension;  /* how many of them are already indexed */
	bool was_sought;     /* the module was searched for its definition */
	const struct debug_type *target;
};

/* NULL gives void. */
const struct debug_type *type_from_die(struct debug_info *info, Dwarf_Die *die);

/* The type that a DIE's DW_AT_type names, or void. */
const struct debug_type *type_of(struct debug_info *info, Dwarf_Die *die);

static inline Dwarf_Die type_die(const struct debug_type *type)
{
	return ((const struct type *)type)->die;
}

/* Reads a DW_TAG_member or DW_TAG_inheritance. False if it has no fixed place in the object. */
bool member_from_die(struct debug_info *info, Dwarf_Die *die, struct debug_member *member);

/* Whether a C++ class, its members and bases apart, must be copied or destroyed by code. */
bool type_has_own_copying(const struct debug_type *type);

/* DW_AT_const_value as a number. */
bool die_constant(Dwarf_Die *die, uint64_t *value);

/* The number of elements in a DW_TAG_subrange_type; zero if unknown. */
uint64_t dimension_count(Dwarf_Die *subrange);

/* How C spells a type, less the first `dimension` of an array. The caller frees it. */
char *type_spelling(struct debug_info *info, Dwarf_Die *die, unsigned dimension);
