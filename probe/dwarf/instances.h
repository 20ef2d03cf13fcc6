/*
 * Where functions' code is. An instance is one compiled copy of a function: either a host, which is
 * out of line, or a copy inlined into a host.
 */
#pragma once

#include "probe/dwarf/definition.h"

struct extent {
	uint64_t start;
	uint64_t end;
};

struct instance {
	Dwarf_Die die;
	struct unit *unit;
	struct definition *function;
	struct instance *parent; /* NULL for a host */
	struct instance *host;
	struct instance *next_copy; /* of the same function */
	uint64_t entry;
	struct row call;	       /* use instance_call() */
	VECTOR(struct extent) extents; /* by address; an inlined copy may have none */

	/* Of a host: itself, then its inlined copies, each after its parent. */
	VECTOR(struct instance *) members;
};

/* Fills in the unit's hosts, once, by address. */
void unit_read_instances(struct debug_info *info, struct unit *unit);
void instances_free(struct unit *unit);

/* NULL if the address is in no function that has debug information. */
struct instance *host_at(struct debug_info *info, uint64_t address);

/* The extent that holds an address, or NULL. */
const struct extent *instance_extent(const struct instance *instance, uint64_t address);

/* Where in its parent's source an inlined copy is called. Its source is NULL if that is unknown. */
const struct row *instance_call(struct debug_info *info, struct instance *copy);

/* The symbol of a host that is a clone or a part, such as `f.isra.0`; otherwise NULL. */
const char *host_variant_symbol(struct debug_info *info, const struct instance *host);

/* Whether it is the later part of a function that was split, so that entering it is no call. */
bool instance_is_part(struct debug_info *info, struct instance *instance);

enum code_style {
	CODE_PLAIN,	/* not optimised: each line's instructions are where the source has them */
	CODE_MARKED,	/* optimised, with a row of the line table where each statement begins */
	CODE_SCRAMBLED, /* optimised, and the line table says only whose each instruction is */
};

enum code_style host_style(struct debug_info *info, struct instance *host);
