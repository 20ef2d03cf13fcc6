#include "probe/compile/needs.h"

#include <string.h>

#include "probe/arch/convention.h"
#include "probe/compile/builtins.h"
#include "probe/rule/loglevel.h"

static void add_name(const struct rule *rule, const struct expression *node,
		     struct rule_needs *needs)
{
	bool at_call = rule->place.kind == PLACE_ENTRY || rule->place.kind == PLACE_RETURN;
	unsigned position;

	/* Any other name may be that of a field, and a string. */
	if (rule->place.kind == PLACE_TRACEPOINT) {
		needs->follows_pointers |= strcmp(node->text, LOGLEVEL_NAME) != 0 &&
					   loglevel_from_name(node->text) < 0;
		return;
	}
	switch (builtin_named(rule, node, &position)) {
	case BUILTIN_NONE:
		/* A variable may be a reference, or an array of characters. */
		needs->names = needs->parameters = needs->follows_pointers = true;
		break;
	case BUILTIN_ARGUMENT:
		needs->parameters = true;
		needs->reads_memory |= !at_call || position >= CONVENTION_REGISTER_ARGUMENTS;
		break;
	case BUILTIN_RETVAL:
		needs->result = true;
		break;
	case BUILTIN_USER_CALLER:
		needs->frames = true;
		/* fall through */
	case BUILTIN_CALLER:
		needs->symbols = true;
		/* fall through */
	case BUILTIN_COMM:
		needs->reads_memory = true;
		break;
	default:
		break;
	}
}

static void add_expression(const struct rule *rule, const struct expression *node,
			   struct rule_needs *needs)
{
	if (!node)
		return;
	switch (node->kind) {
	case EXPRESSION_NAME:
		add_name(rule, node, needs);
		break;
	case EXPRESSION_CALL:
		*(strcmp(node->text, "sym") == 0 ? &needs->symbols : &needs->follows_pointers) =
			true;
		break;
	case EXPRESSION_STRING:
		needs->reads_memory = true;
		break;
	case EXPRESSION_CAST:
		needs->names |= node->type.name != NULL;
		break;
	case EXPRESSION_MEMBER:
		needs->names = true;
		/* fall through */
	case EXPRESSION_INDEX:
	case EXPRESSION_DEREFERENCE:
		needs->follows_pointers = true;
		break;
	default:
		break;
	}
	for (unsigned i = 0; i < node->operand_count; i++)
		add_expression(rule, node->operands[i], needs);
}

struct rule_needs rule_needs(const struct rule *rule)
{
	struct rule_needs needs = { 0 };

	add_expression(rule, rule->filter, &needs);
	add_expression(rule, rule->amount, &needs);
	vector_each(label, &rule->labels)
		add_expression(rule, label->value, &needs);
	needs.reads_memory |= needs.follows_pointers;
	needs.spans = rule->action == RULE_TIME || rule->action == RULE_TIME_TO || needs.result ||
		      (rule->place.kind == PLACE_RETURN && needs.parameters);
	return needs;
}
