/* What each processor supplies to parse its assembler's operands. */
#pragma once

#include "abi/operand_text.h"

/*
 * Parses what follows an argument's `@`. The operand comes with its size, no registers and a
 * scale of 1. Returns false if the text is not understood to its end.
 */
bool abi_arch_operand(struct abi_text text, struct abi_operand *operand,
		      struct abi_operand_symbol *symbol);
