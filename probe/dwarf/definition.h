/* Functions as the source has them, whatever copies the compiler made. */
#pragma once

#include "probe/dwarf/units.h"

struct definition {
	Dwarf_Die die;
	const char *name; /* unqualified; empty if it has none */
	unsigned line;	  /* where its name is, in the definition */
	unsigned column;
	uint64_t entry;		    /* of one of its out-of-line instances, or zero */
	struct instance *instances; /* those that have been read, linked by `next_copy` */

	/* These two take time to find: use the functions below. */
	struct source *source;
	const char *symbol;
};

/* The function of which a DIE is an instance. */
struct definition *definition_of(struct debug_info *info, Dwarf_Die *instance);

/* The file that defines it, or NULL. */
struct source *definition_source(struct debug_info *info, struct definition *function);

/* Its linkage name. If the compiler gave none, one that demangles to its qualified name. */
const char *definition_symbol(struct debug_info *info, struct definition *function);

/* The symbol at an address if DWARF may not give it: a clone's, a part's, or a local mangled one.
 */
const char *unlisted_symbol_at(struct debug_info *info, uint64_t address);

bool unit_is_cplusplus(struct unit *unit);
