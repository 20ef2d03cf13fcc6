/* The inside of a debug_info: its compilation units and their line tables. */
#pragma once

#include <dwarf.h>
#include <elfutils/libdw.h>

#include "probe/dwarf/info.h"
#include "probe/elf/module.h"
#include "util/dictionary.h"

/* DIEs that nest deeper than this, or refer to one another for longer, are taken for damage. */
#define DEBUG_MAX_DEPTH 1000

struct bytes {
	const uint8_t *start;
	size_t size;
};

struct row {
	uint64_t address;
	struct source *source; /* NULL where a sequence ends */
	unsigned line;
	unsigned column;
	bool is_statement;
};

static inline bool rows_share_line(const struct row *a, const struct row *b)
{
	return a && b && a->source == b->source && a->line == b->line;
}

struct unit {
	Dwarf_Die die;	    /* with split DWARF, the one in the .dwo file */
	Dwarf_Die skeleton; /* the one in the debug file itself */
	struct bytes bytes; /* empty if they cannot be searched */
	bool has_code;	    /* not a partial unit or a type unit */

	bool rows_read;
	VECTOR(struct row) rows; /* by address */

	/* See instances.h. */
	bool instances_read;
	VECTOR(struct instance *) hosts;
	uint64_t discarded_size;

	/* See definition.h. */
	bool prefixes_read;
	struct dictionary prefixes;
};

struct unit_range {
	uint64_t start;
	uint64_t end;
	struct unit *unit;
};

struct debug_info {
	struct module *module;
	struct debug_paths paths;
	const char *path;
	Elf *elf;
	Elf *shared_elf; /* what dwz moved out */
	Dwarf *dwarf;
	Dwarf *shared;

	bool loaded;
	VECTOR(struct unit) units;	  /* fixed once loaded */
	VECTOR(struct unit_range) ranges; /* by start; see unit_at() */
	bool ranges_read;
	struct dictionary unit_by_cu;
	struct dictionary sources;	   /* by path */
	struct dictionary source_by_index; /* by file table and index */
	struct dictionary definitions;	   /* by DIE */
	struct dictionary types;	   /* by DIE */
	struct dictionary symbols;	   /* by address; see unlisted_symbol_at() */
	bool symbols_read;
	struct dictionary lookups;     /* see lookup.c */
	struct dictionary globals;     /* by symbol; see globals.h */
	struct function_index by_name; /* of `definitions`; see selection.c */
	size_t name_searches;
	VECTOR(void *) allocations;

	/* The first failure to read the DWARF. Once it is set, every query fails with it. */
	int failure;
	struct error failure_text;
};

/* Hands memory from malloc() over to the debug_info. */
void *debug_keep(struct debug_info *info, void *memory) __attribute__((returns_nonnull));

/* Notes that the DWARF is damaged. NULL stands for libdw's last error. */
void debug_damaged(struct debug_info *info, const char *what);

/* What a query returns: `result`, unless damage was met on the way to it. */
int debug_outcome(const struct debug_info *info, int result, struct error *error);

/* Adds ", NAME" to an error's text, or "INTRO NAME" if `*count` is zero. Long lists are cut. */
void error_list_item(struct error *error, unsigned *count, const char *intro, const char *name);

/* Opens the file that dwz made, if the DWARF refers to one. */
int debug_open_shared_file(struct debug_info *info, struct error *error);

/* Reads the list of units, once. Every query starts with this. */
int units_load(struct debug_info *info, struct error *error);
void units_free(struct debug_info *info);

/* The content of ".debug_NAME", uncompressed; empty if there is none. */
struct bytes debug_section(Dwarf *dwarf, const char *name);

struct unit *unit_of(struct debug_info *info, Dwarf_CU *cu);
struct unit *unit_at(struct debug_info *info, uint64_t address);

void unit_read_rows(struct debug_info *info, struct unit *unit);

/* The index of the first row at or after an address. */
size_t unit_row_index(const struct unit *unit, uint64_t address);

/* Attributes, taken from the abstract origin or the specification if need be. */
uint64_t die_number(Dwarf_Die *die, unsigned name, uint64_t fallback);
const char *die_string(Dwarf_Die *die, unsigned name);
bool die_flag(Dwarf_Die *die, unsigned name);
bool die_follow(Dwarf_Die *die, unsigned name, Dwarf_Die *target);

/* The abstract DIE of which this is a concrete copy, or itself. */
Dwarf_Die die_origin(Dwarf_Die *die);

/* The file that DW_AT_decl_file or DW_AT_call_file names, or NULL. */
struct source *die_source(struct debug_info *info, Dwarf_Die *die, unsigned name);

/* Takes what dwarf_child() or dwarf_siblingof() returned, and says whether it gave a DIE. */
bool die_stepped(struct debug_info *info, int result);

/* NOLINTBEGIN(bugprone-macro-parentheses): `child` is a declarator */
#define die_each_child(info, child, parent)                                                   \
	for (Dwarf_Die child,                                                                 \
	     *child##_more = die_stepped(info, dwarf_child(parent, &child)) ? &child : NULL;  \
	     child##_more;                                                                    \
	     child##_more = die_stepped(info, dwarf_siblingof(&child, &child)) ? child##_more \
									       : NULL)
/* NOLINTEND(bugprone-macro-parentheses) */
