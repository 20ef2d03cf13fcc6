/*
 * A computation on 64-bit words, as a tree of bytecode instructions. The constructors fold what
 * they can, so that a plain thing stays plain. Terms never change, and may be shared.
 */
#pragma once

#include <stdbool.h>

#include "abi/bytecode.h"
#include "util/arena.h"

#define TERM_MAX_INPUTS 3

struct term {
	enum abi_opcode opcode; /* ABI_OP_JUMP_IF_ZERO stands for a ? b : c */
	uint64_t operand;
	const char *text;
	const struct term *inputs[TERM_MAX_INPUTS];
};

typedef VECTOR(uint8_t) bytecode_t;

void bytecode_append(bytecode_t *code, const void *bytes, size_t size);

/* Any instruction, with no folding. */
const struct term *term_new(struct arena *arena, struct term term);

const struct term *term_leaf(struct arena *arena, enum abi_opcode opcode, uint64_t operand);
const struct term *term_number(struct arena *arena, uint64_t number);
const struct term *term_unary(struct arena *arena, enum abi_opcode opcode, const struct term *a);

/* ABI_OP_AND and ABI_OP_OR give 0 or 1, as in C. */
const struct term *term_binary(struct arena *arena, enum abi_opcode opcode, const struct term *a,
			       const struct term *b);
const struct term *term_with_number(struct arena *arena, enum abi_opcode opcode,
				    const struct term *a, uint64_t b);
const struct term *term_choose(struct arena *arena, const struct term *condition,
			       const struct term *a, const struct term *b);

/* 0 if `a` is zero, else 1. */
const struct term *term_truth(struct arena *arena, const struct term *a);

/* Keeps the low `bits` and extends them. */
const struct term *term_extend(struct arena *arena, const struct term *a, unsigned bits,
			       bool is_signed);

/* Extends the sign of `a` if it looks like an int from -2^bits to -1, and else leaves it alone. */
const struct term *term_negative_int(struct arena *arena, const struct term *a, unsigned bits);

/* Reads exactly `size` bytes, from 1 to 8, and extends them with zeroes. */
const struct term *term_read(struct arena *arena, const struct term *address, unsigned size);

static inline bool term_is_number(const struct term *term)
{
	return term->opcode == ABI_OP_LOAD_NUMBER;
}

bool term_can_be_negative(const struct term *term);

/* Replaces `code` with a whole program. Returns false if that is too much for the evaluator. */
bool term_emit(const struct term *term, bytecode_t *code);
