/* C's arithmetic, comparisons and logic. */
#include "probe/compile/nodes.h"

static const struct {
	enum abi_opcode if_signed, if_unsigned;
} opcodes[] = {
	[EXPRESSION_MULTIPLY] = { ABI_OP_MULTIPLY, ABI_OP_MULTIPLY },
	[EXPRESSION_DIVIDE] = { ABI_OP_DIVIDE, ABI_OP_DIVIDE_UNSIGNED },
	[EXPRESSION_REMAINDER] = { ABI_OP_REMAINDER, ABI_OP_REMAINDER_UNSIGNED },
	[EXPRESSION_ADD] = { ABI_OP_ADD, ABI_OP_ADD },
	[EXPRESSION_SUBTRACT] = { ABI_OP_SUBTRACT, ABI_OP_SUBTRACT },
	[EXPRESSION_SHIFT_LEFT] = { ABI_OP_SHIFT_LEFT, ABI_OP_SHIFT_LEFT },
	[EXPRESSION_SHIFT_RIGHT] = { ABI_OP_SHIFT_RIGHT_SIGNED, ABI_OP_SHIFT_RIGHT },
	[EXPRESSION_LESS] = { ABI_OP_LESS, ABI_OP_LESS_UNSIGNED },
	[EXPRESSION_GREATER] = { ABI_OP_GREATER, ABI_OP_GREATER_UNSIGNED },
	/* Unsigned, these two are the negation of their opposites. */
	[EXPRESSION_LESS_EQUAL] = { ABI_OP_LESS_EQUAL, ABI_OP_GREATER_UNSIGNED },
	[EXPRESSION_GREATER_EQUAL] = { ABI_OP_GREATER_EQUAL, ABI_OP_LESS_UNSIGNED },
	[EXPRESSION_EQUAL] = { ABI_OP_EQUAL, ABI_OP_EQUAL },
	[EXPRESSION_NOT_EQUAL] = { ABI_OP_NOT_EQUAL, ABI_OP_NOT_EQUAL },
	[EXPRESSION_BIT_AND] = { ABI_OP_BIT_AND, ABI_OP_BIT_AND },
	[EXPRESSION_BIT_XOR] = { ABI_OP_BIT_XOR, ABI_OP_BIT_XOR },
	[EXPRESSION_BIT_OR] = { ABI_OP_BIT_OR, ABI_OP_BIT_OR },
	[EXPRESSION_AND] = { ABI_OP_AND, ABI_OP_AND },
	[EXPRESSION_OR] = { ABI_OP_OR, ABI_OP_OR },
};

static const struct term *apply(struct compilation *compilation, enum expression_kind kind,
				struct value a, struct value b)
{
	bool is_signed = a.type.is_signed;
	const struct term *term = term_binary(
		compilation->arena, is_signed ? opcodes[kind].if_signed : opcodes[kind].if_unsigned,
		a.term, b.term);

	if (!is_signed && (kind == EXPRESSION_LESS_EQUAL || kind == EXPRESSION_GREATER_EQUAL))
		return term_unary(compilation->arena, ABI_OP_NOT, term);
	return term;
}

/* C's usual arithmetic conversions. Returns false if either is unknown. */
static bool balance(struct compilation *compilation, struct value *a, struct value *b)
{
	*a = value_integer(compilation, *a);
	*b = value_integer(compilation, *b);
	if (value_is_unknown(*a) || value_is_unknown(*b))
		return false;

	struct value_type common = a->type.size >= b->type.size ? a->type : b->type;

	if (a->type.size == b->type.size)
		common.is_signed = a->type.is_signed && b->type.is_signed;
	*a = value_computed(compilation, common, a->term);
	*b = value_computed(compilation, common, b->term);
	return true;
}

/* Where nothing is known of the operands, this still is. */
static struct value some_truth(struct compilation *compilation)
{
	struct arena *arena = compilation->arena;

	return value_computed(compilation, TYPE_INT,
			      term_truth(arena, term_leaf(arena, ABI_OP_FAIL, 0)));
}

struct value compile_unary(struct compilation *compilation, enum expression_kind kind,
			   struct value a)
{
	struct arena *arena = compilation->arena;

	a = value_integer(compilation, a);
	if (value_is_unknown(a))
		return kind == EXPRESSION_NOT ? some_truth(compilation) : a;
	if (kind == EXPRESSION_NOT)
		return value_computed(compilation, TYPE_INT, term_unary(arena, ABI_OP_NOT, a.term));
	if (kind == EXPRESSION_NEGATE)
		a.term = term_unary(arena, ABI_OP_NEGATE, a.term);
	if (kind == EXPRESSION_COMPLEMENT)
		a.term = term_with_number(arena, ABI_OP_BIT_XOR, a.term, UINT64_MAX);
	return value_computed(compilation, a.type, a.term);
}

static struct value arithmetic(struct compilation *compilation, enum expression_kind kind,
			       struct value a, struct value b)
{
	b = value_integer(compilation, b);
	if ((kind == EXPRESSION_DIVIDE || kind == EXPRESSION_REMAINDER) && !value_is_unknown(b) &&
	    term_is_number(b.term) && !b.term->operand)
		return value_mistake(compilation, b.span, "this divides by zero");
	if (!balance(compilation, &a, &b))
		return UNKNOWN_VALUE;
	return value_computed(compilation, a.type, apply(compilation, kind, a, b));
}

static bool steps_by_elements(struct value value)
{
	return value.type.kind == VALUE_POINTER && !value.is_positional;
}

static uint64_t stride(struct value pointer)
{
	return type_target(pointer.type).size ?: 1;
}

