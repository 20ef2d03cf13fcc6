/* All that is not in these tables goes on to the next instruction, and works anywhere. */
#include "probe/arch/aarch64/word.h"
#include "util/alloc.h"

#define MARK (TRAIT_LANDING_MARK | TRAIT_FIXED)

struct pattern {
	uint32_t mask;
	uint32_t value;
};

/* The first that matches is meant. */
static const struct form {
	struct pattern pattern;
	enum flow flow;
	uint8_t traits;
} control_forms[] = {
	{ { 0xfc000000, 0x94000000 }, FLOW_CALL, 0 },		 /* BL */
	{ { 0xfc000000, 0x14000000 }, FLOW_JUMP, 0 },		 /* B */
	{ { 0xff00000e, 0x5400000e }, FLOW_JUMP, 0 },		 /* B.AL, B.NV */
	{ { 0xff000000, 0x54000000 }, FLOW_BRANCH, 0 },		 /* B.cond, BC.cond */
	{ { 0x7c000000, 0x34000000 }, FLOW_BRANCH, 0 },		 /* CBZ, CBNZ, TBZ, TBNZ */
	{ { 0xfffffc1f, 0xd65f0000 }, FLOW_RETURN, 0 },		 /* RET */
	{ { 0xfffffbff, 0xd65f0bff }, FLOW_RETURN, 0 },		 /* RETAA, RETAB */
	{ { 0xfffffbe0, 0xd65f0be0 }, FLOW_RETURN, 0 },		 /* RETAASPPCR, RETABSPPCR */
	{ { 0xffc0001f, 0x5500001f }, FLOW_RETURN, TRAIT_FIXED }, /* RETAASPPC, RETABSPPC */
	{ { 0xfffffc1f, 0xd61f0000 }, FLOW_INDIRECT_JUMP, 0 },	 /* BR */
	{ { 0xfefff800, 0xd61f0800 }, FLOW_INDIRECT_JUMP, 0 },	 /* BRAA and the like */
	/* A moved call has its return address before it reads its operands. */
	{ { 0xfefff3e0, 0xd63f03c0 }, FLOW_INDIRECT_CALL, TRAIT_FIXED }, /* to x30 */
	{ { 0xfffff81f, 0xd73f081e }, FLOW_INDIRECT_CALL, TRAIT_FIXED }, /* signed with x30 */
	{ { 0xfffffc1f, 0xd63f0000 }, FLOW_INDIRECT_CALL, 0 },		 /* BLR */
	{ { 0xfefff800, 0xd63f0800 }, FLOW_INDIRECT_CALL, 0 },		 /* BLRAA and the like */
	{ { 0xffffffff, 0xd503201f }, FLOW_NEXT, TRAIT_FILLER },	 /* NOP */
	{ { 0xffffffff, 0xd503241f }, FLOW_NEXT, 0 },			 /* BTI of no target */
	{ { 0xffffff3f, 0xd503241f }, FLOW_NEXT, MARK },		 /* BTI */
	{ { 0xffffffbf, 0xd503233f }, FLOW_NEXT, MARK },		 /* PACIASP, PACIBSP */
	{ { 0xff800000, 0xd5000000 }, FLOW_NEXT, 0 },			 /* other system instructions */
	/* A thread that is cancelled while it waits in the kernel is unwound from here. */
	{ { 0xffe0001f, 0xd4000001 }, FLOW_SYSTEM_CALL, TRAIT_FIXED }, /* SVC */
	{ { 0xffffffff, 0xd428bc00 }, FLOW_STOP, TRAIT_FIXED }, /* signs an rseq abort handler */
	{ { 0xffe0001f, 0xd4200000 }, FLOW_STOP, 0 }, /* BRK */
	{ { 0xffe0001f, 0xd4400000 }, FLOW_STOP, TRAIT_FIXED }, /* HLT */
}, other_forms[] = {
	{ { 0xffffffff, 0x00000000 }, FLOW_STOP, TRAIT_FILLER | TRAIT_FIXED },
	{ { 0xffff0000, 0x00000000 }, FLOW_STOP, TRAIT_FIXED },		/* UDF */
	{ { 0x9f000000, 0x10000000 }, FLOW_NEXT, TRAIT_TAKES_ADDRESS }, /* ADR */
	{ { 0xfffffbff, 0xdac1a3fe }, FLOW_NEXT, MARK },		/* PACIASPPC, PACIBSPPC */
	{ { 0xfffffbff, 0xdac183fe }, FLOW_NEXT, TRAIT_FIXED },		/* PACNBIASPPC, PACNBIBSPPC */
	{ { 0xffc0001f, 0xf380001f }, FLOW_NEXT, TRAIT_FIXED },		/* AUTIASPPC, AUTIBSPPC */
	{ { 0x3b200c00, 0x19000400 }, FLOW_NEXT, TRAIT_FIXED }, /* the three steps of CPY and SET */
};

