/* The SDT markers of a module, from its notes. */
#pragma once

#include "probe/elf/module.h"

/* One site of a marker. The strings are in the module. */
struct marker {
	const char *provider;
	const char *name;
	const char *arguments; /* for abi_operand_next() */
	uint64_t address;
	uint64_t semaphore; /* the address of the counter that guards it, or zero */
};

typedef VECTOR(struct marker) markers_t;

/* Appends every site, in order of provider, name and address. Fails if a note is damaged. */
int markers_read(const struct module *module, markers_t *markers, struct error *error);

/* Whether the marker has no semaphore, or one that can be written to. */
bool marker_semaphore_is_sound(const struct module *module, const struct marker *marker);
