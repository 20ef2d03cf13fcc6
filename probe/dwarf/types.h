/* The program's types, with typedefs and qualifiers seen through. */
#pragma once

#include <stdint.h>

#include "probe/dwarf/sites.h"

enum debug_type_kind {
	DEBUG_TYPE_VOID,
	DEBUG_TYPE_INTEGER,
	DEBUG_TYPE_BOOL,
	DEBUG_TYPE_ENUM,
	DEBUG_TYPE_FLOAT,
	DEBUG_TYPE_POINTER,
	DEBUG_TYPE_REFERENCE, /* stored as a pointer, used as its target */
	DEBUG_TYPE_ARRAY,
	DEBUG_TYPE_STRUCT, /* or class */
	DEBUG_TYPE_UNION,
	DEBUG_TYPE_FUNCTION,
	DEBUG_TYPE_OTHER,
};

struct debug_type {
	enum debug_type_kind kind;
	const char *name; /* as the program spells it: `const char *`, `size_t` */
	uint64_t size;	  /* in bytes; zero if unknown */
	uint64_t count;	  /* of an array's elements; zero if unknown */
	bool is_signed;
	bool is_character;
};

/*
 * What a pointer or reference points to, or an array's element; NULL for other kinds. A struct
 * that is only declared there is replaced by its definition, if the module has one.
 */
const struct debug_type *debug_type_target(const struct debug_type *type);

struct debug_member {
	const struct debug_type *type;
	uint64_t offset;
	/* A bit-field is `bit_size` bits, from bit `bit_offset` (0 to 7) of the byte at `offset`.
	 */
	unsigned bit_offset;
	unsigned bit_size; /* zero for an ordinary member */
};

/* Looks into anonymous members and base classes too. -ENOENT lists the members that exist. */
int debug_type_member(const struct debug_type *type, const char *name, struct debug_member *member,
		      struct error *error);

/*
 * A type for a cast: `struct item`, `union u`, `enum color`, a typedef or a class. The scope's own
 * source file is searched first. -ENOENT if the module has none.
 */
int debug_find_type(struct debug_info *info, const struct debug_scope *scope, const char *name,
		    const struct debug_type **type, struct error *error);
