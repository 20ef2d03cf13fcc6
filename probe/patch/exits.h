/* The ways out of a function, for return points. */
#pragma once

#include "probe/elf/module.h"

enum exit_kind {
	EXIT_RETURN,
	EXIT_TAIL_CALL,		 /* a jump, perhaps conditional, to a function of this module */
	EXIT_IMPORTED_TAIL_CALL, /* the same through the PLT or the GOT */
	EXIT_INDIRECT_TAIL_CALL, /* through a pointer */
};

struct function_exit {
	uint64_t address; /* for a POINT_EXIT request */
	enum exit_kind kind;
	/*
	 * EXIT_TAIL_CALL: the function jumped to. EXIT_IMPORTED_TAIL_CALL: this module's own
	 * definition of the symbol, which another module may override, or zero.
	 */
	uint64_t target;
	const char *symbol; /* EXIT_IMPORTED_TAIL_CALL: its name, or NULL for a local ifunc */
};

typedef VECTOR(struct function_exit) function_exits_t;

/*
 * Appends every exit of the function that starts at `entry`, those of its cold parts included. One
 * that never returns has none. Gives NULL, or a constant phrase that says why the exits cannot all
 * be known; then nothing is appended.
 */
const char *find_function_exits(struct module *module, uint64_t entry, function_exits_t *exits);

struct function_call {
	uint64_t address;
	uint64_t target;
	bool is_conditional; /* a tail call that may not be taken */
	bool is_imported;    /* through a slot, so that another module may override the target */
};

typedef VECTOR(struct function_call) function_calls_t;

/* Appends the calls and jumps of the function at `entry` whose targets are known. */
void find_function_calls(struct module *module, uint64_t entry, function_calls_t *calls);

struct code_map;
struct instruction;

/* Whether a call is known to lead to a function of the module that has no way out. */
bool call_never_returns(struct code_map *map, const struct instruction *call);
