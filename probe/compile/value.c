#include "probe/compile/value.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>

#include "abi/arch/registers.h"
#include "probe/arch/convention.h"

static void record(struct compilation *compilation, enum compile_outcome outcome, struct span span,
		   const char *format, va_list arguments)
{
	struct compile_report *report = compilation->report;

	if (outcome <= report->outcome)
		return;
	report->outcome = outcome;
	report->span = span;
	vsnprintf(report->problem.text, sizeof(report->problem.text), format, arguments);
}

struct value value_mistake(struct compilation *compilation, struct span span, const char *format,
			   ...)
{
	va_list arguments;

	va_start(arguments, format);
	record(compilation, COMPILE_MISTAKE, span, format, arguments);
	va_end(arguments);
	return UNKNOWN_VALUE;
}

const struct term *term_unavailable(struct compilation *compilation, struct span span,
				    const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	record(compilation, COMPILE_UNAVAILABLE, span, format, arguments);
	va_end(arguments);
	return term_leaf(compilation->arena, ABI_OP_FAIL, 0);
}

struct value value_debug_failure(struct compilation *compilation, struct span span, int err,
				 const struct error *error)
{
	if (err != -EBADMSG)
		return value_mistake(compilation, span, "%s", error->text);
	compilation->report->outcome = COMPILE_DAMAGED;
	compilation->report->problem = *error;
	return UNKNOWN_VALUE;
}

struct value_type type_from_debug(const struct debug_type *debug)
{
	static const enum value_kind kinds[] = {
		[DEBUG_TYPE_VOID] = VALUE_VOID,		[DEBUG_TYPE_INTEGER] = VALUE_INTEGER,
		[DEBUG_TYPE_BOOL] = VALUE_BOOL,		[DEBUG_TYPE_ENUM] = VALUE_INTEGER,
		[DEBUG_TYPE_FLOAT] = VALUE_FLOAT,	[DEBUG_TYPE_POINTER] = VALUE_POINTER,
		[DEBUG_TYPE_REFERENCE] = VALUE_POINTER, [DEBUG_TYPE_ARRAY] = VALUE_ARRAY,
		[DEBUG_TYPE_STRUCT] = VALUE_RECORD,	[DEBUG_TYPE_UNION] = VALUE_RECORD,
		[DEBUG_TYPE_FUNCTION] = VALUE_OTHER,	[DEBUG_TYPE_OTHER] = VALUE_OTHER,
	};
	struct value_type type = {
		.kind = kinds[debug->kind],
		.size = debug->size,
		.is_signed = debug->is_signed,
		.is_character = debug->is_character && debug->size == 1,
		.debug = debug,
	};

	if (type.kind == VALUE_POINTER)
		type.size = sizeof(uint64_t);
	else if (type.kind <= VALUE_BOOL && (!type.size || type.size > sizeof(uint64_t)))
		type.kind = VALUE_OTHER;
	return type;
}

struct value_type type_pointer_to(struct compilation *compilation, struct value_type target)
{
	return (struct value_type){
		.kind = VALUE_POINTER,
		.size = sizeof(uint64_t),
		.target = arena_copy(compilation->arena, &target, sizeof(target)),
	};
}

struct value_type type_target(struct value_type pointer_or_array)
{
	if (pointer_or_array.target)
		return *pointer_or_array.target;

	const struct debug_type *target = debug_type_target(pointer_or_array.debug);

	return target ? type_from_debug(target) : (struct value_type){ .kind = VALUE_VOID };
}

struct value value_computed(struct compilation *compilation, struct value_type type,
			    const struct term *word)
{
	return (struct value){
		.type = type,
		.term = term_extend(compilation->arena, word, 8 * (unsigned)type.size,
				    type.is_signed),
	};
}

const struct term *term_scope_register(struct compilation *compilation, uint64_t number)
{
	bool from_entry =
		compilation->site->kind == SITE_EXIT && number != ABI_REGISTER_STACK_POINTER;

	compilation->report->needs_entry |= from_entry;
	return term_leaf(compilation->arena,
			 from_entry ? ABI_OP_LOAD_ENTRY_REGISTER : ABI_OP_LOAD_REGISTER, number);
}

