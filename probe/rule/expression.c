#include "probe/rule/expression.h"

#include <ctype.h>
#include <errno.h>
#include <string.h>

#include "probe/rule/type_name.h"
#include "util/alloc.h"
#include "util/text.h"

/* Bounds the parser's own recursion, which parentheses deepen without making the tree higher. */
#define MAX_NESTING 64

struct parser {
	struct scanner *scanner;
	unsigned nesting;
};

struct operator_spelling {
	const char *text;
	enum expression_kind kind;
	int precedence;
};

/* A spelling comes before any that it starts with. */
static const struct operator_spelling binary_operators[] = {
	{ "||", EXPRESSION_OR, 1 },
	{ "&&", EXPRESSION_AND, 2 },
	{ "|", EXPRESSION_BIT_OR, 3 },
	{ "^", EXPRESSION_BIT_XOR, 4 },
	{ "&", EXPRESSION_BIT_AND, 5 },
	{ "==", EXPRESSION_EQUAL, 6 },
	{ "!=", EXPRESSION_NOT_EQUAL, 6 },
	{ "<<", EXPRESSION_SHIFT_LEFT, 8 },
	{ ">>", EXPRESSION_SHIFT_RIGHT, 8 },
	{ "<=", EXPRESSION_LESS_EQUAL, 7 },
	{ ">=", EXPRESSION_GREATER_EQUAL, 7 },
	{ "<", EXPRESSION_LESS, 7 },
	{ ">", EXPRESSION_GREATER, 7 },
	{ "+", EXPRESSION_ADD, 9 },
	{ "-", EXPRESSION_SUBTRACT, 9 },
	{ "*", EXPRESSION_MULTIPLY, 10 },
	{ "/", EXPRESSION_DIVIDE, 10 },
	{ "%", EXPRESSION_REMAINDER, 10 },
	{ 0 },
};

static const struct operator_spelling unary_operators[] = {
	{ "+", EXPRESSION_PLUS, 0 },
	{ "-", EXPRESSION_NEGATE, 0 },
	{ "!", EXPRESSION_NOT, 0 },
	{ "~", EXPRESSION_COMPLEMENT, 0 },
	{ "*", EXPRESSION_DEREFERENCE, 0 },
	{ "&", EXPRESSION_ADDRESS, 0 },
	{ 0 },
};

static struct expression *parse_conditional(struct parser *parser);
static struct expression *parse_unary(struct parser *parser);

void expression_free(struct expression *expression)
{
	if (!expression)
		return;
	for (unsigned i = 0; i < expression->operand_count; i++)
		expression_free(expression->operands[i]);
	free(expression->text);
	free(expression->type.name);
	free(expression);
}

static struct expression *fail(struct parser *parser, struct expression *partial, struct span span,
			       const char *message)
{
	scanner_fail(parser->scanner, span, "%s", message);
	expression_free(partial);
	return NULL;
}

static struct expression *new_node(enum expression_kind kind, struct span token)
{
	struct expression *node = xcalloc(1, sizeof(*node));

	node->kind = kind;
	node->span = node->token = token;
	node->height = 1;
	return node;
}

/* Gives `node` another operand. If either is NULL, from a failure, frees both and gives NULL. */
static struct expression *attach(struct parser *parser, struct expression *node,
				 struct expression *operand)
{
	if (!node || !operand) {
		expression_free(node);
		expression_free(operand);
		return NULL;
	}
	node->operands[node->operand_count++] = operand;
	if (operand->span.start < node->span.start)
		node->span.start = operand->span.start;
	if (operand->span.end > node->span.end)
		node->span.end = operand->span.end;
	if (operand->height >= node->height)
		node->height = operand->height + 1;
	if (node->height > EXPRESSION_MAX_HEIGHT)
		return fail(parser, node, node->token,
			    "the expression is too long: a chain has at most " SPELL(EXPRESSION_MAX_HEIGHT) " operands");
	return node;
}

