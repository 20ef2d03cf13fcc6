/* Variables at a site: their types, and how to compute their values there. */
#pragma once

#include "probe/dwarf/types.h"

/* A machine with a stack of 64-bit words. Binary operations pop b, pop a and push `a OP b`. */
enum debug_opcode {
	DEBUG_OP_CONSTANT, /* pushes the operand */
	DEBUG_OP_ADDRESS,  /* pushes the operand plus the module's load bias */
	DEBUG_OP_REGISTER, /* pushes the general register whose DWARF number is the operand */
	DEBUG_OP_LOAD,	   /* replaces an address by the operand's number of bytes, zero-extended */
	DEBUG_OP_NEGATE,
	DEBUG_OP_NOT, /* bitwise */
	DEBUG_OP_ADD,
	DEBUG_OP_SUBTRACT,
	DEBUG_OP_MULTIPLY,
	DEBUG_OP_AND,
	DEBUG_OP_OR,
	DEBUG_OP_XOR,
	DEBUG_OP_SHIFT_LEFT,
	DEBUG_OP_SHIFT_RIGHT,
	DEBUG_OP_SHIFT_RIGHT_SIGNED,
};

struct debug_op {
	enum debug_opcode code;
	uint64_t operand;
};

#define DEBUG_MAX_OPS 24

/*
 * The operations leave one word: an address if `in_memory`, otherwise the value itself, whose bits
 * beyond the size asked for are arbitrary. Frame bases are already reduced to registers.
 */
struct debug_location {
	bool in_memory;
	unsigned count;
	struct debug_op ops[DEBUG_MAX_OPS];
};

enum debug_variable_kind {
	DEBUG_VARIABLE_PARAMETER,
	DEBUG_VARIABLE_LOCAL,
	DEBUG_VARIABLE_STATIC, /* or global */
	DEBUG_VARIABLE_ENUMERATOR,
	DEBUG_VARIABLE_RESULT,
};

struct debug_variable {
	enum debug_variable_kind kind;
	const char *name;
	const struct debug_type *type;
	/* For debug_variable_locate(). */
	struct debug_scope scope;
	void *die;
};

/*
 * Looks a name up as the compiler would: in the blocks around the site, the parameters, the source
 * file, then the module's globals. Enumerators are found too. -ENOENT lists the names in scope.
 */
int debug_find_variable(struct debug_info *info, const struct debug_scope *scope, const char *name,
			struct debug_variable *variable, struct error *error);

/*
 * The scope's function's parameter at a position, from 0, as the source declares it. -ERANGE means
 * that it takes no such argument, and -ENOENT that it may.
 */
int debug_find_parameter(struct debug_info *info, const struct debug_scope *scope,
			 unsigned position, struct debug_variable *variable, struct error *error);

/* What the scope's function returns, located as it is at a return instruction. It may be void, or
 * not recorded: -ENOENT. */
int debug_find_result(struct debug_info *info, const struct debug_scope *scope,
		      struct debug_variable *variable, struct error *error);

/*
 * Where `size` bytes at `offset` within a variable are. Ask for the member that is wanted, not the
 * whole: a struct may be spread over registers. -ENODATA means optimised out at this site, and
 * -ENOTSUP kept where we cannot read it; the error says which variable and why.
 */
int debug_variable_locate(struct debug_info *info, const struct debug_variable *variable,
			  uint64_t offset, uint64_t size, struct debug_location *location,
			  struct error *error);

typedef VECTOR(struct debug_variable) debug_variable_list;

/* Appends the parameters and locals in scope, outermost first, whether or not they can be read. */
int debug_list_variables(struct debug_info *info, const struct debug_scope *scope,
			 debug_variable_list *variables, struct error *error);
