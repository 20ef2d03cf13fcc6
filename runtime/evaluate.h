/* Running the bytecode of abi/bytecode.h, which has been checked, at a hit. */
#pragma once

#include "abi/bytecode.h"
#include "abi/patches.h"
#include "runtime/arch/arch.h"

#define COMM_SIZE 16

/* What a program can see. */
struct hit {
	const struct registers *registers;
	/* Where a span ends: */
	const struct registers *at_entry;
	uint64_t elapsed_ns;

	char comm[COMM_SIZE];
	char arrays[ABI_BYTECODE_BUFFERS][UINT8_MAX + sizeof(uint64_t)];
};

/* Leaves the buffers as they are, which an initialiser would clear at each hit. */
static inline void hit_init(struct hit *hit, const struct registers *registers)
{
	hit->registers = hit->at_entry = registers;
	hit->elapsed_ns = 0;
}

/* A program, made ready. One that only takes a register skips the evaluator. */
struct source {
	const uint8_t *code; /* NULL if there is no program */
	uint8_t type;	     /* enum abi_value_type */
	bool is_register;
	bool is_signed;
	uint8_t number; /* of the register */
	uint8_t unused_bits;
};

struct source source_from(const struct abi_table *table, const struct abi_program *program);

/* Returns false if the program fails. `bias` is that of the table's module. */
bool evaluate(const uint8_t *code, uintptr_t bias, struct hit *hit, uint64_t *result);

static inline uint64_t extend(uint64_t bits, unsigned int unused, bool is_signed)
{
	bits <<= unused;
	return is_signed ? (uint64_t)((int64_t)bits >> unused) : bits >> unused;
}

static inline uint64_t source_register(const struct source *source,
				       const struct registers *registers)
{
	return extend(registers->value[source->number], source->unused_bits, source->is_signed);
}
