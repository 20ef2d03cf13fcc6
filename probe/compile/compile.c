#include "probe/compile/compile.h"

#include <string.h>

#include "probe/compile/needs.h"
#include "probe/compile/nodes.h"

static struct value compile_node(struct compilation *compilation, const struct expression *node)
{
	struct value operands[EXPRESSION_MAX_OPERANDS] = { 0 };

	if (node->kind == EXPRESSION_CALL)
		return compile_call(compilation, node);
	for (unsigned i = 0; i < node->operand_count; i++)
		operands[i] = compile_value(compilation, node->operands[i]);
	switch (node->kind) {
	case EXPRESSION_NUMBER:
		return compile_cast(
			compilation, &node->type,
			(struct value){ .type = TYPE_LONG,
					.term = term_number(compilation->arena, node->number) });
	case EXPRESSION_STRING:
		return compile_literal(compilation, node);
	case EXPRESSION_NAME:
		return compile_name(compilation, node);
	case EXPRESSION_MEMBER:
		return compile_member(compilation, node, operands[0]);
	case EXPRESSION_INDEX:
		return compile_index(compilation, operands[0], operands[1]);
	case EXPRESSION_CAST:
		return compile_cast(compilation, &node->type, operands[0]);
	case EXPRESSION_CONDITIONAL:
		return compile_conditional(compilation, operands[0], operands[1], operands[2]);
	case EXPRESSION_DEREFERENCE:
		return compile_dereference(compilation, operands[0]);
	case EXPRESSION_ADDRESS:
		return compile_address(compilation, operands[0]);
	case EXPRESSION_PLUS ... EXPRESSION_COMPLEMENT:
		return compile_unary(compilation, node->kind, operands[0]);
	default:
		return compile_binary(compilation, node->kind, operands[0], operands[1]);
	}
}

struct value compile_value(struct compilation *compilation, const struct expression *node)
{
	struct value value = compile_node(compilation, node);

	value.span = node->span;
	return value;
}

static enum abi_value_type result_type(struct value_type type)
{
	switch (type.kind) {
	case VALUE_POINTER:
		return ABI_VALUE_POINTER;
	case VALUE_STRING:
		return ABI_VALUE_STRING;
	case VALUE_SYMBOL:
		return ABI_VALUE_SYMBOL;
	default:
		return type.is_signed ? ABI_VALUE_SIGNED : ABI_VALUE_UNSIGNED;
	}
}

static struct abi_program store_program(struct compilation *compilation,
					struct program_store *store, struct value value)
{
	bytecode_t code = { 0 };
	bool added;

	if (!value_is_unknown(value) && !term_emit(value.term, &code))
		value = value_mistake(
			compilation, value.span,
			"this expression is too complex: it can hold at most %d values at once, in 64 KiB of bytecode",
			ABI_BYTECODE_MAX_DEPTH);
	if (value_is_unknown(value))
		term_emit(&(struct term){ .opcode = ABI_OP_FAIL }, &code);

	struct dictionary_entry *entry =
		dictionary_add(&store->programs, code.items, code.count, &added);

	if (added)
		entry->number = table_builder_add_bytes(store->table, code.items, code.count);
	vector_free(&code);
	return (struct abi_program){ (uint32_t)entry->number, (uint16_t)entry->length,
				     (uint16_t)result_type(value.type) };
}

static struct value compile_label(struct compilation *compilation, const struct expression *node)
{
	struct value value = compile_value(compilation, node);

	if (value.type.kind == VALUE_ARRAY && value_is_text(value))
		return value_string(compilation, value);
	return value_load(compilation, value);
}

static struct abi_range store_labels(struct compilation *compilation, struct program_store *store)
{
	struct abi_program programs[ABI_MAX_LABEL_PROGRAMS];
	uint32_t count = 0;
	bool added;

	vector_each(label, &compilation->rule->labels)
		if (label->value)
			programs[count++] = store_program(compilation, store,
							  compile_label(compilation, label->value));
	if (!count)
		return (struct abi_range){ 0 };

	struct dictionary_entry *entry =
		dictionary_add(&store->label_lists, programs, count * sizeof(*programs), &added);

