/* Strings and the names of functions: str(), sym(), and comparing them. */
#include <string.h>

#include "probe/compile/nodes.h"

/* The runtime reads no more of a string than this. */
#define MAX_STRING_LENGTH 255

bool value_is_text(struct value value)
{
	return value.type.kind == VALUE_STRING || value.type.kind == VALUE_SYMBOL ||
	       (value.type.kind == VALUE_ARRAY && type_target(value.type).is_character);
}

/* Anything that could be the address of text. */
static bool may_be_text(struct value value)
{
	return value_is_text(value) || value_is_unknown(value) ||
	       value.type.kind == VALUE_POINTER ||
	       (value.is_positional && value.type.size == sizeof(uint64_t));
}

bool values_compare_as_text(struct value a, struct value b)
{
	if (a.type.kind == VALUE_STRING || b.type.kind == VALUE_STRING)
		return may_be_text(a) && may_be_text(b);
	return value_is_text(a) && value_is_text(b);
}

/* Zero if the text ends only at its NUL. An array of one is the old way to end a struct in more. */
static uint64_t text_limit(struct value_type type)
{
	return type.kind == VALUE_ARRAY && type.size > 1 && type.size <= MAX_STRING_LENGTH
		       ? type.size
		       : 0;
}

static struct value string_at(struct compilation *compilation, struct value address)
{
	uint64_t limit = text_limit(address.type);

	address = value_load(compilation, address);
	if (value_is_unknown(address))
		address.term = term_leaf(compilation->arena, ABI_OP_FAIL, 0);
	else if (limit)
		address.term =
			term_new(compilation->arena, (struct term){ ABI_OP_ARRAY_TEXT, limit,
								    .inputs = { address.term } });
	else if (address.type.kind == VALUE_SYMBOL)
		address.term = term_unary(compilation->arena, ABI_OP_SYMBOL_NAME, address.term);
	return (struct value){ .type = TYPE_STRING, .span = address.span, .term = address.term };
}

struct value value_string(struct compilation *compilation, struct value value)
{
	if (!may_be_text(value))
		return value_mistake(compilation, value.span, "%.*s is not a string",
				     SOURCE_OF(compilation, value));
	return string_at(compilation, value);
}

struct value compile_literal(struct compilation *compilation, const struct expression *node)
{
	struct term literal = { .opcode = ABI_OP_LOAD_STRING, .text = node->text };

	if (strlen(node->text) > MAX_STRING_LENGTH)
		return value_mistake(compilation, node->span, "a string has at most %d bytes",
				     MAX_STRING_LENGTH);
	return value_computed(compilation, TYPE_STRING, term_new(compilation->arena, literal));
}

static struct value function_at(struct compilation *compilation, struct value address)
{
	address = value_scalar(compilation, address);
	if (value_is_unknown(address))
		address.term = term_leaf(compilation->arena, ABI_OP_FAIL, 0);
	return value_computed(compilation, TYPE_SYMBOL, address.term);
}

struct value compile_call(struct compilation *compilation, const struct expression *node)
{
	bool is_str = strcmp(node->text, "str") == 0;

	if (!is_str && strcmp(node->text, "sym") != 0)
		return value_mistake(compilation, node->token,
				     "the only functions are str() and sym()");
	if (node->operand_count != 1)
		return value_mistake(compilation, node->span, "%s() takes one address", node->text);

	struct value address = compile_value(compilation, node->operands[0]);

	return is_str ? string_at(compilation, address) : function_at(compilation, address);
}

/* A literal without a star or a backslash is a pattern that matches just itself, and is quicker. */
static bool serves_as_pattern(const struct term *string)
{
	return string->opcode == ABI_OP_LOAD_STRING &&
	       (strchr(string->text, '*') || !strchr(string->text, '\\'));
}

struct value compile_string_equality(struct compilation *compilation, struct value a,
				     struct value b)
{
	const struct term *left = string_at(compilation, a).term;
	const struct term *right = string_at(compilation, b).term;
	struct term test = { .opcode = ABI_OP_EQUAL_STRING, .inputs = { left, right } };

	if (serves_as_pattern(right))
		test = (struct term){ ABI_OP_MATCH_STRING, .text = right->text,
				      .inputs = { left } };
	else if (serves_as_pattern(left))
		test = (struct term){ ABI_OP_MATCH_STRING, .text = left->text,
				      .inputs = { right } };
	return value_computed(compilation, TYPE_INT, term_new(compilation->arena, test));
}
