#include "probe/compile/upstream.h"

#include <string.h>

#include "abi/upstream_bytecode.h"
#include "probe/compile/builtins.h"
#include "probe/rule/loglevel.h"

/* liblttng-ust hangs up on a command that the kernel hands it in pieces. */
#define MAX_BYTECODE 16384
#define WORD_BITS 64

#define OP_FIELD ((enum abi_opcode)UPSTREAM_OP_LOAD_FIELD)

struct translation {
	const struct rule *rule;
	struct arena arena;
	int loglevel;
	bool uses_loglevel;

	struct upstream_enabler *enabler;
	bytecode_t relocations;
	const char *obstacle;
};

static const enum abi_opcode binary_opcodes[] = {
	[EXPRESSION_MULTIPLY] = ABI_OP_MULTIPLY,
	[EXPRESSION_DIVIDE] = ABI_OP_DIVIDE,
	[EXPRESSION_REMAINDER] = ABI_OP_REMAINDER,
	[EXPRESSION_ADD] = ABI_OP_ADD,
	[EXPRESSION_SUBTRACT] = ABI_OP_SUBTRACT,
	[EXPRESSION_SHIFT_LEFT] = ABI_OP_SHIFT_LEFT,
	[EXPRESSION_SHIFT_RIGHT] = ABI_OP_SHIFT_RIGHT,
	[EXPRESSION_LESS] = ABI_OP_LESS,
	[EXPRESSION_LESS_EQUAL] = ABI_OP_LESS_EQUAL,
	[EXPRESSION_GREATER] = ABI_OP_GREATER,
	[EXPRESSION_GREATER_EQUAL] = ABI_OP_GREATER_EQUAL,
	[EXPRESSION_EQUAL] = ABI_OP_EQUAL,
	[EXPRESSION_NOT_EQUAL] = ABI_OP_NOT_EQUAL,
	[EXPRESSION_BIT_AND] = ABI_OP_BIT_AND,
	[EXPRESSION_BIT_XOR] = ABI_OP_BIT_XOR,
	[EXPRESSION_BIT_OR] = ABI_OP_BIT_OR,
	[EXPRESSION_AND] = ABI_OP_AND,
	[EXPRESSION_OR] = ABI_OP_OR,
};

static const struct term *with_text(struct translation *work, enum abi_opcode opcode,
				    uint64_t operand, const char *text)
{
	return term_new(&work->arena, (struct term){ opcode, operand, .text = text });
}

/* It does no harm where the log level makes it irrelevant. */
static const struct term *impossible(struct translation *work, const char *obstacle)
{
	return with_text(work, ABI_OP_FAIL, 0, obstacle);
}

/* A field hides `pid` and the like, and which fields there are is learnt too late. */
static const struct term *translate_name(struct translation *work, const struct expression *node)
{
	unsigned position;
	enum builtin builtin = builtin_named(work->rule, node, &position);
	int level = loglevel_from_name(node->text);

	if (node->is_builtin)
		return impossible(work, "$pid, $tid, $cpu or $comm in 'if'");
	if (strcmp(node->text, LOGLEVEL_NAME) == 0) {
		work->uses_loglevel = true;
		level = work->loglevel;
	}
	if (level >= 0)
		return term_number(&work->arena, (uint64_t)level);
	if (builtin >= BUILTIN_NULL)
		return term_number(&work->arena, builtin == BUILTIN_TRUE);
	return with_text(work, OP_FIELD, UPSTREAM_AS_EITHER, node->text);
}

static const struct term *translate(struct translation *work, const struct expression *node);

static const struct term *translate_call(struct translation *work, const struct expression *node)
{
	const struct term *field = node->operand_count == 1 && strcmp(node->text, "str") == 0
					   ? translate(work, node->operands[0])
					   : NULL;

	return field && field->opcode == OP_FIELD
		       ? with_text(work, OP_FIELD, UPSTREAM_AS_STRING, field->text)
		       : impossible(work, "a call in 'if'");
}

static const struct term *translate_binary(struct translation *work, const struct expression *node)
{
	enum abi_opcode opcode = binary_opcodes[node->kind];
	const struct expression *first = node->operands[0];
	/* Upstream's shifts are unsigned as they are. */
	bool drops_cast = (opcode == ABI_OP_SHIFT_LEFT || opcode == ABI_OP_SHIFT_RIGHT) &&
			  expression_is_wide_cast(first, false);
	const struct term *left = translate(work, drops_cast ? first->operands[0] : first);
	const struct term *right = translate(work, node->operands[1]);

	if (opcode != ABI_OP_AND && opcode != ABI_OP_OR)
		return term_binary(&work->arena, opcode, left, right);
	if (term_is_number(right))
		return term_binary(&work->arena, opcode, right, left);
	return term_binary(&work->arena, opcode, term_truth(&work->arena, left), right);
}

