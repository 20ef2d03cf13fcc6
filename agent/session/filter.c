#include "agent/session/filter.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <string.h>

#include "probe/rule/loglevel.h"
#include "probe/rule/rule.h"
#include "util/file.h"
#include "util/text.h"

#define MAX_OPERANDS 200

/* LTTng's, from loose to tight. */
enum precedence {
	OR = 1,
	AND,
	EQUALITY,
	ORDER,
	BIT_OR,
	BIT_XOR,
	BIT_AND,
	SHIFT,
	UNARY
};

/* A spelling comes before any that it starts with. */
static const struct operation {
	const char *text;
	enum expression_kind kind;
	enum precedence precedence;
} operations[] = {
	{ "||", EXPRESSION_OR, OR },
	{ "&&", EXPRESSION_AND, AND },
	{ "==", EXPRESSION_EQUAL, EQUALITY },
	{ "!=", EXPRESSION_NOT_EQUAL, EQUALITY },
	{ "<<", EXPRESSION_SHIFT_LEFT, SHIFT },
	{ ">>", EXPRESSION_SHIFT_RIGHT, SHIFT },
	{ "<=", EXPRESSION_LESS_EQUAL, ORDER },
	{ ">=", EXPRESSION_GREATER_EQUAL, ORDER },
	{ "<", EXPRESSION_LESS, ORDER },
	{ ">", EXPRESSION_GREATER, ORDER },
	{ "|", EXPRESSION_BIT_OR, BIT_OR },
	{ "^", EXPRESSION_BIT_XOR, BIT_XOR },
	{ "&", EXPRESSION_BIT_AND, BIT_AND },
	{ "!", EXPRESSION_NOT, UNARY },
	{ "~", EXPRESSION_COMPLEMENT, UNARY },
	{ "-", EXPRESSION_NEGATE, UNARY },
	{ "+", EXPRESSION_PLUS, UNARY },
};

static const struct context {
	const char *theirs, *ours;
} contexts[] = {
	{ "vpid", "pid" }, { "vtid", "tid" }, { "cpu_id", "cpu" }, { "procname", "comm" }
};

/* A translated part of a filter. */
struct part {
	const char *text;
	enum {
		PART_COMPUTED,
		PART_NAME,
		PART_STRING,
		PART_SMALL_NUMBER
	} kind;
	const struct operation *operation; /* the outermost, if that is binary */
	uint64_t number;
};

struct translation {
	struct arena *arena;
	struct scanner scanner;
	const char *refusal;
	unsigned operands;
	bool is_glob;
};

static struct part refuse(struct translation *t, const char *why)
{
	t->refusal = t->refusal ?: why;
	return (struct part){ .text = "" };
}

static const struct context *context_called(const char *ours)
{
	for (size_t i = 0; i < ARRAY_SIZE(contexts); i++)
		if (strcmp(contexts[i].ours, ours) == 0)
			return &contexts[i];
	return NULL;
}

/* Only where the two languages agree are parentheses left out. */
static const char *beside(struct translation *t, struct part part, const struct operation *outer)
{
	const struct operation *inner = part.operation;

	if (!inner ||
	    (outer->precedence <= AND &&
	     (inner == outer || inner->precedence == EQUALITY || inner->precedence == ORDER)))
		return part.text;
	return arena_format(t->arena, "(%s)", part.text);
}

static struct part join(struct translation *t, struct part left, const struct operation *operation,
			struct part right)
{
	return (struct part){ .text = arena_format(t->arena, "%s %s %s", beside(t, left, operation),
						   operation->text, beside(t, right, operation)),
			      .operation = operation };
}

static struct part prefix(struct translation *t, const char *text, struct part part)
{
	bool is_bare = !part.operation && !strchr("+-", *part.text);

	return (struct part){ .text = arena_format(t->arena, is_bare ? "%s%s" : "%s(%s)", text,
						   part.text) };
}

static struct part widen(struct translation *t, struct part part)
{
	if (part.kind == PART_STRING)
		return refuse(t, "uses a string other than with == or !=");
	return part.kind == PART_NAME ? prefix(t, "(long)", part) : part;
}

/* Our escapes are inside C's, and only a text with a star has them. */
static struct part take_string(struct translation *t)
{
	const char *from = scanner_rest(&t->scanner), *end = strchr(from, '"');
	struct text_stream out;
	struct part part = { .kind = PART_STRING };

	if (!end)
		return refuse(t, "has a quote that is never closed");

	const char *backslash = memchr(from, '*', (size_t)(end - from)) ? "\\\\\\\\" : "\\\\";

