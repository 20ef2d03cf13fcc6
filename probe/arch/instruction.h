/* What the analysis of code needs to know about single instructions. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "probe/arch/machine.h"

enum flow {
	FLOW_NEXT,
	FLOW_SYSTEM_CALL,
	FLOW_CALL,
	FLOW_INDIRECT_CALL,
	FLOW_BRANCH, /* conditional */
	/* The rest never go on to the next instruction. */
	FLOW_JUMP,
	FLOW_INDIRECT_JUMP,
	FLOW_RETURN,
	FLOW_STOP,
};

enum instruction_trait {
	TRAIT_FILLER = 0x01,	    /* what gaps are filled with: a nop or a breakpoint */
	TRAIT_LANDING_MARK = 0x02,  /* what indirect branches must land on */
	TRAIT_FIXED = 0x04,	    /* works only where it is */
	TRAIT_SHORT = 0x08,	    /* a branch that cannot reach a stub */
	TRAIT_TAKES_ADDRESS = 0x10, /* computes its target and does not access it */
	TRAIT_FRAMELESS = 0x20, /* is seen to run with no frame, whatever unwind information says */
	TRAIT_EXCLUSIVE = 0x40, /* from a load-exclusive to its store */
};

struct instruction {
	uint64_t address;
	int32_t distance; /* from the end to the target, if there is a field */
	uint8_t length;
	uint8_t field;	  /* what gives its target, in the processor's own terms; or zero */
	uint8_t traits;	  /* enum instruction_trait */
	uint8_t flow : 4; /* enum flow */
	uint8_t pin : 3;  /* enum pin, for the code map to fill in */
};

bool instruction_decode(const uint8_t *bytes, size_t size, uint64_t address,
			struct instruction *instruction);

static inline uint64_t instruction_end(const struct instruction *instruction)
{
	return instruction->address + instruction->length;
}

static inline uint64_t instruction_target(const struct instruction *instruction)
{
	return instruction_end(instruction) + (uint64_t)(int64_t)instruction->distance;
}

static inline bool instruction_goes_on(const struct instruction *instruction)
{
	return instruction->flow < FLOW_JUMP;
}

static inline bool instruction_calls(const struct instruction *instruction)
{
	return instruction->flow == FLOW_CALL || instruction->flow == FLOW_INDIRECT_CALL;
}

/* A direct jump, conditional or not. */
static inline bool instruction_jumps(const struct instruction *instruction)
{
	return instruction->flow == FLOW_BRANCH || instruction->flow == FLOW_JUMP;
}

/* In the following, `bytes` are the instruction's own. */

/* Whether a return goes somewhere other than to the caller. It looks back as far as `first`. */
bool instruction_returns_elsewhere(const struct instruction *first,
				   const struct instruction *instruction, const uint8_t *bytes);

/* The slot that some code jumps through, if it is what a PLT entry would be; or zero. */
uint64_t instructions_plt_slot(const uint8_t *bytes, size_t size, uint64_t address);

/* The slot that an indirect call or jump, among these instructions, plainly goes through; or 0. */
uint64_t instruction_slot(const struct instruction *first, size_t count,
			  const struct instruction *instruction, const uint8_t *bytes);

struct effects {
	unsigned flags_read; /* among ALL_FLAGS */
	unsigned flags_written;
	bool only_sets_flags;
	bool is_packed_arithmetic; /* on several numbers at once */
	bool follows_pointer;	   /* accesses memory that is neither the stack nor the module's */
	bool may_build_constant;   /* where no instruction can hold one whole */
	bool reads_red_zone;
	bool writes_red_zone;
	bool moves_stack;
	bool releases_stack;
	bool writes_system_call_number;
};

struct effects instruction_effects(const struct instruction *instruction, const uint8_t *bytes);

/* Where an indirect jump gets its destination from. */
enum jump_origin {
	JUMP_UNKNOWN,
	JUMP_POINTER,	      /* loaded from memory as it is */
	JUMP_POINTER_ARRAY,   /* the same, from the array at `base` */
	JUMP_INDEXED_POINTER, /* the same, from the array that register `base` points to */
	JUMP_RELATIVE_TABLE,  /* a table's address plus one of its 32-bit entries */
	JUMP_OFFSET_TABLE,    /* the label `base` plus an entry of `offsets` */
	JUMP_COMPUTED,	      /* any other sum; `base` is its constant term, if it has one */
};

struct offset_table {
	uint64_t address; /* or zero, if it is not known */
	uint32_t count;	  /* likewise */
	uint8_t entry_size;
	uint8_t scale;
	bool is_signed;
};

struct jump_source {
	enum jump_origin origin;
	uint64_t base;
	struct offset_table offsets;
};

/* Looks back from the jump as far as `first`. */
struct jump_source instruction_jump_source(const struct instruction *first,
					   const struct instruction *jump, const uint8_t *bytes);

/* The one address that these instructions ever put in a register, or zero. */
uint64_t instructions_constant_in(const struct instruction *first, size_t count,
				  const uint8_t *bytes, uint64_t register_number);
