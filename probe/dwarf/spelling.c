/* Writes types as C declares them, from the inside out. */
#include <inttypes.h>
#include <string.h>

#include "probe/dwarf/type.h"

#define MAX_STEPS 200 /* for one name, which bounds the time that a cycle of types can take */

struct speller {
	struct debug_info *info;
	unsigned steps;
};

static char *spell(struct speller *speller, Dwarf_Die *die, char *inner, unsigned dimension);

/* Each of these takes over `inner`, the part of the declarator that is written so far. */
static char *surround(const char *before, char *inner, const char *after)
{
	char *result = xasprintf("%s%s%s", before, inner, after);

	free(inner);
	return result;
}

static char *after_word(const char *word, char *inner)
{
	return surround(word, surround(*inner && *inner != '[' ? " " : "", inner, ""), "");
}

static char *bind_pointer(char *inner)
{
	return *inner == '*' || *inner == '&' ? surround("(", inner, ")") : inner;
}

static char *spell_target(struct speller *speller, Dwarf_Die *die, char *inner)
{
	Dwarf_Die target;

	return spell(speller, die_follow(die, DW_AT_type, &target) ? &target : NULL, inner, 0);
}

static char *spell_qualified(struct speller *speller, Dwarf_Die *die, const char *word, char *inner)
{
	Dwarf_Die target;
	int tag = die_follow(die, DW_AT_type, &target) ? dwarf_tag(&target) : DW_TAG_base_type;
	char *rest;

	if (tag == DW_TAG_pointer_type)
		return spell_target(speller, die, after_word(word, inner));
	rest = spell_target(speller, die, inner);
	/* gcc qualifies both an array and its elements. */
	return tag == DW_TAG_array_type && strstr(rest, word) ? rest : after_word(word, rest);
}

static char *add_dimensions(struct speller *speller, Dwarf_Die *die, char *inner, unsigned skipped)
{
	die_each_child(speller->info, child, die) {
		uint64_t count = dimension_count(&child);
		char *brackets;

		if (skipped) {
			skipped--;
			continue;
		}
		brackets = count ? xasprintf("[%" PRIu64 "]", count) : xstrdup("[]");
		inner = surround("", inner, brackets);
		free(brackets);
	}
	return inner;
}

static char *add_parameters(struct speller *speller, Dwarf_Die *die, char *inner)
{
	const char *separator = "(";

	die_each_child(speller->info, child, die) {
		char *parameter = dwarf_tag(&child) == DW_TAG_formal_parameter
					  ? spell_target(speller, &child, xstrdup(""))
					  : xstrdup("...");

		inner = surround("", surround("", inner, separator), parameter);
		separator = ", ";
		free(parameter);
	}
	return surround("", inner, *separator == '(' ? "(void)" : ")");
}

static char *spell_named(Dwarf_Die *die, const char *keyword, char *inner)
{
	return surround(keyword, after_word(die_string(die, DW_AT_name) ?: "{...}", inner), "");
}

static char *spell(struct speller *speller, Dwarf_Die *die, char *inner, unsigned dimension)
{
	if (!die || ++speller->steps > MAX_STEPS)
		return after_word(die ? "..." : "void", inner);
	switch (dwarf_tag(die)) {
	case DW_TAG_pointer_type:
		/* Rust names its pointers. */
		if (dwarf_hasattr(die, DW_AT_name))
			return spell_named(die, "", inner);
		return spell_target(speller, die, surround("*", inner, ""));
	case DW_TAG_reference_type:
		return spell_target(speller, die, surround("&", inner, ""));
	case DW_TAG_rvalue_reference_type:
		return spell_target(speller, die, surround("&&", inner, ""));
	case DW_TAG_const_type:
		return spell_qualified(speller, die, "const", inner);
	case DW_TAG_volatile_type:
		return spell_qualified(speller, die, "volatile", inner);
	case DW_TAG_atomic_type:
		return spell_qualified(speller, die, "_Atomic", inner);
	case DW_TAG_restrict_type:
		return spell_target(speller, die, inner);
	case DW_TAG_array_type:
		return spell_target(speller, die,
				    add_dimensions(speller, die, bind_pointer(inner), dimension));
	case DW_TAG_subroutine_type:
		return spell_target(speller, die,
				    add_parameters(speller, die, bind_pointer(inner)));
	case DW_TAG_structure_type:
		return spell_named(die, "struct ", inner);
	case DW_TAG_union_type:
		return spell_named(die, "union ", inner);
	case DW_TAG_enumeration_type:
		return spell_named(die, "enum ", inner);
	default:
		return spell_named(die, "", inner);
	}
}

char *type_spelling(struct debug_info *info, Dwarf_Die *die, unsigned dimension)
{
	struct speller speller = { .info = info };

	return spell(&speller, die, xstrdup(""), dimension);
}