	t->scanner.at += (uint32_t)(end - from) + 1;
	text_stream_open(&out);
	for (; from < end; from++) {
		if (*from == '\\' && (from[1] == '*' || from[1] == '\\'))
			fputs(*++from == '*' ? "\\\\*" : backslash, out.file);
		else if (*from == '\\')
			refuse(t, "has an escape other than \\* and \\\\");
		else if (*from != '\n')
			fprintf(out.file, iscntrl((unsigned char)*from) ? "\\%03o" : "%c", *from);
	}
	part.text = arena_format(t->arena, "\"%s\"", text_stream_close_into(&out, t->arena));
	return part;
}

static struct part take_number(struct translation *t)
{
	const char *digits = scanner_rest(&t->scanner);
	struct part part = { 0 };
	char *end;

	errno = 0;
	part.number = strtoull(digits, &end, 0);
	part.kind = part.number <= INT32_MAX ? PART_SMALL_NUMBER : PART_COMPUTED;
	t->scanner.at += (uint32_t)((size_t)(end - digits) + strspn(end, "uUlL"));
	if (errno || is_identifier_char(*scanner_rest(&t->scanner)) || *end == '.')
		return refuse(t, "has a number that is not an integer of 64 bits");
	part.text = arena_format(t->arena, "%s%.*s", part.number <= INT32_MAX ? "" : "(long)",
				 (int)(end - digits), digits);
	return part;
}

static const char *take_word(struct translation *t)
{
	struct span span = scanner_take_identifier(&t->scanner);

	return arena_format(t->arena, "%.*s", (int)(span.end - span.start),
			    t->scanner.text + span.start);
}

static struct part take_context(struct translation *t)
{
	const char *name = take_word(t);

	for (size_t i = 0; i < ARRAY_SIZE(contexts); i++)
		if (strcmp(contexts[i].theirs, name) == 0)
			return (struct part){ .text = arena_format(t->arena, "$%s",
								   contexts[i].ours),
					      .kind = PART_NAME };
	return refuse(t, arena_format(t->arena, "uses $ctx.%s, which rules lack", name));
}

static struct part take_field(struct translation *t)
{
	const char *name = take_word(t);
	bool is_ours = context_called(name) || loglevel_from_name(name) >= 0;

	scanner_skip_blanks(&t->scanner);
	if (!*name)
		return refuse(t, "lacks an operand");
	if (scanner_take(&t->scanner, "[") || scanner_take(&t->scanner, "."))
		return refuse(t, arena_format(t->arena, "uses a part of the field %s", name));
	if (strcmp(name, LOGLEVEL_NAME) == 0 || (is_ours && t->is_glob))
		return refuse(
			t, arena_format(t->arena,
					"uses a field %s, which in a rule may mean another thing",
					name));
	return (struct part){ .text = name, .kind = PART_NAME };
}

static const struct operation *take_operation(struct translation *t, unsigned least, unsigned most)
{
	struct scanner ahead = t->scanner;

	scanner_skip_blanks(&ahead);
	for (size_t i = 0; i < ARRAY_SIZE(operations); i++) {
		if (!scanner_take(&ahead, operations[i].text))
			continue;
		if (operations[i].precedence < least || operations[i].precedence > most)
			break;
		t->scanner = ahead;
		return &operations[i];
	}
	return NULL;
}

static struct part take_binary(struct translation *t, unsigned least);

static struct part take_unary(struct translation *t)
{
	struct scanner *scanner = &t->scanner;
	const struct operation *operation = take_operation(t, UNARY, UNARY);
	struct part part;

	if (++t->operands > 2 * MAX_OPERANDS)
		return refuse(t,
			      "is too long: it can have at most " SPELL(MAX_OPERANDS) " operands");
	if (operation) {
		part = take_unary(t);
		return prefix(t, operation->text,
			      operation->kind == EXPRESSION_NOT ? part : widen(t, part));
	}
	scanner_skip_blanks(scanner);
	if (scanner_take(scanner, "\""))
		return take_string(t);
	if (scanner_take(scanner, "$ctx."))
		return take_context(t);
	if (scanner_take(scanner, "$"))
		return refuse(t, "uses an application's context");
	if (isdigit((unsigned char)*scanner_rest(scanner)))
		return take_number(t);
	if (!scanner_take(scanner, "("))
		return take_field(t);
	part = take_binary(t, OR);
	scanner_skip_blanks(scanner);
	return scanner_take(scanner, ")") ? part : refuse(t, "lacks a ')'");
}

static struct part combine(struct translation *t, struct part left,
			   const struct operation *operation, struct part right)
{
	/* These may be strings. If not, a wider type would change nothing. */
	bool are_plain = left.kind != PART_COMPUTED && right.kind != PART_COMPUTED;

	if (operation->precedence <= AND || (operation->precedence == EQUALITY && are_plain))
		return join(t, left, operation, right);
	if (operation->precedence != SHIFT)
		return join(t, widen(t, left), operation, widen(t, right));
	if (right.kind != PART_SMALL_NUMBER || right.number > 63)
		return refuse(t, "shifts by other than a number from 0 to 63");
	return prefix(t, "(long)", join(t, prefix(t, "(u64)", left), operation, right));
}

