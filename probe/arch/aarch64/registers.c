/* Which general registers an instruction uses. What is not understood may use any that it names. */
#include "probe/arch/aarch64/word.h"

/* For an operand in which 31 is the zero register. */
static uint32_t general(unsigned number)
{
	return number < SP ? REGISTER(number) : 0;
}

static bool is_immediate_arithmetic(uint32_t word)
{
	return matches(word, 0x1c000000, 0x10000000);
}

static bool is_register_arithmetic(uint32_t word)
{
	return matches(word, 0x0e000000, 0x0a000000);
}

static uint32_t written_by_arithmetic(uint32_t word)
{
	bool adds = (matches(word, 0x3f000000, 0x11000000) && bits(word, 23, 22) != 3) ||
		    matches(word, 0x3fe00000, 0x0b200000);
	bool masks = matches(word, 0x1f800000, 0x12000000) && bits(word, 30, 29) != 3;

	if (matches(word, 0x3fe00000, 0x3a400000) || matches(word, 0x3fe00400, 0x3a000400))
		return 0; /* CCMP, CCMN; RMIF, SETF */
	return adds || masks ? REGISTER(rd(word)) : general(rd(word));
}

static uint32_t written_by_exclusive(uint32_t word)
{
	bool is_pair = bit(word, 21) && !bit(word, 23);

	if (bit(word, 21) && (bit(word, 23) || !bit(word, 31))) /* CAS, CASP */
		return general(rm(word)) | (is_pair ? general(rm(word) + 1) : 0);
	if (bit(word, 22))
		return general(rd(word)) | (is_pair ? general(rt2(word)) : 0);
	return bit(word, 23) ? 0 : general(rm(word));
}

static uint32_t written_by_single(uint32_t word)
{
	uint32_t loaded = bit(word, 26) ? 0 : general(rd(word));

	if (matches(word, 0x01200c00, 0x00200000)) /* atomic */
		return loaded;
	if (matches(word, 0x01200400, 0x00200400)) /* LDRAA, LDRAB */
		return loaded | (bit(word, 11) ? REGISTER(rn(word)) : 0);
	if (!bits(word, 23, 22) || matches(word, 0xc0c00000, 0xc0800000)) /* a store, or PRFM */
		loaded = 0;
	return loaded | (matches(word, 0x01200400, 0x00000400) ? REGISTER(rn(word)) : 0);
}

static uint32_t written_by_load_or_store(uint32_t word)
{
	uint32_t written_back = bit(word, 23) ? REGISTER(rn(word)) : 0;

	if (matches(word, 0x38000000, 0x38000000))
		return written_by_single(word);
	if (matches(word, 0x3c400000, 0x28400000)) /* LDP of general registers */
		return written_back | general(rd(word)) | general(rt2(word));
	if (matches(word, 0x38000000, 0x28000000) || matches(word, 0xbe000000, 0x0c000000))
		return written_back; /* other pairs; vector structures */
	if (field_of(word) == FIELD_LITERAL)
		return bit(word, 26) || bits(word, 31, 30) == 3 ? 0 : general(rd(word));
	if (matches(word, 0x3f000000, 0x08000000))
		return written_by_exclusive(word);
	if (matches(word, 0xff200400, 0xd9200400)) /* STG and the like, with write-back */
		return REGISTER(rn(word));
	return general(rd(word)) | general(rn(word)) | general(rm(word));
}

static uint32_t written_by_vector(uint32_t word)
{
	bool converts =
		matches(word, 0x5f20fc00, 0x1e200000) || matches(word, 0x5f200000, 0x1e000000);
	bool from_general = bits(word, 18, 17) == 1 || bits(word, 18, 16) == 7;

	return (converts && !from_general) || matches(word, 0xbfe0ec00, 0x0e002c00) /* SMOV, UMOV */
		       ? general(rd(word))
		       : 0;
}

static uint32_t written_by_control(uint32_t word)
{
	if (is_bl(word) || matches(word, 0xfeff0000, 0xd63f0000))
		return REGISTER(LR);		   /* BL, BLR */
	if (matches(word, 0xffe00000, 0xd5200000)) /* MRS, SYSL */
		return general(rd(word));
	if (matches(word, 0xffffff1f, 0xd503231f) || word == 0xd50320ff) /* sign, check or strip */
		return REGISTER(LR);
	if (matches(word, 0xffffff3f, 0xd503211f)) /* PACIA1716 and the like */
		return REGISTER(X17);
	return matches(word, 0xffe0001f, 0xd4000001) ? REGISTER(0) : 0; /* SVC */
}

uint32_t registers_written(uint32_t word)
{
	if (is_immediate_arithmetic(word) || is_register_arithmetic(word))
		return written_by_arithmetic(word);
	if (is_load_or_store(word))
		return written_by_load_or_store(word);
	if (matches(word, 0x0e000000, 0x0e000000))
		return written_by_vector(word);
	if (is_control(word))
		return written_by_control(word);
	/* SVE and SME, of which ADDVL and ADDPL take SP */
	return matches(word, 0xffa0f000, 0x04205000) ? REGISTER(rd(word)) : general(rd(word));
}

static bool is_move_wide(uint32_t word)
{
	return matches(word, 0x3f800000, 0x12800000); /* MOVZ, MOVN; not MOVK */
}

/* The common instructions whose Rd is no operand. */
static bool replaces_rd(uint32_t word)
{
	return is_move_wide(word) || is_adr_or_adrp(word) ||
	       matches(word, 0x1f800000, 0x11000000) || /* ADD, SUB */
	       matches(word, 0x1f800000, 0x12000000) || /* logical */
	       matches(word, 0x1e000000, 0x0a000000) || /* the same, of registers */
	       matches(word, 0x3fc00000, 0x39400000);	/* LDR at an unsigned offset */
}

uint32_t registers_replaced(uint32_t word)
{
	return replaces_rd(word) ? general(rd(word)) : 0;
}

uint32_t registers_read(uint32_t word)
{
	if (is_move_wide(word) || is_adr_or_adrp(word) || field_of(word) == FIELD_IMM26 ||
	    is_b_cond(word))
		return 0;
	if (matches(word, 0x7c000000, 0x34000000)) /* CBZ, TBZ */
		return general(rd(word));
	if (replaces_rd(word))
		return general(rn(word)) | (is_register_arithmetic(word) ? general(rm(word)) : 0);
	if (matches(word, 0xfffff01f, 0xd503201f)) /* hints, but for NOP and BTI */
		return word == 0xd503201f || is_bti(word)
			       ? 0
			       : REGISTER(X16) | REGISTER(X17) | REGISTER(LR);
	/* CASP, MSRR and ST64B take registers that they do not name, and SVE and SME have other
	 * fields. */
	if (!bit(word, 27) && !bit(word, 28))
		return ~REGISTER(SP);
	if (matches(word, 0xbfa00000, 0x08200000) || matches(word, 0xffc00000, 0xd5400000) ||
	    matches(word, 0xffe08c00, 0xf8208000))
		return ~REGISTER(SP);
	return general(rd(word)) | general(rn(word)) | general(rt2(word)) | general(rm(word));
}
