/* Finds the ways into a region's instructions that the region itself reveals. */
#pragma once

#include "probe/code/map.h"

/* Fills in the pins of a newly decoded region, and what it knows about its indirect jumps. */
void pin_region(struct code_map *map, struct region *region);

/* The instruction's pin, or PIN_UNKNOWN if a jump with unknown targets may land on it. */
enum pin pin_of(struct code_map *map, const struct region *region,
		const struct instruction *instruction);

/* Reads the entry at `slot` of a table whose 32-bit entries are relative to its start. */
bool read_relative_entry(const struct module *module, uint64_t table, uint64_t slot,
			 uint64_t *target);

/* Reads a pointer as the file has it. Some linkers leave zero where the loader will write. */
bool read_pointer(const struct module *module, uint64_t slot, uint64_t *target);

int compare_addresses(const void *a, const void *b);
