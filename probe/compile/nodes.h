/* From the nodes of an expression to values: what the files of this folder ask of one another. */
#pragma once

#include "probe/compile/value.h"

struct value compile_value(struct compilation *compilation, const struct expression *node);

/* names.c */
struct value compile_name(struct compilation *compilation, const struct expression *node);

/* marker_arguments.c */
struct value compile_marker_argument(struct compilation *compilation, unsigned position,
				     struct span span);

/* fields.c. The first gives false if the name is neither a field nor to do with log levels. */
bool compile_field(struct compilation *compilation, const struct expression *node,
		   struct value *value);
struct value refuse_missing_field(struct compilation *compilation, const struct expression *node);

/* callers.c */
struct value compile_caller(struct compilation *compilation, struct span span, bool user);

/* access.c */
struct value compile_dereference(struct compilation *compilation, struct value pointer);
struct value compile_address(struct compilation *compilation, struct value value);
struct value compile_member(struct compilation *compilation, const struct expression *node,
			    struct value whole);
struct value compile_index(struct compilation *compilation, struct value array, struct value index);
struct value compile_cast(struct compilation *compilation, const struct type_name *name,
			  struct value value);

/* operators.c */
struct value compile_unary(struct compilation *compilation, enum expression_kind kind,
			   struct value a);
struct value compile_binary(struct compilation *compilation, enum expression_kind kind,
			    struct value a, struct value b);
struct value compile_conditional(struct compilation *compilation, struct value condition,
				 struct value a, struct value b);

/* strings.c */
bool value_is_text(struct value value);
struct value value_string(struct compilation *compilation, struct value value);
bool values_compare_as_text(struct value a, struct value b);
struct value compile_literal(struct compilation *compilation, const struct expression *node);
struct value compile_call(struct compilation *compilation, const struct expression *node);
struct value compile_string_equality(struct compilation *compilation, struct value a,
				     struct value b);
