/* The planner turns "put a point at this address" into patches, or says why that is not safe. */
#pragma once

#include "probe/elf/module.h"
#include "probe/patch/table_builder.h"

/* What is known about an address. Points at one address fire in this order. */
enum point_kind {
	/* The start of a function. Fires once per call, however often a loop comes back there. */
	POINT_ENTRY = ABI_POINT_ENTRY,
	/* The nop of an SDT marker. */
	POINT_MARKER = ABI_POINT_MARKER,
	/* Any instruction. Fires each time, before it runs. */
	POINT_INSTRUCTION = ABI_POINT_INSTRUCTION,
	/*
	 * An exit that find_function_exits() gave. Fires when it is taken, with the stack pointer
	 * as it was at the function's entry.
	 */
	POINT_EXIT = ABI_POINT_EXIT,
	/* No point: the system call instruction there is to become an ABI_PIECE_SYSCALL. */
	POINT_SYSCALL,
};

struct point_request {
	uint64_t address;
	enum point_kind kind;
	uint32_t tag; /* the caller's own */

	/* The answer. Requests with one address and kind get the same. */
	uint32_t point;	     /* an index into the table's points, unless POINT_SYSCALL */
	const char *refusal; /* NULL, or a constant phrase such as "a jump table leads into it" */
};

/*
 * Appends patches and their points to the table, and answers every request, leaving their order
 * alone. Everything that is wanted in a module must be asked for in one call, since patches may
 * not overlap. The points have no bindings yet. One that is left so does nothing, which is how a
 * caller drops the rest of a group after one refusal.
 *
 * The table's flags say whether it is to be live or extensible. The runtime may still refuse a
 * live patch, as it depends on what else is in the process.
 *
 * Fails only if the module is damaged.
 */
int plan_patches(struct module *module, struct point_request *requests, size_t count,
		 struct table_builder *table, struct error *error);
