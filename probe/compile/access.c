/* Pointers, members, elements and casts. */
#include "probe/compile/nodes.h"

struct value compile_dereference(struct compilation *compilation, struct value pointer)
{
	pointer = value_load(compilation, pointer);
	if (value_is_unknown(pointer))
		return pointer;
	if (pointer.type.kind != VALUE_POINTER && pointer.type.kind != VALUE_STRING)
		return value_mistake(compilation, pointer.span,
				     "%.*s is not %s pointer; give it a type, as in *(int *)%.*s",
				     SOURCE_OF(compilation, pointer),
				     pointer.is_positional ? "known to be a" : "a",
				     SOURCE_OF(compilation, pointer));
	return (struct value){
		.type = pointer.type.kind == VALUE_STRING ? TYPE_CHAR : type_target(pointer.type),
		.span = pointer.span,
		.home = VALUE_IN_MEMORY,
		.term = pointer.term,
	};
}

struct value compile_address(struct compilation *compilation, struct value value)
{
	const struct term *address =
		value_is_unknown(value) ? NULL : value_address(compilation, value);

	if (!address)
		return UNKNOWN_VALUE;
	return value_computed(compilation, type_pointer_to(compilation, value.type), address);
}

/* Stays within a variable, so that only the part that is wanted has to be there. */
static struct value part_of(struct compilation *compilation, struct value whole,
			    struct value_type type, uint64_t offset)
{
	struct value part = {
		.type = type,
		.span = whole.span,
		.home = whole.home,
		.variable = whole.variable,
		.offset = whole.offset + offset,
	};

	if (whole.home == VALUE_IN_MEMORY)
		part.term = term_with_number(compilation->arena, ABI_OP_ADD, whole.term, offset);
	return part;
}

struct value compile_member(struct compilation *compilation, const struct expression *node,
			    struct value whole)
{
	struct debug_member member;
	struct error error;

	if (whole.type.kind == VALUE_POINTER && whole.is_positional)
		whole = compile_dereference(compilation, whole);
	if (value_is_unknown(whole))
		return whole;
	if (whole.type.kind != VALUE_RECORD)
		return value_mistake(
			compilation, node->token, "%s",
			whole.type.kind == VALUE_POINTER
				? "what comes before this member is a pointer; write ->"
				: "what comes before this member is not a struct");

	int err = debug_type_member(whole.type.debug, node->text, &member, &error);

	if (err)
		return value_debug_failure(compilation, node->token, err, &error);

	struct value part =
		part_of(compilation, whole, type_from_debug(member.type), member.offset);

	part.bit_offset = member.bit_offset;
	part.bit_size = member.bit_size;
	return value_follow_reference(compilation, part);
}

struct value compile_index(struct compilation *compilation, struct value array, struct value index)
{
	struct arena *arena = compilation->arena;

	index = value_integer(compilation, index);
	if (array.type.kind == VALUE_ARRAY && !value_is_unknown(index) &&
	    term_is_number(index.term) && index.term->operand < array.type.debug->count) {
		struct value_type element = type_target(array.type);

		return part_of(compilation, array, element, index.term->operand * element.size);
	}

	struct value element = compile_dereference(compilation, array);

	if (value_is_unknown(element) || value_is_unknown(index))
		return UNKNOWN_VALUE;
	element.term = term_binary(
		arena, ABI_OP_ADD, element.term,
		term_with_number(arena, ABI_OP_MULTIPLY, index.term, element.type.size));
	return element;
}

static struct value_type find_named_type(struct compilation *compilation,
					 const struct type_name *name)
{
	static const char *const tags[] = {
		[TYPE_STRUCT] = "struct ",
		[TYPE_UNION] = "union ",
		[TYPE_ENUM] = "enum ",
		[TYPE_TYPEDEF] = "",
	};
	const struct expression_site *site = compilation->site;
	const struct debug_type *found;
	struct debug_info *info;
	struct error error;

	if (!site)
		return UNKNOWN_VALUE.type;

	char *spelling = xasprintf("%s%s", tags[name->base], name->name);
	int err = site_debug_info(site->module, &info, &error);

	if (!err)
		err = debug_find_type(info, &site->scope, spelling, &found, &error);
	free(spelling);
	if (err)
		return value_debug_failure(compilation, name->span, err, &error).type;
	return type_from_debug(found);
}

static struct value_type find_type(struct compilation *compilation, const struct type_name *name)
{
	struct value_type type = {
		.kind = name->base == TYPE_VOID	  ? VALUE_VOID
			: name->base == TYPE_BOOL ? VALUE_BOOL
						  : VALUE_INTEGER,
		.size = name->size,
		.is_signed = name->is_signed,
		.is_character = name->base == TYPE_INTEGER && name->size == 1,
	};

	if (name->name)
		type = find_named_type(compilation, name);
	for (unsigned i = 0; i < name->pointers && type.kind != VALUE_UNKNOWN; i++)
		type = type_pointer_to(compilation, type);
	return type;
}

struct value compile_cast(struct compilation *compilation, const struct type_name *name,
			  struct value value)
{
	struct value_type type = find_type(compilation, name);

	value = type.kind == VALUE_POINTER ? value_load(compilation, value)
					   : value_scalar(compilation, value);
	if (type.kind == VALUE_UNKNOWN)
		return UNKNOWN_VALUE;
	if (type.kind > VALUE_POINTER)
		return value_mistake(compilation, name->span,
				     "a cast gives an integer or a pointer, and this is neither");
	if (value_is_unknown(value))
		value.term = term_leaf(compilation->arena, ABI_OP_FAIL, 0);
	if (type.kind == VALUE_BOOL)
		value.term = term_truth(compilation->arena, value.term);
	return value_computed(compilation, type, value.term);
}
