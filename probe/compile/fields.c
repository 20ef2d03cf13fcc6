/* The fields and the log level of an LTTng-UST tracepoint. The runtime puts fields in registers. */
#include <string.h>

#include "probe/compile/nodes.h"
#include "probe/rule/loglevel.h"
#include "util/text.h"

static struct value constant(struct compilation *compilation, int number)
{
	return value_computed(compilation, TYPE_INT,
			      term_number(compilation->arena, (uint64_t)number));
}

static struct value load_field(struct compilation *compilation, struct value_type type,
			       const struct tracepoint_field *field, struct span span)
{
	struct abi_fields *fields = &compilation->report->fields;
	uint16_t source =
		(uint16_t)(field->word | (field->kind == FIELD_TEXT ? ABI_FIELD_TEXT : 0));
	uint16_t number = 0;

	while (number < fields->count && fields->sources[number] != source)
		number++;
	if (number == ABI_MAX_FIELDS)
		return value_mistake(compilation, span, "a rule can use at most %d fields",
				     ABI_MAX_FIELDS);
	if (number == fields->count)
		fields->sources[fields->count++] = source;
	return value_computed(compilation, type,
			      term_leaf(compilation->arena, ABI_OP_LOAD_REGISTER, number));
}

static struct value field_value(struct compilation *compilation,
				const struct tracepoint_field *field, struct span span)
{
	struct value_type integer = { .kind = VALUE_INTEGER,
				      .size = field->size,
				      .is_signed = field->is_signed };

	switch (field->kind) {
	case FIELD_INTEGER:
		return load_field(compilation, integer, field, span);
	case FIELD_STRING:
	case FIELD_TEXT:
		return load_field(compilation, TYPE_STRING, field, span);
	case FIELD_FLOAT:
		return (struct value){ .type.kind = VALUE_FLOAT };
	default:
		return value_mistake(compilation, span,
				     "%s is an array that is not text, which rules cannot read",
				     field->name);
	}
}

bool compile_field(struct compilation *compilation, const struct expression *node,
		   struct value *value)
{
	const struct tracepoint *tracepoint = compilation->site->tracepoint;

	if (strcmp(node->text, LOGLEVEL_NAME) == 0) {
		*value = constant(compilation, tracepoint->loglevel);
		return true;
	}
	vector_each(field, &tracepoint->fields) {
		if (strcmp(field->name, node->text) == 0) {
			*value = field_value(compilation, field, node->span);
			return true;
		}
	}
	if (loglevel_from_name(node->text) < 0)
		return false;
	*value = constant(compilation, loglevel_from_name(node->text));
	return true;
}

struct value refuse_missing_field(struct compilation *compilation, const struct expression *node)
{
	const struct tracepoint *tracepoint = compilation->site->tracepoint;
	struct near_names near = { .wanted = node->text };

	if (tracepoint->fields_refusal)
		return value_mistake(compilation, node->span, "its fields cannot be read, as %s",
				     tracepoint->fields_refusal);
	near_names_offer(&near, LOGLEVEL_NAME);
	vector_each(field, &tracepoint->fields)
		near_names_offer(&near, field->name);
	for (int level = 0; level < LOGLEVEL_COUNT; level++)
		near_names_offer(&near, loglevel_name(level));

	char *hint = near_names_hint(&near);

	value_mistake(compilation, node->span, "it has no field %s%s", node->text, hint);
	free(hint);
	return UNKNOWN_VALUE;
}
