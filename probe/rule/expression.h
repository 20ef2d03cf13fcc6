/* The syntax tree of a rule's C expressions. Names and types get their meaning later, per site. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "probe/rule/scanner.h"

/* No tree is higher than this, so it is safe to walk one by recursion. */
#define EXPRESSION_MAX_HEIGHT 200
#define EXPRESSION_MAX_OPERANDS 3

enum expression_kind {
	EXPRESSION_NUMBER,	/* an integer or character literal: `number`, of `type` */
	EXPRESSION_STRING,	/* `text`, with its escapes decoded; it holds no NUL */
	EXPRESSION_NAME,	/* `text`: arg0, pid, a variable, ns::variable */
	EXPRESSION_CALL,	/* text(operands...) */
	EXPRESSION_MEMBER,	/* operands[0].text; a->b is parsed as (*a).b */
	EXPRESSION_INDEX,	/* operands[0][operands[1]] */
	EXPRESSION_CAST,	/* (type)operands[0] */
	EXPRESSION_CONDITIONAL, /* operands[0] ? operands[1] : operands[2] */

	/* One operand. */
	EXPRESSION_PLUS,
	EXPRESSION_NEGATE,
	EXPRESSION_NOT,
	EXPRESSION_COMPLEMENT,
	EXPRESSION_DEREFERENCE,
	EXPRESSION_ADDRESS,

	/* Two operands. */
	EXPRESSION_MULTIPLY,
	EXPRESSION_DIVIDE,
	EXPRESSION_REMAINDER,
	EXPRESSION_ADD,
	EXPRESSION_SUBTRACT,
	EXPRESSION_SHIFT_LEFT,
	EXPRESSION_SHIFT_RIGHT,
	EXPRESSION_LESS,
	EXPRESSION_LESS_EQUAL,
	EXPRESSION_GREATER,
	EXPRESSION_GREATER_EQUAL,
	EXPRESSION_EQUAL,
	EXPRESSION_NOT_EQUAL,
	EXPRESSION_BIT_AND,
	EXPRESSION_BIT_XOR,
	EXPRESSION_BIT_OR,
	EXPRESSION_AND,
	EXPRESSION_OR,
};

enum type_base {
	TYPE_INTEGER, /* C's own, those of <stdint.h>, size_t and the like, u8 to s64 */
	TYPE_BOOL,
	TYPE_VOID,
	/* The rest have a `name`, which only debug information can explain. */
	TYPE_STRUCT, /* or class */
	TYPE_UNION,
	TYPE_ENUM,
	TYPE_TYPEDEF,
};

/* A type as written in a cast, less its qualifiers. */
struct type_name {
	enum type_base base;
	uint8_t size; /* of an integer or a bool, in bytes */
	bool is_signed;
	uint8_t pointers; /* how many stars follow the base */
	char *name;
	struct span span;
};

struct expression {
	enum expression_kind kind;
	struct span span;  /* all of it, in the rule's text */
	struct span token; /* its operator, or the name of its member or function */
	uint64_t number;
	char *text;
	bool is_builtin; /* a name with a $ before it, which no field hides */
	struct type_name type;
	struct expression *operands[EXPRESSION_MAX_OPERANDS];
	unsigned operand_count;
	unsigned height;
};

/* Whether it is a cast to an integer of 64 bits, the only kind that LTTng's filters have. */
static inline bool expression_is_wide_cast(const struct expression *node, bool is_signed)
{
	return node->kind == EXPRESSION_CAST && node->type.base == TYPE_INTEGER &&
	       !node->type.pointers && node->type.size == 8 && node->type.is_signed == is_signed;
}

/* Reads the longest expression at the scanner's position. NULL means that the scanner failed. */
struct expression *expression_parse(struct scanner *scanner);

void expression_free(struct expression *expression);
