/*
 * The two agree so long as upstream's word for each part is a value of that part's C type, and no
 * operator meets a top bit that they read differently.
 */
#include "probe/compile/upstream_types.h"

#include <sys/param.h>

#include "probe/compile/upstream.h"

#define MOST_BITS 63u

/* Upstream's word is below 2^bits, and no less than zero or -2^bits. */
struct range {
	unsigned bits;
	bool has_negatives;
};

struct number {
	struct upstream_integer type; /* C's, promoted */
	struct range range;
};

struct check {
	const struct rule *rule;
	upstream_field_type *type_of;
	const void *context;
	const struct expression *difference;
};

static const struct number truth = { { sizeof(int), true }, { 1, false } };

static bool fits(struct range range, struct upstream_integer type)
{
	return type.size == sizeof(uint64_t) ||
	       (type.is_signed ? range.bits < 32 : range.bits <= 32 && !range.has_negatives);
}

static void require(struct check *check, const struct expression *node, bool holds)
{
	if (!holds && !check->difference)
		check->difference = node;
}

static struct upstream_integer promoted(struct upstream_integer type)
{
	return type.size < sizeof(int) ? truth.type : type;
}

static struct number field(struct upstream_integer type)
{
	if (!type.size)
		return truth;
	if (type.size == sizeof(uint64_t))
		return (struct number){ type, { MOST_BITS, true } };
	return (struct number){ promoted(type),
				{ 8 * type.size - type.is_signed, type.is_signed } };
}

static struct range range_of(uint64_t word)
{
	return (struct range){ MOST_BITS - (unsigned)__builtin_clrsbll((int64_t)word),
			       (int64_t)word < 0 };
}

static struct range widened(struct range range, uint64_t bits)
{
	return bits > MOST_BITS - range.bits
		       ? (struct range){ MOST_BITS, true }
		       : (struct range){ range.bits + (unsigned)bits, range.has_negatives };
}

static struct range masked(struct range a, struct range b)
{
	if (a.has_negatives == b.has_negatives)
		return (struct range){ a.has_negatives ? MAX(a.bits, b.bits) : MIN(a.bits, b.bits),
				       a.has_negatives };
	return a.has_negatives ? b : a;
}

static struct number shift(struct check *check, const struct expression *node, struct number left)
{
	uint64_t count = 0;

	upstream_constant(check->rule, node->operands[1], &count);
	if (node->kind == EXPRESSION_SHIFT_LEFT)
		return (struct number){ left.type, widened(left.range, count) };
	require(check, node, !left.range.has_negatives || !left.type.is_signed);
	return left;
}

/* For the operators that make C's usual conversions. Arithmetic is only ever on constants. */
static struct number combine(struct check *check, const struct expression *node, struct number a,
			     struct number b)
{
	struct number both = { a.type.size >= b.type.size ? a.type : b.type,
			       { MAX(a.range.bits, b.range.bits),
				 a.range.has_negatives || b.range.has_negatives } };
	bool reads_sign = node->kind == EXPRESSION_DIVIDE || node->kind == EXPRESSION_REMAINDER ||
			  (node->kind >= EXPRESSION_LESS && node->kind <= EXPRESSION_GREATER_EQUAL);

	if (a.type.size == b.type.size)
		both.type.is_signed = a.type.is_signed && b.type.is_signed;
	require(check, node, !reads_sign || both.type.is_signed || !both.range.has_negatives);
	if (node->kind == EXPRESSION_BIT_AND)
		both.range = masked(a.range, b.range);
	require(check, node, fits(both.range, both.type));
	return node->kind >= EXPRESSION_LESS && node->kind <= EXPRESSION_NOT_EQUAL ? truth : both;
}

static struct number derive(struct check *check, const struct expression *node, struct number a,
			    struct number b)
{
	switch (node->kind) {
	case EXPRESSION_NUMBER:
	case EXPRESSION_CAST:
		return (struct number){ promoted((struct upstream_integer){ node->type.size,
									    node->type.is_signed }),
					a.range };
	case EXPRESSION_NAME:
		return field(check->type_of(node->text, check->context));
	case EXPRESSION_PLUS:
		return a;
	case EXPRESSION_NEGATE:
		return (struct number){ a.type,
					{ widened(a.range, a.range.has_negatives).bits, true } };
	case EXPRESSION_COMPLEMENT:
		return (struct number){ a.type, { a.range.bits, true } };
	case EXPRESSION_SHIFT_LEFT ... EXPRESSION_SHIFT_RIGHT:
		return shift(check, node, a);
	case EXPRESSION_MULTIPLY ... EXPRESSION_SUBTRACT:
	case EXPRESSION_LESS ... EXPRESSION_BIT_OR:
		return combine(check, node, a, b);
	default:
		return truth;
	}
}

static struct number examine(struct check *check, const struct expression *node)
{
	struct number operands[EXPRESSION_MAX_OPERANDS] = { truth, truth, truth }, number;
	uint64_t word;

	for (unsigned i = 0; i < node->operand_count; i++)
		operands[i] = examine(check, node->operands[i]);
	number = derive(check, node, operands[0], operands[1]);
	if (upstream_constant(check->rule, node, &word))
		number.range = range_of(word);
	require(check, node, fits(number.range, number.type));
	return number;
}

const struct expression *upstream_find_difference(const struct rule *rule,
						  upstream_field_type *type_of, const void *context)
{
	struct check check = { rule, type_of, context, NULL };

	if (rule->filter)
		examine(&check, rule->filter);
	return check.difference;
}
