/* The code of stubs and doors: see struct abi_code for what the runtime fills in. */
#pragma once

#include "probe/patch/site.h"

/* A B or a BL to a piece, for an edit. */
struct abi_code encode_door(struct table_builder *table, bool calls, uint32_t piece);

struct move {
	const struct instruction *instruction;
	uint32_t word;
	const struct patch_site *exit; /* of its exit point, or NULL */
	bool door_calls;	       /* so that x30 has been set */
	bool is_hooked;		       /* a system call for the runtime to make */
};

/*
 * Appends the pieces that stand for an instruction, and the way back to the one after it. A jump's
 * last piece leads to its target.
 */
void pieces_add_move(struct table_builder *table, const struct move *move);
