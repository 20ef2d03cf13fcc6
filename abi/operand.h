/* Where a marker's arguments are: the argument strings of SDT notes, parsed. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define ABI_MAX_OPERANDS 12

enum abi_operand_kind {
	ABI_OPERAND_UNKNOWN,  /* not understood, so this argument cannot be read */
	ABI_OPERAND_CONSTANT, /* `offset` itself */
	ABI_OPERAND_REGISTER, /* `base`, shifted right by `shift` bits */
	ABI_OPERAND_MEMORY,   /* at base + index * scale + offset */
};

#define ABI_OPERAND_SIGNED 0x1u
#define ABI_OPERAND_FLOAT 0x2u
#define ABI_OPERAND_THREAD 0x4u /* the address is relative to the thread pointer */
/* Only the low 32 bits of the index count, with or without a sign. */
#define ABI_OPERAND_INT_INDEX 0x8u
#define ABI_OPERAND_UNSIGNED_INDEX 0x10u

#define ABI_NO_REGISTER 0xffu

/* Registers have their DWARF numbers. The value is cut to `size` bytes, then extended. */
struct abi_operand {
	int64_t offset;
	uint8_t kind; /* enum abi_operand_kind */
	uint8_t size;
	uint8_t flags;
	uint8_t base, index; /* or ABI_NO_REGISTER */
	uint8_t scale;
	uint8_t shift;
	uint8_t reserved;
};

/*
 * A symbol whose address the caller must add to the operand's offset. An operand relative to the
 * program counter comes back as a symbol with no base.
 */
struct abi_operand_symbol {
	const char *name; /* within the argument string; NULL if there is none */
	size_t length;
	bool thread_local_offset; /* add its offset from the thread pointer instead */
	uint8_t low_bits; /* if not zero, only so many bits of that sum count: the base has the rest
			   */
};

/* Parses the argument at *cursor and steps past it. Returns false at the end of the string. */
bool abi_operand_next(const char **cursor, struct abi_operand *operand,
		      struct abi_operand_symbol *symbol);

/* Shifts the bits of a register, constant or memory word, cuts them to size and extends them. */
int64_t abi_operand_extend(const struct abi_operand *operand, uint64_t bits);
