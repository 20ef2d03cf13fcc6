/* The System V convention for x86-64: "Parameter Passing" in its processor supplement. */
#include <limits.h>
#include <string.h>

#include "probe/dwarf/arch/convention.h"

enum {
	RAX,
	RDX,
	RCX,
	RBX,
	RSI,
	RDI,
	R8 = 8,
	R9,
	XMM0 = 17
};

#define WORD UINT64_C(8)
#define VECTOR_ARGUMENTS 8

static const uint8_t argument_registers[] = { RDI, RSI, RDX, RCX, R8, R9 };
static const uint8_t result_registers[] = { RAX, RDX };

/* When two fields share a word, the later class here wins. */
enum word_class {
	CLASS_NONE,
	CLASS_VECTOR,
	CLASS_GENERAL,
	CLASS_X87,
	CLASS_MEMORY,
	CLASS_UNKNOWN
};

struct shape {
	enum word_class words[2];
	enum word_class worst;
	uint64_t alignment;
	bool by_reference; /* a C++ object that may not be copied bit by bit */
	unsigned fields;
};

bool register_holds_argument(uint64_t number)
{
	return register_is_general(number) &&
	       memchr(argument_registers, (int)number, sizeof(argument_registers));
}

static void mark(struct shape *shape, uint64_t offset, uint64_t size, enum word_class class)
{
	for (uint64_t word = offset / WORD; word < 2 && word * WORD < offset + size; word++)
		if (class > shape->words[word])
			shape->words[word] = class;
	if (class > shape->worst)
		shape->worst = class;
}

static void align(struct shape *shape, uint64_t alignment)
{
	if (alignment > shape->alignment)
		shape->alignment = alignment;
}

static void add_field(struct shape *shape, const struct debug_type *type, uint64_t offset,
		      unsigned depth);

static void add_record(struct shape *shape, const struct debug_type *type, uint64_t offset,
		       unsigned depth)
{
	struct debug_info *info = ((const struct type *)type)->info;
	Dwarf_Die die = type_die(type);

	align(shape, die_number(&die, DW_AT_alignment, 0));
	shape->by_reference |= type_has_own_copying(type);
	if (dwarf_hasattr(&die, DW_AT_declaration))
		shape->worst = CLASS_UNKNOWN;
	die_each_child(info, child, &die) {
		int tag = dwarf_tag(&child);
		struct debug_member member;

		if (tag == DW_TAG_variant_part)
			shape->worst = CLASS_UNKNOWN;
		if ((tag != DW_TAG_member && tag != DW_TAG_inheritance) ||
		    !member_from_die(info, &child, &member))
			continue;
		if (member.bit_size)
			mark(shape, offset + member.offset,
			     (member.bit_offset + member.bit_size + CHAR_BIT - 1) / CHAR_BIT,
			     CLASS_GENERAL);
		else
			add_field(shape, member.type, offset + member.offset, depth + 1);
	}
}

static void add_array(struct shape *shape, const struct debug_type *type, uint64_t offset,
		      unsigned depth)
{
	const struct debug_type *element = debug_type_target(type);
	Dwarf_Die die = type_die(type);

	if (die_flag(&die, DW_AT_GNU_vector))
		shape->worst = CLASS_UNKNOWN;
	for (uint64_t i = 0; i < type->count && i < 2 * WORD; i++)
		add_field(shape, element, offset + i * element->size, depth + 1);
}

static enum word_class scalar_class(const struct debug_type *type)
{
	Dwarf_Die die = type_die(type);

	if (type->kind == DEBUG_TYPE_FLOAT && type->size > WORD)
		return strcmp(dwarf_diename(&die) ?: "", "long double") == 0 ? CLASS_X87
									     : CLASS_UNKNOWN;
	if (type->kind == DEBUG_TYPE_FLOAT)
		return CLASS_VECTOR;
	return type->kind == DEBUG_TYPE_OTHER || !type->size ? CLASS_UNKNOWN : CLASS_GENERAL;
}

static void add_field(struct shape *shape, const struct debug_type *type, uint64_t offset,
		      unsigned depth)
{
	if (depth == DEBUG_MAX_DEPTH || ++shape->fields > CONVENTION_MAX_FIELDS) {
		shape->worst = CLASS_UNKNOWN;
	} else if (type->kind == DEBUG_TYPE_STRUCT || type->kind == DEBUG_TYPE_UNION) {
		add_record(shape, type, offset, depth);
	} else if (type->kind == DEBUG_TYPE_ARRAY) {
		add_array(shape, type, offset, depth);
	} else if (type->kind != DEBUG_TYPE_VOID) {
		align(shape, type->size);
		mark(shape, offset, type->size, scalar_class(type));
		if (type->size && offset % type->size)
			mark(shape, offset, type->size, CLASS_MEMORY);
	}
}

static struct shape classify(const struct debug_type *type)
{
	struct shape shape = { .alignment = WORD };

	add_field(&shape, type, 0, 0);
	if (type->size > 2 * WORD)
		mark(&shape, 0, type->size, CLASS_MEMORY);
	return shape;
}

static void put_registers(struct passing *passing, const struct shape *shape,
			  const uint8_t *registers, struct call_state *call)
{
	for (size_t i = 0; i < ARRAY_SIZE(shape->words); i++) {
		if (shape->words[i] == CLASS_GENERAL)
			passing_add(passing, DW_OP_regx, registers[call->general++], 0);
		else if (shape->words[i] != CLASS_NONE)
			passing_add(passing, DW_OP_regx, XMM0 + call->vector++, 0);
		passing_add(passing, DW_OP_piece, WORD, 0);
	}
}

bool convention_start(struct call_state *call, const struct debug_type *result,
		      struct passing *passing)
{
	struct shape shape = classify(result);
	struct call_state returned = { 0 };

	*call = (struct call_state){ 0 };
	passing->count = 0;
	if (shape.by_reference || shape.worst == CLASS_MEMORY) {
		/* The caller passes an address for the result, and gets it back. */
		call->general++;
		passing_add(passing, DW_OP_bregx, RAX, 0);
		return true;
	}
	put_registers(passing, &shape, result_registers, &returned);
	return shape.worst != CLASS_UNKNOWN;
}

static unsigned words_of(const struct shape *shape, enum word_class class)
{
	return (unsigned)(shape->words[0] == class) + (shape->words[1] == class);
}

bool convention_next(struct call_state *call, const struct debug_type *type,
		     struct passing *passing)
{
	struct shape shape = classify(type);

	passing->count = 0;
	if (shape.by_reference)
		passing_by_reference(passing, call);
	else if (shape.worst >= CLASS_X87 ||
		 call->general + words_of(&shape, CLASS_GENERAL) > ARRAY_SIZE(argument_registers) ||
		 call->vector + words_of(&shape, CLASS_VECTOR) > VECTOR_ARGUMENTS)
		passing_on_stack(passing, call, type->size, shape.alignment);
	else
		put_registers(passing, &shape, argument_registers, call);
	return shape.by_reference || shape.worst != CLASS_UNKNOWN;
}
