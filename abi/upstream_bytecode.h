/*
 * LTTng-UST's filter bytecode, where it is not that of abi/bytecode.h.
 *
 * The instructions are followed by *relocations*: for each instruction that loads a field or a
 * context, its offset (u16) and the name with its NUL.
 */
#pragma once

#include "abi/bytecode.h"

#define UPSTREAM_MAX_DEPTH 8

enum upstream_opcode {
	UPSTREAM_OP_PLUS = 48,
	UPSTREAM_OP_LOAD_FIELD = 59, /* u16, unused */
	UPSTREAM_OP_CAST_TO_NUMBER = 67,
	UPSTREAM_OP_LOAD_CONTEXT = 70, /* u16, unused */
	/* A pattern and its NUL. ABI_OP_LOAD_STRING takes one too, which ends at its first star. */
	UPSTREAM_OP_LOAD_PATTERN = 76,
	/* A second way to load: one of the two roots, SYMBOL, and LOAD_OBJECT. */
	UPSTREAM_OP_CONTEXT_ROOT = 79,
	UPSTREAM_OP_FIELD_ROOT = 81,
	UPSTREAM_OP_SYMBOL = 82, /* u16: where the name is among the relocations */
	UPSTREAM_OP_LOAD_OBJECT = 86,
	UPSTREAM_OP_BIT_NOT = 98,
};