static const struct pattern flag_readers[] = {
	{ 0xff000000, 0x54000000 }, /* B.cond */
	{ 0x1f200000, 0x1a000000 }, /* ADC, SBC, RMIF, SETF, CCMP, CSEL and the like */
	{ 0x5f200400, 0x1e200400 }, /* FCCMP, FCSEL */
	{ 0xffffffe0, 0xd53b4200 }, /* MRS NZCV */
	{ 0xffffff9f, 0xd500401f }, /* CFINV, XAFLAG, AXFLAG */
	{ 0xffa0fc0f, 0x25a02000 }, /* CTERMEQ, CTERMNE */
	{ 0x3b200c00, 0x19000400 }, /* CPY, SET */
};

/* These write all four, and nothing else. */
static const struct pattern comparisons[] = {
	{ 0x3f80001f, 0x3100001f }, /* CMP, CMN */
	{ 0x3f00001f, 0x2b00001f }, /* the same, of registers */
	{ 0x7f80001f, 0x7200001f }, /* TST */
	{ 0x7f00001f, 0x6a00001f }, /* the same, of registers */
	{ 0x3fe00410, 0x3a400000 }, /* CCMP, CCMN */
	{ 0xff20fc07, 0x1e202000 }, /* FCMP */
	{ 0xff200c00, 0x1e200400 }, /* FCCMP */
	{ 0xffffffe0, 0xd51b4200 }, /* MSR NZCV */
};

static const struct pattern other_flag_writers[] = {
	{ 0x3f800000, 0x31000000 },				/* ADDS, SUBS */
	{ 0x3f000000, 0x2b000000 }, { 0x7f800000, 0x72000000 }, /* ANDS, BICS */
	{ 0x7f000000, 0x6a000000 }, { 0x3fe0fc00, 0x3a000000 }, /* ADCS, SBCS */
};

static const struct pattern packed_arithmetic[] = {
	{ 0x9f20fc00, 0x0e208400 },				/* ADD, SUB */
	{ 0x9f20f400, 0x0e209400 },				/* MUL, MLA, MLS */
	{ 0x9f20f400, 0x0e206400 },				/* minimum, maximum */
	{ 0x9f20e400, 0x0e20c400 },				/* floating point */
	{ 0x9f20f400, 0x0e20f400 }, { 0x9f200c00, 0x0e200000 }, /* widening */
	{ 0x9f000400, 0x0f000000 },				/* by one element */
	{ 0xff00e000, 0x04000000 },				/* SVE */
	{ 0xff000000, 0x65000000 },
};

static const struct pattern stack_releases[] = {
	{ 0xff8003ff, 0x910003ff }, /* ADD SP, SP, #size */
	{ 0xffe003ff, 0x8b2003ff }, /* ADD SP, SP, Xm */
	{ 0x3aa003e0, 0x288003e0 }, /* a pair at SP, with write-back upwards */
	{ 0x3b3007e0, 0x380007e0 }, /* the same, of one register */
	{ 0xff300fe0, 0xd92007e0 }, /* STG ..., [SP], #size */
};

#define IS_ANY(word, patterns) is_any(word, patterns, ARRAY_SIZE(patterns))

static bool is_any(uint32_t word, const struct pattern *patterns, size_t count)
{
	for (size_t i = 0; i < count; i++)
		if (matches(word, patterns[i].mask, patterns[i].value))
			return true;
	return false;
}