static struct value additive(struct compilation *compilation, enum expression_kind kind,
			     struct value a, struct value b)
{
	struct arena *arena = compilation->arena;

	a = value_scalar(compilation, a);
	b = value_scalar(compilation, b);
	if (value_is_unknown(a) || value_is_unknown(b))
		return UNKNOWN_VALUE;
	if (kind == EXPRESSION_ADD && steps_by_elements(b) && !steps_by_elements(a))
		return additive(compilation, kind, b, a);
	if (!steps_by_elements(a))
		return arithmetic(compilation, kind, a, b);
	if (b.type.kind != VALUE_POINTER) {
		b.term = term_with_number(arena, ABI_OP_MULTIPLY, b.term, stride(a));
		return value_computed(compilation, a.type, apply(compilation, kind, a, b));
	}
	if (kind == EXPRESSION_ADD)
		return value_mistake(compilation, b.span, "two pointers cannot be added");
	return value_computed(
		compilation, TYPE_LONG,
		term_with_number(arena, ABI_OP_DIVIDE, apply(compilation, kind, a, b), stride(a)));
}

/* For a shift, && or ||, whose operands keep their own types. */
static struct value unbalanced(struct compilation *compilation, enum expression_kind kind,
			       struct value a, struct value b)
{
	bool logical = kind == EXPRESSION_AND || kind == EXPRESSION_OR;

	a = value_integer(compilation, a);
	b = value_integer(compilation, b);
	if (value_is_unknown(a) || value_is_unknown(b))
		return logical ? some_truth(compilation) : UNKNOWN_VALUE;
	return value_computed(compilation, logical ? TYPE_INT : a.type,
			      apply(compilation, kind, a, b));
}

/*
 * A negative int fills only the low half of its register. Whoever tests the sign of a register of
 * unknown type, or compares it with a negative number, wants that to count as negative too.
 */
static struct value see_sign(struct compilation *compilation, enum expression_kind kind,
			     struct value value, struct value other)
{
	bool ordered = kind != EXPRESSION_EQUAL && kind != EXPRESSION_NOT_EQUAL;

	if (!value.is_untyped || value_is_unknown(other) || !other.type.is_signed ||
	    !term_is_number(other.term) || (int64_t)other.term->operand >= ordered ||
	    (int64_t)other.term->operand < INT32_MIN)
		return value;
	compilation->report->guesses_width |= ordered;
	value.term = term_negative_int(compilation->arena, value.term, 31);
	return value;
}

static struct value compare(struct compilation *compilation, enum expression_kind kind,
			    struct value a, struct value b)
{
	bool tests_equality = kind == EXPRESSION_EQUAL || kind == EXPRESSION_NOT_EQUAL;

	if (tests_equality && values_compare_as_text(a, b)) {
		a = compile_string_equality(compilation, a, b);
		if (value_is_unknown(a))
			return some_truth(compilation);
		return kind == EXPRESSION_EQUAL ? a : compile_unary(compilation, EXPRESSION_NOT, a);
	}
	if (a.type.kind == VALUE_STRING || b.type.kind == VALUE_STRING)
		return value_mistake(compilation, (struct span){ a.span.start, b.span.end },
				     "a string compares only with another, by == or !=");
	a = value_integer(compilation, a);
	b = value_integer(compilation, b);
	a = see_sign(compilation, kind, a, b);
	b = see_sign(compilation, kind, b, a);
	if (!balance(compilation, &a, &b))
		return some_truth(compilation);
	return value_computed(compilation, TYPE_INT, apply(compilation, kind, a, b));
}

struct value compile_binary(struct compilation *compilation, enum expression_kind kind,
			    struct value a, struct value b)
{
	switch (kind) {
	case EXPRESSION_ADD:
	case EXPRESSION_SUBTRACT:
		return additive(compilation, kind, a, b);
	case EXPRESSION_SHIFT_LEFT:
	case EXPRESSION_SHIFT_RIGHT:
	case EXPRESSION_AND:
	case EXPRESSION_OR:
		return unbalanced(compilation, kind, a, b);
	case EXPRESSION_LESS ... EXPRESSION_NOT_EQUAL:
		return compare(compilation, kind, a, b);
	default:
		return arithmetic(compilation, kind, a, b);
	}
}

/* Gives both branches one type. Returns false if either is unknown. */
static bool unite(struct compilation *compilation, struct value *a, struct value *b)
{
	bool both_symbols = a->type.kind == VALUE_SYMBOL && b->type.kind == VALUE_SYMBOL;
	bool as_text =
		!both_symbols && (a->type.kind == VALUE_STRING || b->type.kind == VALUE_STRING ||
				  (value_is_text(*a) && value_is_text(*b)));

	*a = as_text ? value_string(compilation, *a) : value_scalar(compilation, *a);
	*b = as_text ? value_string(compilation, *b) : value_scalar(compilation, *b);
	if (value_is_unknown(*a) || value_is_unknown(*b))
		return false;
	if (as_text || both_symbols || a->type.kind == VALUE_POINTER)
		return true;
	if (b->type.kind != VALUE_POINTER)
		return balance(compilation, a, b);
	a->type = b->type;
	return true;
}

struct value compile_conditional(struct compilation *compilation, struct value condition,
				 struct value a, struct value b)
{
	bool is_positional = a.is_positional || b.is_positional;

	condition = value_scalar(compilation, condition);
	if (value_is_unknown(condition))
		condition = some_truth(compilation);
	if (!unite(compilation, &a, &b))
		return UNKNOWN_VALUE;
	return (struct value){
		.type = a.type,
		.term = term_choose(compilation->arena, condition.term, a.term, b.term),
		.is_positional = is_positional,
	};
}