/* Takes the punctuation that must follow `node`, as a part of it. */
static struct expression *expect(struct parser *parser, struct expression *node, const char *text)
{
	if (!node)
		return NULL;
	struct span next = scanner_peek(parser->scanner);

	if (!scanner_take(parser->scanner, text)) {
		scanner_fail(parser->scanner, next, "expected '%s'", text);
		expression_free(node);
		return NULL;
	}
	node->span.end = parser->scanner->at;
	return node;
}

static const struct operator_spelling *peek_operator(struct scanner *scanner,
						     const struct operator_spelling *operators)
{
	scanner_skip_blanks(scanner);
	for (; operators->text; operators++)
		if (!strncmp(scanner_rest(scanner), operators->text, strlen(operators->text)))
			return operators;
	return NULL;
}

static struct expression *take_operator(struct scanner *scanner,
					const struct operator_spelling *spelling)
{
	uint32_t start = scanner->at;

	scanner_take(scanner, spelling->text);
	return new_node(spelling->kind, scanner_since(scanner, start));
}

/* The first type that holds the value, by C's rules for a machine whose long has 64 bits. */
static struct type_name literal_type(uint64_t value, bool decimal, bool is_unsigned, bool is_long)
{
	bool fits_32 = value <= (decimal && !is_unsigned ? INT32_MAX : UINT32_MAX);
	uint8_t size = fits_32 && !is_long ? 4 : 8;

	return (struct type_name){
		.size = size,
		.is_signed = !is_unsigned && value <= (size == 4 ? INT32_MAX : INT64_MAX),
	};
}

static struct expression *parse_number(struct parser *parser)
{
	struct scanner *scanner = parser->scanner;
	struct expression *node = new_node(EXPRESSION_NUMBER, scanner_peek(scanner));
	const char *digits = scanner_rest(scanner);
	bool binary = !strncasecmp(digits, "0b", 2) && isdigit((unsigned char)digits[2]);
	char *suffix;

	errno = 0;
	node->number = strtoull(binary ? digits + 2 : digits, &suffix, binary ? 2 : 0);
	if (errno)
		return fail(parser, node, node->span, "this number needs more than 64 bits");
	scanner->at = node->span.end;

	size_t length = (size_t)(scanner_rest(scanner) - suffix);
	bool is_unsigned = memchr(suffix, 'u', length) || memchr(suffix, 'U', length);
	size_t longs = 0;

	for (size_t i = 0; i < length; i++)
		longs += suffix[i] == 'l' || suffix[i] == 'L';
	if (longs > 2 || longs + is_unsigned != length || *scanner_rest(scanner) == '.')
		return fail(parser, node, node->span, "this is not a whole number");
	node->type = literal_type(node->number, *digits != '0', is_unsigned, longs);
	return node;
}

/* Reads one character of a literal, which may be an escape. Gives a byte, or a negative errno. */
static int take_character(struct scanner *scanner)
{
	static const char letters[] = "abefnrtv\\'\"?", meanings[] = "\a\b\033\f\n\r\t\v\\'\"?";
	uint32_t start = scanner->at;

	if (!scanner_take(scanner, "\\"))
		return (unsigned char)scanner->text[scanner->at++];

	const char *letter =
		*scanner_rest(scanner) ? strchr(letters, *scanner_rest(scanner)) : NULL;

	if (letter) {
		scanner->at++;
		return meanings[letter - letters];
	}

	bool hex = scanner_take(scanner, "x");
	size_t count = strspn(scanner_rest(scanner), hex ? "0123456789abcdefABCDEF" : "01234567");
	char digits[4] = { 0 };

	if (count > (hex ? 2 : 3))
		count = hex ? 2 : 3;
	memcpy(digits, scanner_rest(scanner), count);
	scanner->at += (uint32_t)count;

	long value = strtol(digits, NULL, hex ? 16 : 8);

	if (!count || value > UINT8_MAX)
		return scanner_fail(scanner, scanner_since(scanner, start), "unknown escape");
	return (int)value;
}

