/* The fields of an A64 instruction, named as in the Arm Architecture Reference Manual. */
#pragma once

#include <string.h>

#include "probe/arch/instruction.h"

#define WORD_SIZE 4u
#define ADRP_PAGE 4096u

enum {
	X8 = 8,
	X16 = 16,
	X17 = 17,
	LR = 30,
	SP = 31, /* or the zero register */
	REGISTERS,
};

#define REGISTER(number) (UINT32_C(1) << (number))

/* The values of `field` in struct instruction. */
enum field {
	FIELD_NONE,
	FIELD_IMM26, /* B, BL */
	FIELD_IMM19, /* B.cond, CBZ, CBNZ */
	FIELD_IMM14, /* TBZ, TBNZ */
	FIELD_ADR,
	FIELD_LITERAL,
	FIELD_LOW_BITS, /* an ADD that seems to complete an ADRP, and works anywhere */
};

static inline uint32_t word_at(const uint8_t *bytes)
{
	uint32_t word;

	memcpy(&word, bytes, sizeof(word));
	return word;
}

static inline uint32_t bits(uint32_t word, unsigned high, unsigned low)
{
	return word << (31 - high) >> (31 - high + low);
}

static inline bool bit(uint32_t word, unsigned number)
{
	return word >> number & 1;
}

static inline int32_t signed_bits(uint32_t word, unsigned high, unsigned low)
{
	return (int32_t)(word << (31 - high)) >> (31 - high + low);
}

static inline bool matches(uint32_t word, uint32_t mask, uint32_t value)
{
	return (word & mask) == value;
}

/* Rt is where Rd is, and Rs where Rm is. */
static inline unsigned rd(uint32_t word)
{
	return bits(word, 4, 0);
}

static inline unsigned rn(uint32_t word)
{
	return bits(word, 9, 5);
}

static inline unsigned rt2(uint32_t word)
{
	return bits(word, 14, 10);
}

static inline unsigned rm(uint32_t word)
{
	return bits(word, 20, 16);
}

static inline bool is_b(uint32_t word)
{
	return matches(word, 0xfc000000, 0x14000000);
}

static inline bool is_bl(uint32_t word)
{
	return matches(word, 0xfc000000, 0x94000000);
}

/* B.cond or BC.cond */
static inline bool is_b_cond(uint32_t word)
{
	return matches(word, 0xff000000, 0x54000000);
}

static inline bool is_bti(uint32_t word)
{
	return matches(word, 0xffffff3f, 0xd503241f);
}

/* The group of branches, exceptions and system instructions. */
static inline bool is_control(uint32_t word)
{
	return matches(word, 0x1c000000, 0x14000000);
}

static inline bool is_adr_or_adrp(uint32_t word)
{
	return matches(word, 0x1f000000, 0x10000000);
}

static inline bool is_adrp(uint32_t word)
{
	return matches(word, 0x9f000000, 0x90000000);
}

/* ADD Xd, Xn, #imm12 */
static inline bool is_add_immediate(uint32_t word)
{
	return matches(word, 0xffc00000, 0x91000000);
}

static inline bool is_load_or_store(uint32_t word)
{
	return matches(word, 0x0a000000, 0x08000000);
}

/* PACIASP or PACIBSP, which are landing marks too. */
static inline bool signs_return_address(uint32_t word)
{
	return matches(word, 0xffffffbf, 0xd503233f);
}

static inline enum field field_of(uint32_t word)
{
	if (matches(word, 0x7c000000, 0x14000000))
		return FIELD_IMM26;
	if (is_b_cond(word) || matches(word, 0x7e000000, 0x34000000))
		return FIELD_IMM19;
	if (matches(word, 0x7e000000, 0x36000000))
		return FIELD_IMM14;
	if (matches(word, 0x9f000000, 0x10000000))
		return FIELD_ADR;
	return matches(word, 0x3b000000, 0x18000000) ? FIELD_LITERAL : FIELD_NONE;
}

/* From the start of the instruction. For ADRP, FIELD_ADR gives it in pages. */
static inline int64_t distance_in(uint32_t word, enum field field)
{
	switch (field) {
	case FIELD_IMM26:
		return (int64_t)signed_bits(word, 25, 0) * WORD_SIZE;
	case FIELD_IMM14:
		return (int64_t)signed_bits(word, 18, 5) * WORD_SIZE;
	case FIELD_ADR:
		return (int64_t)signed_bits(word, 23, 5) * 4 + bits(word, 30, 29);
	default:
		return (int64_t)signed_bits(word, 23, 5) * WORD_SIZE;
	}
}

static inline uint64_t adrp_target(uint32_t word, uint64_t address)
{
	return address - address % ADRP_PAGE + (uint64_t)distance_in(word, FIELD_ADR) * ADRP_PAGE;
}

/* Against erratum 843419, a linker may turn an ADRP into an ADR of the same page. Zero if neither.
 */
static inline uint64_t page_in(uint32_t word, uint64_t address)
{
	uint64_t target = address + (uint64_t)distance_in(word, FIELD_ADR);

	if (!is_adr_or_adrp(word))
		return 0;
	return is_adrp(word) ? adrp_target(word, address) : target % ADRP_PAGE ? 0 : target;
}

/*
 * Takes instructions in order, and gives the address that an ADD makes of the page last put in its
 * operand; or zero. It overlooks other writes to that register.
 */
static inline uint64_t follow_pages(uint64_t pages[REGISTERS], uint32_t word, uint64_t address)
{
	uint64_t page = page_in(word, address);

	if (page && rd(word) != SP)
		pages[rd(word)] = page;
	if (!is_add_immediate(word))
		return 0;
	page = pages[rn(word)];
	pages[rd(word)] = 0;
	return page ? page + bits(word, 21, 10) : 0;
}

/* The general registers and SP that it may write. */
uint32_t registers_written(uint32_t word);

/* Those that it may read, and those that it surely replaces. Neither knows of SP. */
uint32_t registers_read(uint32_t word);
uint32_t registers_replaced(uint32_t word);
