/*
 * A module's code, decoded one region at a time as it is needed.
 *
 * A *region* starts where unwind information or a symbol says that an instruction starts, and goes
 * on through the padding after it. It is a function, or a part that the compiler split off one.
 * Bytes outside every region are unknown: they may be code that goes anywhere, or data.
 */
#pragma once

#include "probe/arch/instruction.h"
#include "probe/arch/scan.h"
#include "probe/code/unwind.h"
#include "util/dictionary.h"

/* Why control may arrive at an instruction in a way that no patch can change. */
enum pin {
	PIN_NONE,
	PIN_START,
	PIN_RETURN_ADDRESS,
	PIN_LANDING_PAD,
	PIN_TABLE,
	PIN_ADDRESS,
	PIN_UNKNOWN,
	PIN_SEQUENCE, /* a restartable one, which the kernel knows by address */
};

struct indirect_jump {
	uint64_t address;
	struct jump_source source;
	uint64_t array_end; /* of the cases, for JUMP_POINTER_ARRAY */
	bool uses_table;    /* of cases or labels, so that it stays in the function */
};

struct region {
	uint64_t start;
	uint64_t end;	       /* of the instructions that could be decoded */
	uint64_t declared_end; /* by unwind information or the symbol's size */
	const uint8_t *bytes;
	VECTOR(struct instruction) instructions;
	struct unwind_entry unwind; /* zeroes if there is none */
	bool incomplete;	    /* some of it could not be decoded */

	VECTOR(struct indirect_jump) indirect_jumps;
	VECTOR(struct frame) wild_frames; /* of the jumps whose targets are not known */
	bool has_table;
	bool table_leads_to_start;
	bool table_leads_to_successor; /* the region of the next unwind entry */

	struct function *function; /* that starts here, once asked for */
	struct function *owner;	   /* that this is a part of, once found */
};

struct code_symbol {
	uint64_t address;
	uint64_t size;
	const char *name; /* empty for a start that was only assumed */
};

struct code_map {
	struct module *module;
	VECTOR(struct code_span) spans;
	uint64_t start; /* of all spans */
	uint64_t end;
	struct unwind_index unwind;
	struct dictionary regions; /* by start */
	VECTOR(struct code_symbol) symbols;
	size_t functions_seen;
	struct dictionary imports; /* their relocations, by the address of the slot */
	addresses_t data;	   /* where mapping symbols say that data starts */
};

/* The module's map, which lasts as long as it does. */
int code_map_of(struct module *module, struct code_map **map, struct error *error);

const struct code_span *code_span_at(const struct code_map *map, uint64_t address);

/* Decodes wherever it is told to, whether or not an instruction starts there. */
bool code_decode(const struct code_map *map, uint64_t address, struct instruction *instruction,
		 const uint8_t **bytes);

/* The region that has the address among its instructions, or NULL. */
struct region *code_region_at(struct code_map *map, uint64_t address);

/* The same, also if the region's instructions could not be decoded that far. */
struct region *code_region_around(struct code_map *map, uint64_t address);

/* Takes the caller's word that an instruction starts at an address outside every region. */
void code_assume_start(struct code_map *map, uint64_t address);

/* The last function symbol at or before an address, or NULL. */
const struct code_symbol *code_symbol_before(struct code_map *map, uint64_t address);

/* The name of a function symbol at exactly that address, or NULL. */
const char *code_name_at(struct code_map *map, uint64_t address);

/* The instruction that holds an address, or that starts at it; or NULL. */
struct instruction *region_instruction_over(const struct region *region, uint64_t address);
struct instruction *region_instruction_at(const struct region *region, uint64_t address);

static inline bool region_holds(const struct region *region, uint64_t address)
{
	return address >= region->start && address < region->end;
}

static inline const uint8_t *region_bytes(const struct region *region, uint64_t address)
{
	return region->bytes + (address - region->start);
}

static inline struct effects region_effects(const struct region *region,
					    const struct instruction *instruction)
{
	return instruction_effects(instruction, region_bytes(region, instruction->address));
}

/* The nearest instruction before this one, or before the end, that is not filler; or NULL. */
const struct instruction *region_work_before(const struct region *region,
					     const struct instruction *instruction);