/* Reads a quoted literal into node->text, and its length into node->number. */
static struct expression *parse_quoted(struct parser *parser, const char *quote)
{
	struct scanner *scanner = parser->scanner;
	struct expression *node = new_node(EXPRESSION_STRING, scanner_peek(scanner));

	scanner->at++;
	node->text = xcalloc(strlen(scanner_rest(scanner)) + 1, 1);
	while (!scanner_take(scanner, quote)) {
		if (!*scanner_rest(scanner))
			return fail(parser, node, node->span, "this quote is never closed");

		int character = take_character(scanner);

		if (character < 0) {
			expression_free(node);
			return NULL;
		}
		node->text[node->number++] = (char)character;
	}
	node->span.end = node->token.end = scanner->at;
	node->text = xreallocarray(node->text, node->number + 1, 1);
	return node;
}

static struct expression *parse_string(struct parser *parser)
{
	struct expression *node = parse_quoted(parser, "\"");

	if (node && strlen(node->text) != node->number)
		return fail(parser, node, node->span, "a string cannot hold a NUL");
	return node;
}

static struct expression *parse_character(struct parser *parser)
{
	struct expression *node = parse_quoted(parser, "'");

	if (!node)
		return NULL;
	if (node->number != 1)
		return fail(parser, node, node->span,
			    "single quotes hold one byte; a string takes double quotes");
	node->kind = EXPRESSION_NUMBER;
	node->number = (uint64_t)(int64_t)node->text[0];
	node->type = (struct type_name){ .size = 4, .is_signed = true };
	return node;
}

static struct expression *parse_arguments(struct parser *parser, struct expression *call)
{
	struct scanner *scanner = parser->scanner;

	call->kind = EXPRESSION_CALL;
	if (scanner_span_is(scanner, scanner_peek(scanner), ")"))
		return expect(parser, call, ")");
	do {
		if (call->operand_count == EXPRESSION_MAX_OPERANDS)
			return fail(parser, call, scanner_peek(scanner), "too many arguments");
		call = attach(parser, call, parse_conditional(parser));
		scanner_skip_blanks(scanner);
	} while (call && scanner_take(scanner, ","));
	return expect(parser, call, ")");
}

static struct expression *parse_name(struct parser *parser)
{
	struct scanner *scanner = parser->scanner;
	struct span name = scanner_take_scoped_name(scanner);

	if (name.start == name.end)
		return fail(parser, NULL, scanner_peek(scanner), "expected an expression");

	struct expression *node = new_node(EXPRESSION_NAME, name);

	node->text = scanner_copy(scanner, name);
	scanner_skip_blanks(scanner);
	return scanner_take(scanner, "(") ? parse_arguments(parser, node) : node;
}

static struct expression *parse_builtin(struct parser *parser)
{
	static const char *const names[] = { "pid", "tid", "cpu", "comm" };
	struct scanner *scanner = parser->scanner;
	uint32_t start = scanner->at++;

	for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
		if (!scanner_take_word(scanner, names[i]))
			continue;

		struct expression *node = new_node(EXPRESSION_NAME, scanner_since(scanner, start));

		node->text = xstrdup(names[i]);
		node->is_builtin = true;
		return node;
	}
	return fail(parser, NULL, scanner_since(scanner, start),
		    "expected $pid, $tid, $cpu or $comm");
}

static struct expression *parse_primary(struct parser *parser)
{
	uint32_t start = scanner_skip_blanks(parser->scanner);
	char first = *scanner_rest(parser->scanner);

	if (isdigit((unsigned char)first))
		return parse_number(parser);
	if (first == '$')
		return parse_builtin(parser);
	if (first == '"')
		return parse_string(parser);
	if (first == '\'')
		return parse_character(parser);
	if (!scanner_take(parser->scanner, "("))
		return parse_name(parser);

	struct expression *node = expect(parser, parse_conditional(parser), ")");

	if (node)
		node->span.start = start;
	return node;
}