static const struct term *translate(struct translation *work, const struct expression *node)
{
	struct arena *arena = &work->arena;

	if (expression_is_wide_cast(node, true))
		return translate(work, node->operands[0]);
	switch (node->kind) {
	case EXPRESSION_NUMBER:
		return term_number(arena, node->number);
	case EXPRESSION_STRING:
		return with_text(work, ABI_OP_LOAD_STRING, 0, node->text);
	case EXPRESSION_NAME:
		return translate_name(work, node);
	case EXPRESSION_CALL:
		return translate_call(work, node);
	case EXPRESSION_PLUS:
		return translate(work, node->operands[0]);
	case EXPRESSION_NEGATE:
		return term_unary(arena, ABI_OP_NEGATE, translate(work, node->operands[0]));
	case EXPRESSION_NOT:
		return term_unary(arena, ABI_OP_NOT, translate(work, node->operands[0]));
	case EXPRESSION_COMPLEMENT:
		return term_with_number(arena, ABI_OP_BIT_XOR, translate(work, node->operands[0]),
					UINT64_MAX);
	case EXPRESSION_MULTIPLY ... EXPRESSION_OR:
		return translate_binary(work, node);
	default:
		return impossible(work, "a cast, pointer, member, index or ?: in 'if'");
	}
}

bool upstream_constant(const struct rule *rule, const struct expression *node, uint64_t *value)
{
	struct translation work = { .rule = rule };
	const struct term *term = translate(&work, node);
	bool is_number = term_is_number(term);

	if (is_number)
		*value = term->operand;
	arena_free(&work.arena);
	return is_number;
}

static void put_byte(struct translation *work, unsigned byte)
{
	vector_push(&work->enabler->bytecode, (uint8_t)byte);
}

static void require(struct translation *work, bool holds, const char *obstacle)
{
	if (!holds && !work->obstacle)
		work->obstacle = obstacle;
}

static void emit_field(struct translation *work, const char *name, enum upstream_use use)
{
	uint16_t offset = (uint16_t)work->enabler->bytecode.count;

	bytecode_append(&work->relocations, &offset, sizeof(offset));
	bytecode_append(&work->relocations, name, strlen(name) + 1);
	bytecode_append(&work->enabler->bytecode, (uint8_t[]){ UPSTREAM_OP_LOAD_FIELD, 0, 0 }, 3);
	vector_push(&work->enabler->fields, (struct upstream_field){ xstrdup(name), use });
}

/* As in our own evaluator, a backslash escapes only in a text with a star. */
static void emit_literal(struct translation *work, const char *text)
{
	bool is_pattern = strchr(text, '*');

	put_byte(work, is_pattern ? UPSTREAM_OP_LOAD_PATTERN : ABI_OP_LOAD_STRING);
	for (; *text; text++) {
		if (*text == '*' && text[1] == '*')
			continue; /* upstream takes stars only one at a time */
		if (*text == '\\') {
			put_byte(work, '\\');
			text += is_pattern && text[1];
		}
		put_byte(work, (uint8_t)*text);
	}
	put_byte(work, '\0');
}

static enum upstream_use type_of(const struct term *term)
{
	if (term->opcode == OP_FIELD)
		return (enum upstream_use)term->operand;
	return term->opcode == ABI_OP_LOAD_STRING ? UPSTREAM_AS_STRING : UPSTREAM_AS_NUMBER;
}

static void emit(struct translation *work, const struct term *term, enum upstream_use use,
		 unsigned depth);

static void emit_binary(struct translation *work, enum abi_opcode opcode, const struct term *left,
			const struct term *right, unsigned depth)
{
	bool is_equality = opcode == ABI_OP_EQUAL || opcode == ABI_OP_NOT_EQUAL;
	bool is_shift = opcode == ABI_OP_SHIFT_LEFT || opcode == ABI_OP_SHIFT_RIGHT;
	enum upstream_use use =
		type_of(left) == UPSTREAM_AS_EITHER ? type_of(right) : type_of(left);

	require(work, !is_shift || (term_is_number(right) && right->operand < WORD_BITS),
		"a shift by other than 0 to 63");
	require(work, left->opcode != ABI_OP_LOAD_STRING || right->opcode != ABI_OP_LOAD_STRING,
		"comparing two literals");
	emit(work, left, is_equality ? use : UPSTREAM_AS_NUMBER, depth);
	emit(work, right, is_equality ? use : UPSTREAM_AS_NUMBER, depth + 1);
	put_byte(work, opcode);
}

static void emit_logic(struct translation *work, const struct term *term, unsigned depth)
{
	bytecode_t *code = &work->enabler->bytecode;
	size_t target;

	emit(work, term->inputs[0], UPSTREAM_AS_NUMBER, depth);
	bytecode_append(code, (uint8_t[]){ (uint8_t)term->opcode, 0, 0 }, 3);
	target = code->count - sizeof(uint16_t);
	emit(work, term->inputs[1], UPSTREAM_AS_NUMBER, depth);
	memcpy(code->items + target, &(uint16_t){ (uint16_t)code->count }, sizeof(uint16_t));
}

