/* Appends the pieces of stubs to a table. */
#pragma once

#include "probe/arch/x86_64/encode.h"
#include "probe/arch/x86_64/layout.h"

/* Copies code into the table's data. The fixup applies if the code has a field. */
struct abi_code store_code(struct table_builder *table, const struct encoding *code,
			   enum abi_fixup_kind fixup, uint64_t target);

void pieces_add_code(struct table_builder *table, struct encoding code, enum abi_fixup_kind fixup,
		     uint64_t target);

/* `exit` is the site of its exit point, or NULL. A jump's last piece leads to its old target. */
void pieces_add_instruction(struct table_builder *table, const struct layout *layout,
			    const struct region *region, const struct instruction *instruction,
			    const struct patch_site *exit);

/* The way back to the module after the last of some moved instructions, if it needs one. */
void pieces_add_return(struct table_builder *table, const struct instruction *last);
