/*
 * What extensible tables have done to a module, which later tables must respect and can build on.
 * Addresses of the module's code are link-time ones. All of it needs the control lock.
 */
#pragma once

#include "abi/patches.h"
#include "runtime/patch/code.h"

/* Either way, a byte never changes again. */
enum claim {
	CLAIM_MOVED,  /* it runs in a stub; only a thread that was already here may still run it */
	CLAIM_FROZEN, /* it is part of a jump */
	CLAIMS,
};

/* The end of a point. What is added there ends in a new nop, and then goes on to `resume`. */
struct slot {
	struct slot *next;
	const struct abi_point *point;
	uintptr_t nop;
	struct code_block *block; /* that the nop is in */
	uintptr_t resume;
	const struct site *sites;
};

/* Without this, a module has no claims or slots, and keeps none. */
int history_start(struct module *module);
void history_forget(struct module *module);

void history_claim(struct module *module, uint64_t address, size_t size, enum claim claim);

/* Whether any of the bytes has that claim. */
bool history_has(const struct module *module, uint64_t address, size_t size, enum claim claim);

static inline bool history_is_free(const struct module *module, uint64_t address, size_t size)
{
	return !history_has(module, address, size, CLAIM_MOVED) &&
	       !history_has(module, address, size, CLAIM_FROZEN);
}

/* The slot must last as long as the module. */
void history_add_slot(struct module *module, struct slot *slot);
struct slot *history_slot(const struct module *module, uint64_t address, enum abi_point_kind kind);
