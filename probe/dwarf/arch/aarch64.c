/* AAPCS64: "Parameter passing" in the procedure call standard for the Arm 64-bit architecture. */
#include "probe/dwarf/arch/convention.h"

#define RESULT_ADDRESS_REGISTER 8
#define FIRST_VECTOR 64

#define WORD UINT64_C(8)
#define VECTOR_ARGUMENTS 8
#define MAX_HOMOGENEOUS 4

struct shape {
	uint64_t alignment; /* of its members: what is asked of the whole does not count */
	uint64_t element;   /* the size of its floating-point or vector fields */
	bool has_vectors;
	bool is_mixed;	   /* it has other fields, or those of two kinds */
	bool by_reference; /* a C++ object that may not be copied bit by bit */
	bool is_unknown;
	unsigned fields;
};

bool register_holds_argument(uint64_t number)
{
	return number < CONVENTION_REGISTER_ARGUMENTS;
}

static void align(struct shape *shape, uint64_t alignment)
{
	if (alignment > shape->alignment)
		shape->alignment = alignment;
}

static uint64_t add_element(struct shape *shape, uint64_t size, bool is_vector)
{
	shape->is_mixed |=
		shape->element && (shape->element != size || shape->has_vectors != is_vector);
	shape->element = size;
	shape->has_vectors = is_vector;
	align(shape, size);
	return size;
}

/* Each of these gives how many of the type's bytes are floating-point or vector fields. */
static uint64_t add_field(struct shape *shape, const struct debug_type *type, unsigned depth);

static uint64_t add_record(struct shape *shape, const struct debug_type *type, unsigned depth)
{
	struct debug_info *info = ((const struct type *)type)->info;
	Dwarf_Die die = type_die(type);
	uint64_t total = 0;

	shape->by_reference |= type_has_own_copying(type);
	shape->is_unknown |= dwarf_hasattr(&die, DW_AT_declaration);
	die_each_child(info, child, &die) {
		int tag = dwarf_tag(&child);
		struct debug_member member;
		uint64_t bytes;

		shape->is_unknown |= tag == DW_TAG_variant_part;
		if ((tag != DW_TAG_member && tag != DW_TAG_inheritance) ||
		    !member_from_die(info, &child, &member))
			continue;
		align(shape, die_number(&child, DW_AT_alignment, 0));
		bytes = add_field(shape, member.type, depth + 1);
		if (type->kind == DEBUG_TYPE_STRUCT)
			total += bytes;
		else if (bytes > total)
			total = bytes;
	}
	return total;
}

static uint64_t add_array(struct shape *shape, const struct debug_type *type, unsigned depth)
{
	Dwarf_Die die = type_die(type);

	if (!die_flag(&die, DW_AT_GNU_vector))
		return type->count * add_field(shape, debug_type_target(type), depth + 1);
	/* Scalable vectors have no size, and rules of their own. */
	shape->is_unknown |= type->size != WORD && type->size != 2 * WORD;
	return add_element(shape, type->size, true);
}

static uint64_t add_scalar(struct shape *shape, const struct debug_type *type)
{
	Dwarf_Die die = type_die(type);

	if (die_number(&die, DW_AT_encoding, 0) == DW_ATE_complex_float)
		return 2 * add_element(shape, type->size / 2, false);
	if (type->kind == DEBUG_TYPE_FLOAT)
		return add_element(shape, type->size, false);
	shape->is_unknown |= type->kind == DEBUG_TYPE_OTHER || !type->size;
	shape->is_mixed = true;
	align(shape, type->size);
	return 0;
}

static uint64_t add_field(struct shape *shape, const struct debug_type *type, unsigned depth)
{
	if (depth == DEBUG_MAX_DEPTH || ++shape->fields > CONVENTION_MAX_FIELDS) {
		shape->is_unknown = true;
		return 0;
	}
	if (type->kind == DEBUG_TYPE_STRUCT || type->kind == DEBUG_TYPE_UNION)
		return add_record(shape, type, depth);
	if (type->kind == DEBUG_TYPE_ARRAY)
		return add_array(shape, type, depth);
	return type->kind == DEBUG_TYPE_VOID ? 0 : add_scalar(shape, type);
}

/* Sets `vectors` to how many vector registers it takes, if it is homogeneous; else to zero. */
static struct shape classify(const struct debug_type *type, unsigned *vectors)
{
	struct shape shape = { .alignment = WORD };
	uint64_t bytes = add_field(&shape, type, 0);
	bool is_homogeneous = bytes && bytes == type->size && !shape.is_mixed &&
			      !shape.by_reference && bytes <= MAX_HOMOGENEOUS * shape.element;

	*vectors = is_homogeneous ? (unsigned)(bytes / shape.element) : 0;
	shape.by_reference |= !is_homogeneous && !shape.is_unknown && type->size > 2 * WORD;
	shape.alignment = shape.alignment > WORD ? 2 * WORD : WORD;
	return shape;
}

static void put_general(struct passing *passing, struct call_state *call, uint64_t size)
{
	for (uint64_t offset = 0; offset < size; offset += WORD) {
		passing_add(passing, DW_OP_regx, call->general++, 0);
		passing_add(passing, DW_OP_piece, WORD, 0);
	}
}

/* No part of these can be read, so the first stands for all. */
static void put_vectors(struct passing *passing, struct call_state *call, unsigned count)
{
	passing_add(passing, DW_OP_regx, FIRST_VECTOR + call->vector, 0);
	call->vector += count;
}

bool convention_start(struct call_state *call, const struct debug_type *result,
		      struct passing *passing)
{
	unsigned vectors;
	struct shape shape = classify(result, &vectors);
	struct call_state returned = { 0 };

	*call = (struct call_state){ 0 };
	passing->count = 0;
	if (shape.by_reference)
		passing_add(passing, DW_OP_bregx, RESULT_ADDRESS_REGISTER, 0);
	else if (shape.is_unknown)
		return false;
	else if (vectors)
		put_vectors(passing, &returned, vectors);
	else
		put_general(passing, &returned, result->size);
	return true;
}

/* Once one has not fitted, later arguments of its kind go on the stack too. */
static bool fits(unsigned *used, uint64_t wanted, unsigned all)
{
	if (*used + wanted <= all)
		return true;
	*used = all;
	return false;
}

bool convention_next(struct call_state *call, const struct debug_type *type,
		     struct passing *passing)
{
	uint64_t words = round_up(type->size, WORD) / WORD;
	unsigned vectors;
	struct shape shape = classify(type, &vectors);

	passing->count = 0;
	if (shape.by_reference) {
		passing_by_reference(passing, call);
		return true;
	}
	if (shape.is_unknown)
		return false;
	if (!vectors && words == 2 && shape.alignment > WORD)
		call->general += call->general % 2;
	if (vectors && fits(&call->vector, vectors, VECTOR_ARGUMENTS))
		put_vectors(passing, call, vectors);
	else if (!vectors && fits(&call->general, words, CONVENTION_REGISTER_ARGUMENTS))
		put_general(passing, call, type->size);
	else
		passing_on_stack(passing, call, type->size, shape.alignment);
	return true;
}