static const struct form *find_form(uint32_t word, const struct form *forms, size_t count)
{
	for (size_t i = 0; i < count; i++)
		if (matches(word, forms[i].pattern.mask, forms[i].pattern.value))
			return &forms[i];
	return NULL;
}

/* An unknown branch might go anywhere, so it is as bad as an unallocated group. */
static const struct form *form_of(uint32_t word)
{
	static const struct form plain = { .flow = FLOW_NEXT };
	bool is_unallocated = matches(word, 0x9e000000, 0) ||
			      matches(word, 0x1a000000, 0x02000000) ||
			      matches(word, 0xff000000, 0xdc000000);

	if (is_control(word))
		return find_form(word, control_forms, ARRAY_SIZE(control_forms));
	return find_form(word, other_forms, ARRAY_SIZE(other_forms))
		       ?: is_unallocated ? NULL
					 : &plain;
}

bool instruction_decode(const uint8_t *bytes, size_t size, uint64_t address,
			struct instruction *instruction)
{
	const struct form *form =
		size >= WORD_SIZE && address % WORD_SIZE == 0 ? form_of(word_at(bytes)) : NULL;
	enum field field;

	if (!form)
		return false;
	field = field_of(word_at(bytes));
	*instruction = (struct instruction){
		.address = address,
		.distance = field ? (int32_t)(distance_in(word_at(bytes), field) - WORD_SIZE) : 0,
		.length = WORD_SIZE,
		.field = (uint8_t)field,
		.traits = form->traits,
		.flow = form->flow & 0xf,
	};
	return true;
}

#define LOADS (1u << 22)

struct effects instruction_effects(const struct instruction *instruction, const uint8_t *bytes)
{
	uint32_t word = word_at(bytes), written = registers_written(word);
	bool compares = IS_ANY(word, comparisons);

	return (struct effects){
		.flags_read = IS_ANY(word, flag_readers) ? ALL_FLAGS : 0,
		.flags_written = compares || IS_ANY(word, other_flag_writers) ? ALL_FLAGS : 0,
		.only_sets_flags = compares,
		.is_packed_arithmetic = IS_ANY(word, packed_arithmetic),
		.follows_pointer = is_load_or_store(word) && !instruction->field && rn(word) != SP,
		.may_build_constant = instruction->flow == FLOW_NEXT &&
				      (!is_load_or_store(word) || (word & LOADS)),
		.moves_stack = written & REGISTER(SP),
		.releases_stack = IS_ANY(word, stack_releases),
		.writes_system_call_number = written & REGISTER(X8),
	};
}

bool instruction_returns_elsewhere(const struct instruction *first,
				   const struct instruction *instruction, const uint8_t *bytes)
{
	uint32_t before = instruction > first ? word_at(bytes - WORD_SIZE) : 0;

	if (matches(word_at(bytes), 0xfffffc1f, 0xd65f0000) && rn(word_at(bytes)) != LR)
		return true;
	if (instruction == first || instruction[-1].flow != FLOW_NEXT ||
	    !(registers_written(before) & REGISTER(LR)))
		return false;
	return instruction[-1].field;
}

/* [BTI]; ADRP x16, slot; LDR x17, [x16, slot]; ADD x16, x16, slot; [AUTIA1716]; BR x17 */
uint64_t instructions_plt_slot(const uint8_t *bytes, size_t size, uint64_t address)
{
	uint32_t words[6] = { 0 };
	const uint32_t *at = words;
	uint64_t page;

	memcpy(words, bytes, size < sizeof(words) ? size : sizeof(words));
	if (is_bti(*at)) {
		at++;
		address += WORD_SIZE;
	}
	page = rd(at[0]) == X16 ? page_in(at[0], address) : 0;
	if (!page || !matches(at[1], 0xffc003ff, 0xf9400211) ||
	    !matches(at[2], 0xffc003ff, 0x91000210) ||
	    at[3 + matches(at[3], 0xffffffbf, 0xd503219f)] != 0xd61f0220)
		return 0;
	return page + bits(at[2], 21, 10);
}
