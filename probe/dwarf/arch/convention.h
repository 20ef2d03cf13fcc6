/* The processor's calling convention, which says where values are when DWARF does not. */
#pragma once

#include "abi/arch/registers.h"
#include "probe/arch/convention.h"
#include "probe/dwarf/type.h"

/* A type that has more, with those of its members, is not classified. */
#define CONVENTION_MAX_FIELDS 100000

/* A DWARF location, perhaps in pieces. */
struct passing {
	Dwarf_Op ops[4];
	size_t count;
};

/* The registers and stack that a call has used so far. */
struct call_state {
	unsigned general;
	unsigned vector;
	uint64_t stack;
};

/* Starts a call, and gives where its result is at the return. False if that cannot be told. */
bool convention_start(struct call_state *call, const struct debug_type *result,
		      struct passing *passing);

/* Gives where the next parameter is at the function's entry. False if that cannot be told. */
bool convention_next(struct call_state *call, const struct debug_type *type,
		     struct passing *passing);

/* These take DWARF register numbers. */
bool register_holds_argument(uint64_t number);

static inline bool register_is_general(uint64_t number)
{
	return number < ABI_REGISTER_COUNT;
}

/* The rest is for each processor's rules. */

static inline void passing_add(struct passing *passing, uint8_t atom, uint64_t number,
			       uint64_t number2)
{
	passing->ops[passing->count++] =
		(Dwarf_Op){ .atom = atom, .number = number, .number2 = number2 };
}

static inline uint64_t round_up(uint64_t value, uint64_t multiple)
{
	return (value + multiple - 1) / multiple * multiple;
}

static inline void passing_on_stack(struct passing *passing, struct call_state *call, uint64_t size,
				    uint64_t alignment)
{
	call->stack = round_up(call->stack, alignment);
	passing_add(passing, DW_OP_bregx, ABI_REGISTER_STACK_POINTER,
		    CONVENTION_CALL_FRAME_SIZE + call->stack);
	call->stack += round_up(size, sizeof(uint64_t));
}

/* The argument is the address of the value. */
static inline void passing_by_reference(struct passing *passing, struct call_state *call)
{
	if (call->general < CONVENTION_REGISTER_ARGUMENTS) {
		passing_add(passing, DW_OP_bregx, convention_argument_register(call->general++), 0);
		return;
	}
	passing_on_stack(passing, call, sizeof(uint64_t), sizeof(uint64_t));
	passing_add(passing, DW_OP_deref, 0, 0);
}