	if (added)
		entry->number = store->table->labels.count;
	for (uint32_t i = 0; added && i < count; i++)
		vector_push(&store->table->labels, programs[i]);
	return (struct abi_range){ (uint32_t)entry->number, count };
}

/* Bytes and the like keep their sign, or lack of it, which promotion would hide. */
static struct value compile_number(struct compilation *compilation, const struct expression *node)
{
	struct value value = value_scalar(compilation, compile_value(compilation, node));

	return value.type.kind >= VALUE_POINTER ? value_integer(compilation, value) : value;
}

static bool is_constant(struct value value, bool truth)
{
	return !value_is_unknown(value) && term_is_number(value.term) &&
	       !!value.term->operand == truth;
}

/* A filter that always passes, as one on a log level may, need not be run. */
static struct abi_program store_filter(struct compilation *compilation, struct program_store *store)
{
	struct value value = compile_number(compilation, compilation->rule->filter);

	return is_constant(value, true) ? (struct abi_program){ 0 }
					: store_program(compilation, store, value);
}

/* One false condition is enough, even if the others make no sense at this site. */
static bool never_holds(struct compilation *compilation, const struct expression *node)
{
	if (node->kind != EXPRESSION_AND)
		return is_constant(compile_number(compilation, node), false);
	return never_holds(compilation, node->operands[0]) ||
	       never_holds(compilation, node->operands[1]);
}

bool rule_never_passes(const struct rule *rule, const struct expression_site *site)
{
	struct compile_report report = { 0 };
	struct arena arena = { 0 };
	bool never =
		rule->filter &&
		never_holds(&(struct compilation){ rule, site, &arena, &report }, rule->filter);

	arena_free(&arena);
	return never;
}

void compile_binding(struct program_store *store, const struct rule *rule,
		     const struct expression_site *site, struct abi_binding *binding,
		     struct compile_report *report)
{
	struct compilation compilation = { rule, site, &store->terms, report };

	report->outcome = COMPILE_DONE;
	report->needs_entry = report->guesses_width = false;
	report->fields = (struct abi_fields){ 0 };
	if (rule->filter)
		binding->filter = store_filter(&compilation, store);
	binding->labels = store_labels(&compilation, store);
	if (rule->amount)
		binding->amount = store_program(&compilation, store,
						compile_number(&compilation, rule->amount));
	if (rule->action == RULE_TIME && site && site->kind == SITE_EXIT) {
		struct value elapsed = { .type = TYPE_UNSIGNED_LONG,
					 .term = term_leaf(&store->terms, ABI_OP_LOAD_ELAPSED, 0) };

		binding->amount = store_program(&compilation, store, elapsed);
		report->needs_entry = true;
	}
	arena_free(&store->terms);
}

void program_store_free(struct program_store *store)
{
	dictionary_free(&store->programs);
	dictionary_free(&store->label_lists);
}

int rule_check(const struct rule *rule, struct error *error)
{
	struct table_builder table = { 0 };
	struct program_store store = { .table = &table };
	struct abi_binding binding = { 0 };
	struct compile_report report;

	compile_binding(&store, rule, NULL, &binding, &report);
	program_store_free(&store);
	table_builder_free(&table);
	if (report.outcome != COMPILE_DONE)
		return rule_error(error, rule, report.span, "%s", report.problem.text);
	if (rule->action == RULE_TIME_TO && rule->place.kind == PLACE_ENTRY &&
	    rule_needs(rule).result)
		return rule_error(error, rule, rule->place.span,
				  "retval is not known at the entry, where this span begins");
	return 0;
}

bool rule_amount_can_be_negative(const struct rule *rule)
{
	struct compile_report report = { 0 };
	struct arena arena = { 0 };
	struct compilation compilation = { rule, NULL, &arena, &report };

	if (!rule->amount)
		return false;

	struct value amount = compile_number(&compilation, rule->amount);
	bool possible = value_is_unknown(amount) ||
			(amount.type.is_signed && term_can_be_negative(amount.term));

	arena_free(&arena);
	return possible;
}
