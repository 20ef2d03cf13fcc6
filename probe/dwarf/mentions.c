#include "probe/dwarf/mentions.h"

#include <ctype.h>
#include <string.h>

#define FILTER_SIZE (UINT16_MAX + 1)
#define LONG_UNIT 0xfffffff0 /* this or more in place of a length: 64-bit DWARF */
#define FEW_OFFSETS 6 /* searching for each of these is quicker than one pass with the filter */

typedef uint8_t block_t __attribute__((vector_size(16)));
typedef uint64_t halves_t __attribute__((vector_size(16)));

static uint32_t load32(const uint8_t *bytes)
{
	uint32_t value;

	memcpy(&value, bytes, sizeof(value));
	return value;
}

static int compare_offsets(const void *a, const void *b)
{
	return COMPARE(*(const uint32_t *)a, *(const uint32_t *)b);
}

static const uint8_t *find_text(struct bytes bytes, const uint8_t *from,
				const struct needle *needle)
{
	if (!bytes.size)
		return NULL;
	return memmem(from, bytes.size - (size_t)(from - bytes.start), needle->text,
		      needle->length);
}

/* The linker lets a string share the end of a longer one, so it may start anywhere. */
static void add_names(struct needle *needle, struct bytes strings)
{
	for (const uint8_t *at = strings.start; (at = find_text(strings, at, needle)); at++)
		if (!needle->is_whole || at[needle->length] == '\0' || at[needle->length] == '<')
			vector_push(&needle->offsets, (uint32_t)(at - strings.start));
}

/* The name in a file table may have directories in front. */
static void add_paths(struct needle *needle, struct bytes strings)
{
	for (const uint8_t *at = strings.start; (at = find_text(strings, at, needle)); at++) {
		size_t offset = (size_t)(at - strings.start);

		do
			vector_push(&needle->offsets, (uint32_t)offset);
		while (offset && strings.start[--offset]);
	}
}

static void index_offsets(struct needle *needle)
{
	vector_sort(&needle->offsets, compare_offsets);
	needle->filter = xcalloc(FILTER_SIZE, 1);
	vector_each(offset, &needle->offsets)
		needle->filter[(uint16_t)*offset] = 1;
}

/* Whether any abbreviation seems to take its origin or specification from another unit. */
static bool units_share_dies(struct debug_info *info)
{
	static const char pairs[][2] = { { DW_AT_abstract_origin, DW_FORM_ref_addr },
					 { DW_AT_specification, DW_FORM_ref_addr } };
	struct bytes table = debug_section(info->dwarf, "abbrev");

	for (size_t i = 0; table.size && i < ARRAY_SIZE(pairs); i++)
		if (memmem(table.start, table.size, pairs[i], sizeof(pairs[i])))
			return true;
	return info->shared;
}

/* What follows the last `::` that is outside of template arguments and parameters. */
static const char *last_component(const char *name)
{
	const char *last = name;
	int depth = 0;

	for (const char *at = name; *at && strncmp(last, "operator", strlen("operator")) != 0;
	     at++) {
		depth += (*at == '<' || *at == '(') - (*at == '>' || *at == ')');
		if (!depth && at[0] == ':' && at[1] == ':')
			last = at + 2;
	}
	return last;
}

void needle_for_name(struct needle *needle, struct debug_info *info, const char *name, bool is_glob)
{
	const char *last = last_component(name);
	size_t length = last[0] == '~';

	while (isalnum((unsigned char)last[length]) || last[length] == '_')
		length++;
	*needle = (struct needle){ .length = length, .is_whole = !is_glob && !last[length] };
	if (!length)
		return;
	needle->text = xstrndup(last, length);
	needle->section = debug_section(info->dwarf, "str_offsets");
	needle->units_share_dies = units_share_dies(info);
	add_names(needle, debug_section(info->dwarf, "str"));
	add_names(needle, debug_section(info->shared, "str"));
	index_offsets(needle);
}

void needle_for_file(struct needle *needle, struct debug_info *info, const char *base)
{
	*needle = (struct needle){
		.text = xstrdup(base),
		.length = strlen(base) + 1,
		.section = debug_section(info->dwarf, "line"),
	};
	add_paths(needle, debug_section(info->dwarf, "line_str"));
	add_paths(needle, debug_section(info->dwarf, "str"));
	index_offsets(needle);
}

void needle_free(struct needle *needle)
{
	free(needle->text);
	free(needle->filter);
	vector_free(&needle->offsets);
}

static bool is_offset(const struct needle *needle, uint32_t word)
{
	return bsearch(&word, needle->offsets.items, needle->offsets.count, sizeof(word),
		       compare_offsets);
}

