/* What the names in an expression mean at a site. */
#include <errno.h>

#include "abi/arch/registers.h"
#include "probe/arch/convention.h"
#include "probe/compile/builtins.h"
#include "probe/compile/nodes.h"

/* An error is a negative errno, so it is at most this many bits below zero. */
#define ERROR_BITS 12

static struct value variable_value(struct compilation *compilation,
				   const struct debug_variable *variable, struct span span)
{
	return (struct value){
		.type = type_from_debug(variable->type),
		.span = span,
		.home = VALUE_IN_VARIABLE,
		.variable = arena_copy(compilation->arena, variable, sizeof(*variable)),
	};
}

static struct value compile_variable(struct compilation *compilation, const struct expression *node)
{
	const struct expression_site *site = compilation->site;
	struct debug_variable variable;
	struct debug_info *info;
	struct error error;
	int err = site_debug_info(site->module, &info, &error);

	if (err)
		error_set(&error, err, "%s would have to be a variable, but %s", node->text,
			  error.text);
	else
		err = debug_find_variable(info, &site->scope, node->text, &variable, &error);
	if (err == -ENOENT) {
		char *hint = builtin_hint(node->text);

		error_set(&error, err, "%s%s", error.text, hint);
		free(hint);
	}
	if (err)
		return value_debug_failure(compilation, node->span, err, &error);
	if (site->kind == SITE_EXIT && variable.kind == DEBUG_VARIABLE_LOCAL)
		return value_mistake(
			compilation, node->span,
			"%s is a local variable, which is gone when its function returns",
			node->text);
	return value_follow_reference(compilation,
				      variable_value(compilation, &variable, node->span));
}

static struct value untyped(enum value_home home, const struct term *term)
{
	return (struct value){ .type = TYPE_LONG, .home = home, .term = term, .is_untyped = true };
}

static struct value conventional_argument(struct compilation *compilation, unsigned position)
{
	if (position < CONVENTION_REGISTER_ARGUMENTS)
		return untyped(
			VALUE_COMPUTED,
			term_scope_register(compilation, convention_argument_register(position)));

	const struct term *stack = term_scope_register(compilation, ABI_REGISTER_STACK_POINTER);
	uint64_t offset = sizeof(uint64_t) * (position - CONVENTION_REGISTER_ARGUMENTS);

	return untyped(VALUE_IN_MEMORY, term_with_number(compilation->arena, ABI_OP_ADD, stack,
							 CONVENTION_CALL_FRAME_SIZE + offset));
}

static struct value compile_argument(struct compilation *compilation, unsigned position,
				     struct span span)
{
	const struct expression_site *site = compilation->site;
	struct debug_variable parameter;
	struct debug_info *info;
	struct error error;

	if (site->kind == SITE_MARKER)
		return compile_marker_argument(compilation, position, span);
	if (site->goes_by_convention)
		return conventional_argument(compilation, position);

	int err = site_debug_info(site->module, &info, &error);

	if (err && !site_is_at_call(site))
		error_set(&error, err, "arguments move once their function runs, and %s",
			  error.text);
	if (!err)
		err = debug_find_parameter(info, &site->scope, position, &parameter, &error);
	if (!err)
		return variable_value(compilation, &parameter, span);
	if (site_is_at_call(site) && (err == -ENOENT || err == -ESTALE))
		return conventional_argument(compilation, position);
	return value_debug_failure(compilation, span, err, &error);
}

static struct value compile_result(struct compilation *compilation, struct span span)
{
	const struct expression_site *site = compilation->site;
	struct arena *arena = compilation->arena;
	struct debug_variable result;
	struct debug_info *info;
	struct error error;
	int err = site->goes_by_convention ? -ENOENT : site_debug_info(site->module, &info, &error);

	if (!err)
		err = debug_find_result(info, &site->scope, &result, &error);
	if (!err)
		return variable_value(compilation, &result, span);
	if (err != -ENOENT && err != -ESTALE)
		return value_debug_failure(compilation, span, err, &error);

	/* Most functions that can fail return an int, whose -1 is not meant as four billion. */
	const struct term *word =
		term_leaf(arena, ABI_OP_LOAD_REGISTER, CONVENTION_RESULT_REGISTER);

	return untyped(VALUE_COMPUTED, term_negative_int(arena, word, ERROR_BITS));
}

static struct value compile_at_site(struct compilation *compilation, const struct expression *node,
				    enum builtin builtin, unsigned position)
{
	if (!compilation->site)
		return UNKNOWN_VALUE;
	if (compilation->site->kind == SITE_TRACEPOINT)
		return refuse_missing_field(compilation, node);
	if (builtin == BUILTIN_NONE)
		return compile_variable(compilation, node);

	struct value value = builtin == BUILTIN_ARGUMENT
				     ? compile_argument(compilation, position, node->span)
				     : compile_result(compilation, node->span);

	value.is_positional = true;
	return value;
}

/* The evaluator gives these already extended. */
static struct value leaf(struct compilation *compilation, struct value_type type,
			 enum abi_opcode opcode, uint64_t operand)
{
	return (struct value){ .type = type,
			       .term = term_leaf(compilation->arena, opcode, operand) };
}

struct value compile_name(struct compilation *compilation, const struct expression *node)
{
	unsigned position = 0;
	enum builtin builtin = builtin_named(compilation->rule, node, &position);
	struct value value = UNKNOWN_VALUE;

	/* A field hides a built-in name, so without a site no name is known. */
	if (compilation->rule->place.kind == PLACE_TRACEPOINT && !node->is_builtin &&
	    (!compilation->site || compile_field(compilation, node, &value)))
		return value;
	switch (builtin) {
	case BUILTIN_PID:
		return leaf(compilation, TYPE_INT, ABI_OP_LOAD_PID, 0);
	case BUILTIN_TID:
		return leaf(compilation, TYPE_INT, ABI_OP_LOAD_TID, 0);
	case BUILTIN_CPU:
		return leaf(compilation, TYPE_INT, ABI_OP_LOAD_CPU, 0);
	case BUILTIN_COMM:
		return leaf(compilation, TYPE_STRING, ABI_OP_LOAD_COMM, 0);
	case BUILTIN_NULL:
	case BUILTIN_FALSE:
	case BUILTIN_TRUE:
		return leaf(compilation, TYPE_INT, ABI_OP_LOAD_NUMBER, builtin == BUILTIN_TRUE);
	case BUILTIN_CALLER:
	case BUILTIN_USER_CALLER:
		return compile_caller(compilation, node->span, builtin == BUILTIN_USER_CALLER);
	default:
		return compile_at_site(compilation, node, builtin, position);
	}
}
