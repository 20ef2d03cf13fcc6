/* Names for the addresses in a trace. All zeroes is an empty table. */
#pragma once

#include "timeline/line.h"
#include "util/arena.h"
#include "util/error.h"

struct symbol {
	uint64_t address, size;
	const char *name;
	bool is_source_name; /* it has been demangled */
};

struct symbols {
	VECTOR(struct symbol) sorted;
	struct arena names;
};

/* Adds the functions of an ELF file or of a copy of /proc/kallsyms, moved up by `offset`. */
int symbols_add(struct symbols *symbols, const char *path, uint64_t offset, struct error *error);

/* Appends NAME or NAME+0x1f, or the address in hexadecimal if it is in no function. */
void symbols_describe(struct symbols *symbols, uint64_t address, struct line *line);

void symbols_free(struct symbols *symbols);
