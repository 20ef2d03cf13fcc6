/*
 * Finding a way from running code into the stub of a live patch. Needs the control lock.
 *
 * A thread may be at the start of any instruction, now or on its return from a signal handler. So
 * one instruction changes, in one step, and all the others go on working where they are.
 */
#pragma once

#include "abi/patches.h"
#include "runtime/patch/code.h"

struct door_search {
	struct module *module; /* unprotected */
	const struct abi_table *table;
	const struct abi_patch *patch;
	const struct reserves *reserves;
	uintptr_t stub; /* where the door's piece is going to be */
};

struct door {
	struct jump jump; /* for code_queue() */
	uint32_t piece;	  /* the first that is needed */
	/* The instructions that move. Unless it is NULL, the stub is to leave off before `next`. */
	uint64_t start, end;
	const struct abi_edit *next;
};

/* The edit of the instruction that the patch is for. */
const struct abi_edit *door_site(const struct abi_table *table, const struct abi_patch *patch);

/* Whether the edit's bytes are code of the module, and as the table expects. */
bool edit_is_intact(const struct module *module, const struct abi_table *table,
		    const struct abi_edit *edit);

/* The rest is in arch/. */

/* Also writes whatever the jump leads through, and freezes the bytes that it depends on. */
bool door_find(const struct door_search *search, struct door *door);

/* The module has been unmapped. */
void doors_forget(struct module *module);
