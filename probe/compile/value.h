/*
 * The values of expressions while they are being compiled: their C types, and where they are.
 *
 * A mistake is recorded once and gives a value of unknown type, which every operation accepts and
 * passes on. So nothing here returns an error, and with no site, where most names are unknown, the
 * same code finds what would be a mistake everywhere.
 */
#pragma once

#include <limits.h>

#include "probe/compile/compile.h"
#include "probe/compile/term.h"
#include "probe/dwarf/variables.h"

struct compilation {
	const struct rule *rule;
	const struct expression_site *site; /* or NULL */
	struct arena *arena;
	struct compile_report *report;
};

enum value_kind {
	VALUE_UNKNOWN,
	VALUE_INTEGER,
	VALUE_BOOL,
	VALUE_POINTER,
	VALUE_STRING, /* the address of its text */
	VALUE_SYMBOL, /* an address that stands for its function */
	VALUE_ARRAY,
	VALUE_RECORD,
	VALUE_FLOAT,
	VALUE_VOID,
	VALUE_OTHER,
};

struct value_type {
	enum value_kind kind;
	uint64_t size;
	bool is_signed;
	bool is_character;
	const struct debug_type *debug;	 /* or NULL */
	const struct value_type *target; /* of a pointer, unless `debug` has it */
};

enum value_home {
	VALUE_COMPUTED,	   /* `term` is the value, extended to 64 bits as its type says */
	VALUE_IN_MEMORY,   /* at the address `term` */
	VALUE_IN_VARIABLE, /* `offset` bytes into `variable`, which may be in pieces */
};

struct value {
	struct value_type type;
	struct span span;
	enum value_home home;
	const struct term *term;
	const struct debug_variable *variable;
	uint64_t offset;
	unsigned bit_offset, bit_size; /* of a bit-field */
	/* An argN or retval. Sums with it count bytes, with or without debug information. */
	bool is_positional;
	bool is_untyped; /* a whole register, of which the program may mean only a part */
};

#define TYPE_CHAR ((struct value_type){ VALUE_INTEGER, 1, CHAR_MIN < 0, .is_character = true })
#define TYPE_INT ((struct value_type){ .kind = VALUE_INTEGER, .size = 4, .is_signed = true })
#define TYPE_LONG ((struct value_type){ .kind = VALUE_INTEGER, .size = 8, .is_signed = true })
#define TYPE_UNSIGNED_LONG ((struct value_type){ .kind = VALUE_INTEGER, .size = 8 })
#define TYPE_STRING ((struct value_type){ .kind = VALUE_STRING, .size = 8 })
#define TYPE_SYMBOL ((struct value_type){ .kind = VALUE_SYMBOL, .size = 8 })

#define UNKNOWN_VALUE ((struct value){ .type.kind = VALUE_UNKNOWN })

static inline bool value_is_unknown(struct value value)
{
	return value.type.kind == VALUE_UNKNOWN;
}

/* The arguments of "%.*s" for the text of a value or an expression. */
#define SOURCE_OF(compilation, thing) \
	(int)((thing).span.end - (thing).span.start), (compilation)->rule->text + (thing).span.start

/* Each of these records a problem, unless a graver one is known. */
struct value value_mistake(struct compilation *compilation, struct span span, const char *format,
			   ...) __attribute__((format(printf, 3, 4)));
const struct term *term_unavailable(struct compilation *compilation, struct span span,
				    const char *format, ...) __attribute__((format(printf, 3, 4)));
struct value value_debug_failure(struct compilation *compilation, struct span span, int err,
				 const struct error *error);

struct value_type type_from_debug(const struct debug_type *debug);
struct value_type type_pointer_to(struct compilation *compilation, struct value_type target);
struct value_type type_target(struct value_type pointer_or_array);

/* Wraps a word to the type. */
struct value value_computed(struct compilation *compilation, struct value_type type,
			    const struct term *word);

/* The address of what is in memory, or NULL after a mistake. */
const struct term *value_address(struct compilation *compilation, struct value value);

/* Reads a value. An array becomes a pointer; what no word can hold is a mistake. */
struct value value_load(struct compilation *compilation, struct value value);

/* The same, but a string is a mistake too. */
struct value value_scalar(struct compilation *compilation, struct value value);

/* A scalar after C's integer promotions. An address becomes an integer. */
struct value value_integer(struct compilation *compilation, struct value value);

/* Sees through a C++ reference. */
struct value value_follow_reference(struct compilation *compilation, struct value value);

/* A register as it was at the function's entry, if the site is an exit; else as it is. */
const struct term *term_scope_register(struct compilation *compilation, uint64_t number);