/* Applies one operation to a stack of terms, and gives the new top. */
static const struct term **translate(struct compilation *compilation, const struct debug_op *op,
				     bool is_result, const struct term **top)
{
	static const enum abi_opcode binary[] = {
		[DEBUG_OP_ADD] = ABI_OP_ADD,
		[DEBUG_OP_SUBTRACT] = ABI_OP_SUBTRACT,
		[DEBUG_OP_MULTIPLY] = ABI_OP_MULTIPLY,
		[DEBUG_OP_AND] = ABI_OP_BIT_AND,
		[DEBUG_OP_OR] = ABI_OP_BIT_OR,
		[DEBUG_OP_XOR] = ABI_OP_BIT_XOR,
		[DEBUG_OP_SHIFT_LEFT] = ABI_OP_SHIFT_LEFT,
		[DEBUG_OP_SHIFT_RIGHT] = ABI_OP_SHIFT_RIGHT,
		[DEBUG_OP_SHIFT_RIGHT_SIGNED] = ABI_OP_SHIFT_RIGHT_SIGNED,
	};
	struct arena *arena = compilation->arena;

	switch (op->code) {
	case DEBUG_OP_CONSTANT:
		top[1] = term_number(arena, op->operand);
		return top + 1;
	case DEBUG_OP_ADDRESS:
		top[1] = term_leaf(arena, ABI_OP_LOAD_ADDRESS, op->operand);
		return top + 1;
	case DEBUG_OP_REGISTER:
		top[1] = is_result && convention_returns_in(op->operand)
				 ? term_leaf(arena, ABI_OP_LOAD_REGISTER, op->operand)
				 : term_scope_register(compilation, op->operand);
		return top + 1;
	case DEBUG_OP_LOAD:
		*top = term_read(arena, *top, (unsigned)op->operand);
		return top;
	case DEBUG_OP_NEGATE:
		*top = term_unary(arena, ABI_OP_NEGATE, *top);
		return top;
	case DEBUG_OP_NOT:
		*top = term_with_number(arena, ABI_OP_BIT_XOR, *top, UINT64_MAX);
		return top;
	default:
		top[-1] = term_binary(arena, binary[op->code], top[-1], top[0]);
		return top - 1;
	}
}

/* Finds `size` bytes of a variable: the value comes back in memory, or as their raw word. */
static struct value locate(struct compilation *compilation, struct value value, uint64_t size)
{
	struct site_module *module = compilation->site->module;
	const struct term *stack[DEBUG_MAX_OPS + 1] = { 0 }, **top = stack;
	struct debug_location location;
	struct debug_info *info;
	struct error error;
	int err = site_debug_info(module, &info, &error);

	if (!err)
		err = debug_variable_locate(info, value.variable, value.offset, size, &location,
					    &error);
	if (err == -ENODATA || err == -ENOTSUP) {
		value.home = VALUE_IN_MEMORY;
		value.term = term_unavailable(compilation, value.span, "%s", error.text);
		return value;
	}
	if (err)
		return value_debug_failure(compilation, value.span, err, &error);
	for (unsigned i = 0; i < location.count; i++)
		top = translate(compilation, &location.ops[i],
				value.variable->kind == DEBUG_VARIABLE_RESULT, top);
	value.home = location.in_memory ? VALUE_IN_MEMORY : VALUE_COMPUTED;
	value.term = *top;
	return value;
}

const struct term *value_address(struct compilation *compilation, struct value value)
{
	if (value.home == VALUE_COMPUTED || value.bit_size) {
		value_mistake(compilation, value.span, "%.*s has no address",
			      SOURCE_OF(compilation, value));
		return NULL;
	}
	if (value.home == VALUE_IN_VARIABLE)
		value = locate(compilation, value, value.type.size ?: 1);
	if (value_is_unknown(value) || value.home == VALUE_IN_MEMORY)
		return value.term;
	return term_unavailable(compilation, value.span, "%.*s is not kept in memory here",
				SOURCE_OF(compilation, value));
}

