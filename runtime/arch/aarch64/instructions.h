/* The instructions that the runtime writes. A PC-relative one has a distance of zero. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum {
	X0,
	X1,
	X16 = 16,
	X17,
	X30 = 30,
	SP,
	XZR = SP,
};

#define NOP 0xd503201fu
#define BTI_C 0xd503245fu
#define SVC 0xd4000001u
#define BRK_UPROBE 0xd42000a0u
#define B 0x14000000u
#define BL 0x94000000u
#define B_HS 0x54000002u

/* These take a register in their low bits. */
#define ADR 0x10000000u
#define ADRP 0x90000000u
#define CBZ 0xb4000000u
#define CBNZ 0xb5000000u
#define TBZ_SIGN 0xb6f80000u
#define LDR_LITERAL 0x58000000u
#define MOVZ_W 0x52800000u
#define MOVK_W_HIGH 0x72a00000u
#define MRS_TPIDR 0xd53bd040u

/* For with_immediate(). The number of a load or store is an offset, in units of its size. */
#define ADD 0x91000000u
#define SUB 0xd1000000u
#define SUBS 0xf1000000u
#define LDRB 0x39400000u
#define LDR_W 0xb9400000u
#define LDR 0xf9400000u
#define STR 0xf9000000u
#define IMMEDIATE_BITS 12
#define MOST_IMMEDIATE ((1u << IMMEDIATE_BITS) - 1)
#define SHIFTED (1u << 22) /* makes an ADD or SUB shift its number left by that many bits */

static inline bool fits(intptr_t value, unsigned int bits)
{
	return value >> (bits - 1) == 0 || value >> (bits - 1) == -1;
}

static inline uint32_t bit_field(intptr_t value, unsigned int bits, unsigned int position)
{
	return ((uint32_t)value & ((1u << bits) - 1)) << position;
}

static inline uint32_t with_immediate(uint32_t opcode, uint32_t target, uint32_t source,
				      uintptr_t number)
{
	return opcode | bit_field((intptr_t)number, IMMEDIATE_BITS, 10) | source << 5 | target;
}

static inline unsigned int access_size(uint32_t opcode)
{
	return 1u << (opcode >> 30);
}

/* Makes LDUR of LDR and so on, for an offset of nine bits that may be negative. */
static inline uint32_t unscaled(uint32_t opcode, uint32_t value, uint32_t base, intptr_t offset)
{
	return (opcode & ~(1u << 24)) | bit_field(offset, 9, 12) | base << 5 | value;
}

/* ldr target, [base, index, lsl #3] */
static inline uint32_t load_element(uint32_t target, uint32_t base, uint32_t index)
{
	return 0xf8607800u | index << 16 | base << 5 | target;
}

/* add target, target, word, sxtw */
static inline uint32_t add_signed_word(uint32_t target, uint32_t word)
{
	return 0x8b20c000u | word << 16 | target << 5 | target;
}

/* stp first, first + 1, [sp, #-size]! */
static inline uint32_t push_pair(uint32_t first, intptr_t size)
{
	return 0xa9800000u | bit_field(-size / 8, 7, 15) | (first + 1) << 10 | SP << 5 | first;
}

/* ldp first, first + 1, [sp], #size */
static inline uint32_t pop_pair(uint32_t first, intptr_t size)
{
	return 0xa8c00000u | bit_field(size / 8, 7, 15) | (first + 1) << 10 | SP << 5 | first;
}

static inline uint32_t blr(uint32_t target)
{
	return 0xd63f0000u | target << 5;
}

/* B or BL. */
static inline bool is_branch(uint32_t instruction)
{
	return (instruction & 0x7c000000u) == B;
}

/* Gives a PC-relative instruction its distance, or gives zero if that is too great. */
static inline uint32_t aimed(uint32_t instruction, uintptr_t origin, uintptr_t target)
{
	intptr_t distance = (intptr_t)(target - origin);

	if (is_branch(instruction))
		return fits(distance, 28) ? instruction | bit_field(distance / 4, 26, 0) : 0;
	if ((instruction & 0x9f000000u) == ADRP)
		distance = (intptr_t)((target >> IMMEDIATE_BITS) - (origin >> IMMEDIATE_BITS));
	/* Only ADR and ADRP can have the two low bits. */
	return fits(distance, 21)
		       ? instruction | bit_field(distance, 2, 29) | bit_field(distance >> 2, 19, 5)
		       : 0;
}

/* One store, which a processor's fetch sees whole or not at all. */
static inline void store_instruction(uint32_t *at, uint32_t instruction)
{
	__atomic_store_n(at, instruction, __ATOMIC_RELAXED);
	__builtin___clear_cache((char *)at, (char *)(at + 1));
}