static struct part take_binary(struct translation *t, unsigned least)
{
	struct part left = take_unary(t);

	for (const struct operation *next; !t->refusal && (next = take_operation(t, least, SHIFT));)
		left = combine(t, left, next, take_binary(t, next->precedence + 1));
	return left;
}

/* The parts, each a copy of those inside it, are far larger than the result, so they go now. */
static const char *finish(struct translation *t, struct arena *arena, const char *what)
{
	const char *refusal =
		t->refusal ? arena_format(arena, "its %s %s", what, t->refusal) : NULL;

	arena_free(t->arena);
	return refusal;
}

const char *filter_from_lttng(struct arena *arena, const char *filter, bool is_glob,
			      const char **result)
{
	struct arena parts = { 0 };
	struct translation t = { .arena = &parts, .scanner.text = filter, .is_glob = is_glob };
	struct part part;

	if (strlen(filter) > RULE_MAX_LENGTH)
		return "its filter is too long: a rule has at most " SPELL(RULE_MAX_LENGTH) " bytes";
	part = take_binary(&t, OR);
	if (filter[scanner_skip_blanks(&t.scanner)])
		refuse(&t,
		       arena_format(arena, "makes no sense from '%.20s'", filter + t.scanner.at));
	*result = arena_format(arena,
			       part.operation && part.operation->precedence == OR ? "(%s)" : "%s",
			       part.text);
	return finish(&t, arena, "filter");
}

static struct part write_string(struct translation *t, const char *text)
{
	char *copy = arena_alloc(t->arena, 2 * strlen(text) + 1), *to = copy;
	bool has_escapes = strchr(text, '*');

	for (; *text; *to++ = *text++) {
		bool is_escaped = has_escapes && *text == '\\';

		if (*text == '"' || (is_escaped && *++text != '*' && *text != '\\'))
			return refuse(t, "has a string that LTTng cannot spell");
		if (*text == '\\' || is_escaped)
			*to++ = '\\';
	}
	*to = '\0';
	return (struct part){ .text = arena_format(t->arena, "\"%s\"", copy) };
}

static struct part write_name(struct translation *t, const struct expression *node)
{
	const struct context *context = context_called(node->text);

	if (context && node->is_builtin)
		return (struct part){ .text = arena_format(t->arena, "$ctx.%s", context->theirs) };
	if (context)
		return refuse(t, arena_format(t->arena, "has %s, which may be a field or $%s",
					      node->text, node->text));
	if (strcmp(node->text, LOGLEVEL_NAME) == 0 || loglevel_from_name(node->text) >= 0)
		return refuse(t, "tests the level other than by one <= or == for the whole rule");
	if (strcmp(node->text, "true") == 0 || strcmp(node->text, "false") == 0 ||
	    strcmp(node->text, "NULL") == 0)
		return (struct part){ .text = *node->text == 't' ? "1" : "0" };
	return (struct part){ .text = node->text };
}

static struct part write_node(struct translation *t, const struct expression *node)
{
	const struct expression *first = node->operands[0];

	if (node->kind == EXPRESSION_NUMBER)
		return (struct part){ .text = arena_format(t->arena, "%" PRId64,
							   (int64_t)node->number) };
	if (node->kind == EXPRESSION_STRING)
		return write_string(t, node->text);
	if (node->kind == EXPRESSION_NAME)
		return write_name(t, node);
	if (expression_is_wide_cast(node, true))
		return write_node(t, first);
	for (size_t i = 0; i < ARRAY_SIZE(operations); i++) {
		const struct operation *operation = &operations[i];

		if (operation->kind != node->kind)
			continue;
		if (operation->precedence == UNARY)
			return prefix(t, operation->text, write_node(t, first));
		if (operation->precedence == SHIFT && !expression_is_wide_cast(first, false))
			return refuse(t, "shifts what is not cast to u64, as LTTng would cast it");
		return join(
			t,
			write_node(t, operation->precedence == SHIFT ? first->operands[0] : first),
			operation, write_node(t, node->operands[1]));
	}
	return refuse(t, "has more than comparisons and logical and bitwise operators");
}

const char *filter_to_lttng(struct arena *arena, const struct expression *node, const char **result)
{
	struct arena parts = { 0 };
	struct translation t = { .arena = &parts };

	*result = arena_string(arena, write_node(&t, node).text);
	return finish(&t, arena, "'if'");
}
