/*
 * What .eh_frame says about code: where functions start and end, even in a stripped file, where
 * exceptions land, and how much stack is in use. An entry that cannot be read counts as absent.
 */
#pragma once

#include "probe/elf/module.h"

struct unwind_index {
	struct module *module;
	uint64_t base;
	const uint8_t *rows; /* the sorted table of .eh_frame_hdr */
	size_t count;
};

struct unwind_entry {
	uint64_t start;
	uint64_t end;
	uint64_t lsda;	    /* the table of landing pads, or zero */
	uint64_t successor; /* the record after this one */
};

/* The rule for finding the caller's frame. Two are equal if their bytes are. */
struct frame {
	uint64_t base;
	uint64_t offset;
};

typedef VECTOR(uint64_t) addresses_t;

void unwind_index_open(struct unwind_index *index, struct module *module);

/* Finds the last entry that starts at or before an address, and where the next one starts. */
bool unwind_entry_before(const struct unwind_index *index, uint64_t address,
			 struct unwind_entry *entry, uint64_t *next_start);

/* The entry that the compiler wrote next, wherever the linker put its code. */
bool unwind_entry_successor(const struct unwind_index *index, const struct unwind_entry *entry,
			    struct unwind_entry *successor);

/* Appends the entry's landing pads. Fails if they cannot be read. */
bool unwind_landing_pads(const struct unwind_index *index, const struct unwind_entry *entry,
			 addresses_t *pads);

/* Without unwind information, every frame looks empty. */
struct frame unwind_frame_at(struct unwind_index *index, uint64_t address);
bool unwind_frame_is_empty(struct unwind_index *index, uint64_t address);
