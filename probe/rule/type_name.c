#include "probe/rule/type_name.h"

#include <limits.h>
#include <string.h>

#include "util/alloc.h"

#define MAX_POINTERS 8

/* The types that one word names or starts, known without debug information. */
static const struct known_type {
	const char *word;
	enum type_base base;
	uint8_t size;
	bool is_signed;
} known_types[] = {
	{ "void", TYPE_VOID, 0, false },	 { "bool", TYPE_BOOL, 1, false },
	{ "_Bool", TYPE_BOOL, 1, false },	 { "struct", TYPE_STRUCT, 0, false },
	{ "class", TYPE_STRUCT, 0, false },	 { "union", TYPE_UNION, 0, false },
	{ "enum", TYPE_ENUM, 0, false },	 { "int8_t", TYPE_INTEGER, 1, true },
	{ "int16_t", TYPE_INTEGER, 2, true },	 { "int32_t", TYPE_INTEGER, 4, true },
	{ "int64_t", TYPE_INTEGER, 8, true },	 { "uint8_t", TYPE_INTEGER, 1, false },
	{ "uint16_t", TYPE_INTEGER, 2, false },	 { "uint32_t", TYPE_INTEGER, 4, false },
	{ "uint64_t", TYPE_INTEGER, 8, false },	 { "s8", TYPE_INTEGER, 1, true },
	{ "s16", TYPE_INTEGER, 2, true },	 { "s32", TYPE_INTEGER, 4, true },
	{ "s64", TYPE_INTEGER, 8, true },	 { "u8", TYPE_INTEGER, 1, false },
	{ "u16", TYPE_INTEGER, 2, false },	 { "u32", TYPE_INTEGER, 4, false },
	{ "u64", TYPE_INTEGER, 8, false },	 { "size_t", TYPE_INTEGER, 8, false },
	{ "ssize_t", TYPE_INTEGER, 8, true },	 { "intptr_t", TYPE_INTEGER, 8, true },
	{ "uintptr_t", TYPE_INTEGER, 8, false }, { "ptrdiff_t", TYPE_INTEGER, 8, true },
	{ "off_t", TYPE_INTEGER, 8, true },	 { "pid_t", TYPE_INTEGER, 4, true },
};

/* The words that C's own integer types combine, in any order. */
enum specifier {
	SIGNED,
	UNSIGNED,
	CHAR,
	SHORT,
	INT,
	LONG,
	SPECIFIERS
};

static const char *const specifiers[] = { "signed", "unsigned", "char", "short", "int", "long" };

static bool skip_qualifiers(struct scanner *scanner)
{
	bool found = false;

	while (scanner_take_word(scanner, "const") || scanner_take_word(scanner, "volatile"))
		found = true;
	return found;
}

static const struct known_type *take_known_type(struct scanner *scanner)
{
	for (size_t i = 0; i < ARRAY_SIZE(known_types); i++)
		if (scanner_take_word(scanner, known_types[i].word))
			return &known_types[i];
	return NULL;
}

static bool take_specifier(struct scanner *scanner, unsigned counts[SPECIFIERS])
{
	skip_qualifiers(scanner);
	for (size_t i = 0; i < SPECIFIERS; i++)
		if (scanner_take_word(scanner, specifiers[i])) {
			counts[i]++;
			return true;
		}
	return false;
}

static bool take_floating(struct scanner *scanner)
{
	return scanner_take_word(scanner, "float") || scanner_take_word(scanner, "double");
}

static unsigned take_stars(struct scanner *scanner)
{
	unsigned stars = 0;

	for (skip_qualifiers(scanner); scanner_take(scanner, "*"); skip_qualifiers(scanner))
		stars++;
	return stars;
}

bool type_name_cast_follows(const struct scanner *scanner)
{
	struct scanner ahead = *scanner;
	unsigned counts[SPECIFIERS] = { 0 };

	if (!scanner_take(&ahead, "("))
		return false;
	if (skip_qualifiers(&ahead) || take_known_type(&ahead) || take_specifier(&ahead, counts) ||
	    take_floating(&ahead))
		return true;

	/* Any other name is taken for a type only where an expression would make no sense. */
	struct span name = scanner_take_scoped_name(&ahead);
	unsigned stars = take_stars(&ahead);

	if (name.start == name.end || !scanner_take(&ahead, ")"))
		return false;
	scanner_skip_blanks(&ahead);

	char next = *scanner_rest(&ahead);

	return stars || next == '(' || next == '~' || next == '\'' ||
	       (is_identifier_char(next) && !scanner_at_keyword(&ahead));
}

static int combine_specifiers(struct scanner *scanner, const unsigned counts[SPECIFIERS],
			      struct type_name *type)
{
	if (counts[SIGNED] + counts[UNSIGNED] > 1 || counts[CHAR] + counts[INT] > 1 ||
	    counts[CHAR] + counts[SHORT] + !!counts[LONG] > 1 || counts[LONG] > 2)
		return scanner_fail(scanner, scanner_since(scanner, type->span.start),
				    "there is no such type");
	type->size = counts[CHAR] ? 1 : counts[SHORT] ? 2 : counts[LONG] ? 8 : 4;
	type->is_signed = counts[SIGNED] || (!counts[UNSIGNED] && (!counts[CHAR] || CHAR_MIN < 0));
	return 0;
}

static int parse_base(struct scanner *scanner, struct type_name *type)
{
	unsigned counts[SPECIFIERS] = { 0 };
	bool specified = false;

	while (take_specifier(scanner, counts))
		specified = true;

	struct span next = scanner_peek(scanner);

	if (take_floating(scanner))
		return scanner_fail(scanner, next, "rules have no floating-point types");
	if (specified)
		return combine_specifiers(scanner, counts, type);

	const struct known_type *known = take_known_type(scanner);

	type->base = known ? known->base : TYPE_TYPEDEF;
	if (type->base < TYPE_STRUCT) {
		type->size = known->size;
		type->is_signed = known->is_signed;
		return 0;
	}

	struct span name = scanner_take_scoped_name(scanner);

	if (name.start == name.end)
		return scanner_fail(scanner, scanner_peek(scanner), "expected the name of a type");
	type->name = scanner_copy(scanner, name);
	return 0;
}

int type_name_parse(struct scanner *scanner, struct type_name *type)
{
	*type = (struct type_name){ .span.start = scanner_skip_blanks(scanner) };

	int err = parse_base(scanner, type);

	if (err)
		return err;

	unsigned stars = take_stars(scanner);

	type->span.end = scanner->at;
	if (stars > MAX_POINTERS)
		return scanner_fail(scanner, type->span, "a type has at most %d stars",
				    MAX_POINTERS);
	type->pointers = (uint8_t)stars;
	return 0;
}
