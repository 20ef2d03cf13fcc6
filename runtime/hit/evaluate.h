/* Running the bytecode of abi/bytecode.h, which has been checked, at a hit. */
#pragma once

#include <sched.h>

#include "abi/bytecode.h"
#include "abi/patches.h"
#include "runtime/hit/peek.h"
#include "runtime/process/identity.h"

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

/* The usual programs skip the evaluator. */
enum source_kind {
	SOURCE_PROGRAM,
	SOURCE_REGISTER,
	SOURCE_MEMORY, /* at an offset from a register: a member, a local variable or the caller */
	SOURCE_PID,
	SOURCE_TID,
	SOURCE_CPU,
	SOURCE_SUM, /* of a register and numbers, such as the caller from a link register */
};

/* A program, made ready. */
struct source {
	const uint8_t *code; /* NULL if there is no program */
	uintptr_t bias;	     /* of the table's module */
	uint8_t type;	     /* enum abi_value_type */
	uint8_t kind;	     /* enum source_kind */
	bool is_signed;
	uint8_t number; /* of the register */
	uint8_t unused_bits;
	uint8_t size;		/* of what is in memory */
	int32_t offset, addend; /* to add before and after reading it */
};

struct source source_from(const struct abi_table *table, const struct abi_program *program,
			  uintptr_t bias);

/* Returns false if the program fails. */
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

/* As evaluate(). */
static inline __attribute__((always_inline)) bool source_read(const struct source *source,
							      struct hit *hit, uint64_t *value)
{
	if (source->kind == SOURCE_REGISTER) {
		*value = source_register(source, hit->registers);
	} else if (source->kind == SOURCE_PROGRAM) {
		return evaluate(source->code, source->bias, hit, value);
	} else if (source->kind == SOURCE_MEMORY) {
		if (!peek_number(hit->registers->value[source->number] + (uint64_t)source->offset,
				 source->size, value))
			return false;
		*value = extend(*value, source->unused_bits, source->is_signed) +
			 (uint64_t)source->addend;
	} else if (source->kind == SOURCE_PID) {
		*value = identity_pid();
	} else if (source->kind == SOURCE_TID) {
		*value = identity_tid();
	} else if (source->kind == SOURCE_CPU) {
		*value = (uint64_t)sched_getcpu();
	} else {
		*value = extend(hit->registers->value[source->number] + (uint64_t)source->offset,
				source->unused_bits, source->is_signed) +
			 (uint64_t)source->addend;
	}
	return true;
}
