/* What lies at an address of code, from the symbols and frames of patch tables. */
#pragma once

#include "abi/patches.h"
#include "libcounter/guest.h"
#include "runtime/process/modules.h"

#define ADDRESS_TEXT_SIZE 96

/* Changes whenever an address may have come to mean something else. */
extern uint64_t addresses_epoch;

/*
 * These need the control lock. The first gives whether the table had anything new, and so must
 * stay until a grace period after its module is forgotten.
 */
bool addresses_learn(struct module *module, const struct abi_table *table);
void addresses_forget(const struct module *module);

bool address_is_in_module(uintptr_t address);

/* The name of the function that holds the address, or "". To be read only through peek.h. */
const char *address_function(uintptr_t address);

/* That name, or else `file+0x...`, or else the number. Valid until the caller's grace_leave(). */
struct tally_part address_text(uintptr_t address, char buffer[ADDRESS_TEXT_SIZE]);

/* As 0x..., somewhere in the buffer. */
struct tally_part address_in_hex(uint64_t address, char buffer[ADDRESS_TEXT_SIZE]);

/* Steps out of frames until the return address is in a module whose table has none. */
uint64_t address_user_caller(uint64_t return_address, uint64_t stack_pointer,
			     uint64_t frame_pointer);