static struct expression *parse_member(struct parser *parser, struct expression *whole)
{
	if (!whole)
		return NULL;
	struct span name = scanner_take_identifier(parser->scanner);

	if (name.start == name.end)
		return fail(parser, whole, scanner_peek(parser->scanner),
			    "expected a member's name");

	struct expression *node = new_node(EXPRESSION_MEMBER, name);

	node->text = scanner_copy(parser->scanner, name);
	return attach(parser, node, whole);
}

static struct expression *parse_postfix(struct parser *parser)
{
	struct scanner *scanner = parser->scanner;
	struct expression *node = parse_primary(parser);

	while (node) {
		uint32_t start = scanner_skip_blanks(scanner);

		if (scanner_take(scanner, ".")) {
			node = parse_member(parser, node);
		} else if (scanner_take(scanner, "->")) {
			struct span arrow = scanner_since(scanner, start);

			node = attach(parser, new_node(EXPRESSION_DEREFERENCE, arrow), node);
			node = parse_member(parser, node);
		} else if (scanner_take(scanner, "[")) {
			struct span bracket = scanner_since(scanner, start);

			node = attach(parser, new_node(EXPRESSION_INDEX, bracket), node);
			if (node)
				node = expect(parser,
					      attach(parser, node, parse_conditional(parser)), "]");
		} else {
			break;
		}
	}
	return node;
}

static struct expression *parse_prefixed(struct parser *parser)
{
	struct scanner *scanner = parser->scanner;
	const struct operator_spelling *spelling = peek_operator(scanner, unary_operators);
	struct expression *node;

	if (spelling) {
		node = take_operator(scanner, spelling);
	} else if (type_name_cast_follows(scanner)) {
		node = new_node(EXPRESSION_CAST, scanner_peek(scanner));
		scanner->at++;
		if (type_name_parse(scanner, &node->type)) {
			expression_free(node);
			return NULL;
		}
		node = expect(parser, node, ")");
	} else {
		return parse_postfix(parser);
	}
	return node ? attach(parser, node, parse_unary(parser)) : NULL;
}

/* Every cycle of calls that the text can repeat at will goes through here. */
static struct expression *parse_nested(struct parser *parser,
				       struct expression *(*parse)(struct parser *))
{
	if (parser->nesting == MAX_NESTING)
		return fail(parser, NULL, scanner_peek(parser->scanner),
			    "the expression is nested too deeply: it can have at most " SPELL(MAX_NESTING) " levels");
	parser->nesting++;

	struct expression *node = parse(parser);

	parser->nesting--;
	return node;
}

static struct expression *parse_unary(struct parser *parser)
{
	return parse_nested(parser, parse_prefixed);
}

static struct expression *parse_binary(struct parser *parser, int lowest_precedence)
{
	struct expression *node = parse_unary(parser);

	while (node) {
		const struct operator_spelling *spelling =
			peek_operator(parser->scanner, binary_operators);

		if (!spelling && *scanner_rest(parser->scanner) == '=')
			return fail(parser, node, scanner_peek(parser->scanner),
				    "a rule cannot assign; to compare, write ==");
		if (!spelling || spelling->precedence < lowest_precedence)
			break;
		node = attach(parser, take_operator(parser->scanner, spelling), node);
		if (node)
			node = attach(parser, node, parse_binary(parser, spelling->precedence + 1));
	}
	return node;
}

static struct expression *parse_conditional(struct parser *parser)
{
	struct expression *node = parse_binary(parser, 0);
	struct span next = scanner_peek(parser->scanner);

	if (!node || !scanner_take(parser->scanner, "?"))
		return node;
	node = attach(parser, new_node(EXPRESSION_CONDITIONAL, next), node);
	if (node)
		node = expect(parser, attach(parser, node, parse_nested(parser, parse_conditional)),
			      ":");
	return node ? attach(parser, node, parse_nested(parser, parse_conditional)) : NULL;
}

struct expression *expression_parse(struct scanner *scanner)
{
	return parse_conditional(&(struct parser){ .scanner = scanner });
}