/* C gives a bit-field the type int if that holds all its values. */
static struct value extract_bits(struct compilation *compilation, struct value field)
{
	struct arena *arena = compilation->arena;
	const struct term *bits =
		term_with_number(arena, ABI_OP_SHIFT_RIGHT, field.term, field.bit_offset);
	struct value_type type = field.type;

	if (type.kind == VALUE_INTEGER && field.bit_size <= 32) {
		type = TYPE_INT;
		type.is_signed = field.type.is_signed || field.bit_size < 32;
	}
	return value_computed(compilation, type,
			      term_extend(arena, bits, field.bit_size, field.type.is_signed));
}

static struct value read_word(struct compilation *compilation, struct value value)
{
	uint64_t size = value.bit_size ? (value.bit_offset + (uint64_t)value.bit_size + 7) / 8
				       : value.type.size;

	if (size > sizeof(uint64_t))
		return value_mistake(compilation, value.span,
				     "%.*s is spread over more than 8 bytes",
				     SOURCE_OF(compilation, value));
	if (value.home == VALUE_IN_VARIABLE)
		value = locate(compilation, value, size);
	if (value_is_unknown(value))
		return value;
	if (value.home == VALUE_IN_MEMORY)
		value.term = term_read(compilation->arena, value.term, (unsigned)size);
	return value.bit_size ? extract_bits(compilation, value)
			      : value_computed(compilation, value.type, value.term);
}

static struct value decay(struct compilation *compilation, struct value array)
{
	const struct term *address = value_address(compilation, array);

	if (!address)
		return UNKNOWN_VALUE;
	return value_computed(compilation, type_pointer_to(compilation, type_target(array.type)),
			      address);
}

static struct value refuse(struct compilation *compilation, struct value value)
{
	static const char *const reasons[] = {
		[VALUE_STRING] = "is a string, which can only be compared or be a label",
		[VALUE_RECORD] = "is a whole struct or union; name one of its members",
		[VALUE_FLOAT] = "is a floating-point number, and rules have only integers",
		[VALUE_VOID] = "has the type void, so it has no value",
		[VALUE_OTHER] = "has a type that rules cannot read",
	};

	return value_mistake(compilation, value.span, "%.*s %s", SOURCE_OF(compilation, value),
			     reasons[value.type.kind]);
}

struct value value_load(struct compilation *compilation, struct value value)
{
	if (value.type.kind > VALUE_ARRAY)
		return refuse(compilation, value);
	if (value_is_unknown(value) || value.home == VALUE_COMPUTED)
		return value;

	struct value loaded = value.type.kind == VALUE_ARRAY ? decay(compilation, value)
							     : read_word(compilation, value);

	loaded.span = value.span;
	loaded.is_positional = value.is_positional;
	loaded.is_untyped = value.is_untyped;
	return loaded;
}

struct value value_scalar(struct compilation *compilation, struct value value)
{
	return value.type.kind == VALUE_STRING ? refuse(compilation, value)
					       : value_load(compilation, value);
}

struct value value_integer(struct compilation *compilation, struct value value)
{
	value = value_scalar(compilation, value);
	if (value.type.kind == VALUE_POINTER || value.type.kind == VALUE_SYMBOL)
		value.type = value.is_positional ? TYPE_LONG : TYPE_UNSIGNED_LONG;
	else if (!value_is_unknown(value) && value.type.size < TYPE_INT.size)
		value.type = TYPE_INT;
	return value;
}

struct value value_follow_reference(struct compilation *compilation, struct value value)
{
	if (!value.type.debug || value.type.debug->kind != DEBUG_TYPE_REFERENCE)
		return value;
	value = value_load(compilation, value);
	if (value_is_unknown(value))
		return value;
	return (struct value){
		.type = type_target(value.type),
		.home = VALUE_IN_MEMORY,
		.term = value.term,
	};
}