static bool holds_offset(struct bytes bytes, const struct needle *needle, size_t stride)
{
	for (size_t i = 0; needle->offsets.count && i + sizeof(uint32_t) <= bytes.size;
	     i += stride) {
		uint32_t word = load32(bytes.start + i);

		if (__builtin_expect(needle->filter[(uint16_t)word], 0) && is_offset(needle, word))
			return true;
	}
	return false;
}

static block_t load_block(const uint8_t *bytes)
{
	block_t block;

	memcpy(&block, bytes, sizeof(block));
	return block;
}

/*
 * memmem() is several times slower for so few bytes. This looks for the first two and the last of
 * them in a block of places at once.
 */
static bool holds_bytes(struct bytes bytes, const void *wanted, size_t size)
{
	const uint8_t *text = wanted, *at = bytes.start, *end = at + bytes.size;
	size_t span = 2 * sizeof(block_t), second = size > 1, last = size - 1;

	for (; (size_t)(end - at) >= span + last; at += span) {
		halves_t found = { 0 };

		for (size_t i = 0; i < span; i += sizeof(block_t))
			found |= (halves_t)((load_block(at + i) == text[0]) &
					    (load_block(at + i + second) == text[second]) &
					    (load_block(at + i + last) == text[last]));
		if ((found[0] | found[1]) && memmem(at, span + last, wanted, size))
			return true;
	}
	return memmem(at, (size_t)(end - at), wanted, size);
}

static bool holds(struct bytes bytes, const struct needle *needle)
{
	if (holds_bytes(bytes, needle->text, needle->length))
		return true;
	if (needle->offsets.count > FEW_OFFSETS)
		return holds_offset(bytes, needle, 1);
	vector_each(offset, &needle->offsets)
		if (holds_bytes(bytes, offset, sizeof(*offset)))
			return true;
	return false;
}

/* The bytes that the 32-bit length at `at` measures; empty if they are not all there. */
static struct bytes measured(struct bytes section, uint64_t at)
{
	uint32_t length;

	if (at > section.size || section.size - at < sizeof(length))
		return (struct bytes){ 0 };
	length = load32(section.start + at);
	at += sizeof(length);
	if (length >= LONG_UNIT || length > section.size - at)
		return (struct bytes){ 0 };
	return (struct bytes){ section.start + at, length };
}

bool unit_may_name(struct unit *unit, const struct needle *needle)
{
	const uint64_t header_size = 8;
	uint64_t base = die_number(&unit->die, DW_AT_str_offsets_base, 0);
	struct bytes offsets;

	if (!needle->text || !unit->bytes.size)
		return true;
	if (base) {
		offsets = measured(needle->section, base - header_size);
		if (!offsets.size || holds_offset(offsets, needle, sizeof(uint32_t)))
			return true;
	}
	return holds(unit->bytes, needle);
}

static bool refers_outside(Dwarf_Abbrev *abbreviation)
{
	unsigned name, form;

	for (size_t i = 0; dwarf_getabbrevattr(abbreviation, i, &name, &form, NULL) == 0; i++)
		if ((name == DW_AT_abstract_origin || name == DW_AT_specification) &&
		    (form == DW_FORM_ref_addr || form == DW_FORM_GNU_ref_alt))
			return true;
	return false;
}

static bool borrows_functions(struct unit *unit)
{
	Dwarf_Abbrev *abbreviation;
	size_t length;

	for (Dwarf_Off at = 0;; at += length) {
		unsigned tag;

		abbreviation = dwarf_getabbrev(&unit->die, at, &length);
		if (!abbreviation || abbreviation == DWARF_END_ABBREV)
			return !abbreviation;
		tag = dwarf_getabbrevtag(abbreviation);
		if ((tag == DW_TAG_subprogram || tag == DW_TAG_inlined_subroutine) &&
		    refers_outside(abbreviation))
			return true;
	}
}

bool unit_may_define(struct unit *unit, const struct needle *needle)
{
	return unit->has_code && (unit_may_name(unit, needle) ||
				  (needle->units_share_dies && borrows_functions(unit)));
}

bool unit_may_use_file(struct unit *unit, const struct needle *needle)
{
	uint64_t offset = die_number(&unit->skeleton, DW_AT_stmt_list, UINT64_MAX);
	struct bytes table = measured(needle->section, offset), header;

	if (!unit->has_code || offset == UINT64_MAX)
		return false;
	if (!table.size)
		return true;
	/* The header's length follows the version and, from version 5, two sizes. */
	header = measured(table, table.start[0] >= 5 ? 4 : 2);
	return !header.size || holds(header, needle);
}