/* `depth` is that of the stack with the term's value on it. */
static void emit(struct translation *work, const struct term *term, enum upstream_use use,
		 unsigned depth)
{
	static const struct term zero = { .opcode = ABI_OP_LOAD_NUMBER };

	require(work, term->opcode != ABI_OP_FAIL, term->text);
	require(work, depth <= UPSTREAM_MAX_DEPTH, "so deep an 'if'");
	require(work, type_of(term) == use || type_of(term) == UPSTREAM_AS_EITHER,
		"a string as a number");
	if (term->opcode == OP_FIELD) {
		emit_field(work, term->text, use);
	} else if (term->opcode == ABI_OP_LOAD_STRING) {
		emit_literal(work, term->text);
	} else if (term_is_number(term)) {
		put_byte(work, term->opcode);
		bytecode_append(&work->enabler->bytecode, &term->operand, sizeof(term->operand));
	} else if (term->opcode == ABI_OP_NEGATE) {
		emit(work, term->inputs[0], UPSTREAM_AS_NUMBER, depth);
		put_byte(work, term->opcode);
	} else if (term->opcode == ABI_OP_NOT) {
		/* Upstream's own NOT keeps its operand's type, which its && and || then reject. */
		emit_binary(work, ABI_OP_EQUAL, &zero, term->inputs[0], depth);
	} else if (term->opcode == ABI_OP_AND || term->opcode == ABI_OP_OR) {
		emit_logic(work, term, depth);
	} else if (term->opcode >= ABI_OP_SHIFT_RIGHT && term->opcode <= ABI_OP_LESS_EQUAL) {
		emit_binary(work, term->opcode, term->inputs[0], term->inputs[1], depth);
	} else {
		require(work, false, "arithmetic on a field");
	}
}

static void add_enabler(struct translation *work, struct upstream_rule *result)
{
	const struct term *test = term_truth(&work->arena, translate(work, work->rule->filter));
	struct upstream_enabler *enabler;

	if (term_is_number(test) && !test->operand)
		return;
	enabler = vector_push(
		&result->enablers,
		(struct upstream_enabler){ .loglevel = work->uses_loglevel ? work->loglevel : -1 });
	if (term_is_number(test))
		return;
	work->enabler = enabler;
	emit(work, test, UPSTREAM_AS_NUMBER, 1);
	put_byte(work, ABI_OP_RETURN);
	enabler->relocations = (uint32_t)enabler->bytecode.count;
	bytecode_append(&enabler->bytecode, work->relocations.items, work->relocations.count);
	vector_free(&work->relocations);
	require(work, enabler->bytecode.count <= MAX_BYTECODE, "so long an 'if'");
}

/* Upstream has no filter on log levels, but an enabler can be for just one. */
static const char *compile_filter(const struct rule *rule, struct upstream_rule *result)
{
	struct translation work = { .rule = rule };

	do
		add_enabler(&work, result);
	while (work.uses_loglevel && ++work.loglevel < LOGLEVEL_COUNT);
	arena_free(&work.arena);
	return work.obstacle;
}

static bool is_plain_byte(char byte)
{
	return !strchr("?[\\", byte);
}

/* Upstream's only wildcard is the star, which stands in here for the rest from any other on. */
static void compile_pattern(const struct place *place, char pattern[TALLY_ABI_NAME_SIZE])
{
	char *glob = place->provider.text
			     ? xasprintf("%s:%s", place->provider.text, place->name.text)
			     : xstrdup(place->name.text);
	size_t length = 0;

	for (const char *at = glob; *at; at++) {
		bool is_last = !is_plain_byte(*at) || length == TALLY_ABI_NAME_SIZE - 2;
		char byte = (char)(is_last ? '*' : *at);

		if (byte != '*' || !length || pattern[length - 1] != '*')
			pattern[length++] = byte;
		if (is_last)
			break;
	}
	free(glob);
}

void upstream_compile(const struct rule *rule, struct upstream_rule *result)
{
	static const char *const actions[] = { [RULE_SUM] = "'sum'",
					       [RULE_HIST] = "'hist'",
					       [RULE_TIME] = "'time'",
					       [RULE_TIME_TO] = "'time'" };

	*result = (struct upstream_rule){ .obstacle = rule->labels.count > 1
							      ? "'by'"
							      : actions[rule->action] };
	compile_pattern(&rule->place, result->pattern);
	if (rule->filter && !result->obstacle)
		result->obstacle = compile_filter(rule, result);
	if (rule->filter && !result->obstacle)
		return;
	upstream_free(result);
	vector_push(&result->enablers, (struct upstream_enabler){ .loglevel = -1 });
}

void upstream_free(struct upstream_rule *compiled)
{
	vector_each(enabler, &compiled->enablers) {
		vector_each(field, &enabler->fields)
			free(field->name);
		vector_free(&enabler->fields);
		vector_free(&enabler->bytecode);
	}
	vector_free(&compiled->enablers);
}
