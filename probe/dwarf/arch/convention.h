/* The processor's calling convention, which says where values are when DWARF does not. */
#pragma once

#include "probe/dwarf/type.h"

/* A DWARF location, perhaps in pieces. */
struct passing {
	Dwarf_Op ops[4];
	size_t count;
};

/* The registers and stack that a call has used so far. */
struct call_state {
	unsigned general;
	unsigned vector;
	uint64_t stack;
};

/* Starts a call, and gives where its result is at the return. False if that cannot be told. */
bool convention_start(struct call_state *call, const struct debug_type *result,
		      struct passing *passing);

/* Gives where the next parameter is at the function's entry. False if that cannot be told. */
bool convention_next(struct call_state *call, const struct debug_type *type,
		     struct passing *passing);

/* These take DWARF register numbers. */
bool register_is_general(uint64_t number);
bool register_holds_argument(uint64_t number);
