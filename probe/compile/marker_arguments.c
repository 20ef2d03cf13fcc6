/* The arguments of SDT markers. */
#include "abi/arch/registers.h"
#include "abi/operand.h"
#include "probe/arch/convention.h"
#include "probe/compile/nodes.h"

static const struct term *add(struct arena *arena, const struct term *a, const struct term *b)
{
	return a ? term_binary(arena, ABI_OP_ADD, a, b) : b;
}

static const struct term *symbol_term(struct compilation *compilation,
				      const struct abi_operand_symbol *name, struct span span)
{
	struct site_module *module = compilation->site->module;
	const Elf64_Phdr *tls = module_segment(module->module, PT_TLS);
	const Elf64_Sym *symbol;
	const char *obstacle = site_module_find_data(module, name->name, name->length, &symbol);

	if (!obstacle && name->thread_local_offset && !tls)
		obstacle = "is not among the module's thread-local variables";
	if (obstacle)
		return term_unavailable(compilation, span, "this argument is in %.*s, which %s",
					(int)name->length, name->name, obstacle);
	if (name->thread_local_offset)
		return term_number(compilation->arena,
				   convention_thread_block_offset(tls) + symbol->st_value);
	return term_leaf(compilation->arena, ABI_OP_LOAD_ADDRESS, symbol->st_value);
}

static const struct term *index_term(struct compilation *compilation,
				     const struct abi_operand *operand)
{
	const struct term *index = term_scope_register(compilation, operand->index);

	if (operand->flags & (ABI_OPERAND_INT_INDEX | ABI_OPERAND_UNSIGNED_INDEX))
		index = term_extend(compilation->arena, index, 32,
				    operand->flags & ABI_OPERAND_INT_INDEX);
	return term_with_number(compilation->arena, ABI_OP_MULTIPLY, index, operand->scale);
}

static const struct term *displacement(struct compilation *compilation,
				       const struct abi_operand *operand,
				       const struct abi_operand_symbol *symbol, struct span span)
{
	struct arena *arena = compilation->arena;
	const struct term *sum =
		add(arena, symbol->name ? symbol_term(compilation, symbol, span) : NULL,
		    term_number(arena, (uint64_t)operand->offset));

	return symbol->low_bits ? term_extend(arena, sum, symbol->low_bits, false) : sum;
}

/* A constant's value, or the address of what is in memory. */
static const struct term *sum_of_parts(struct compilation *compilation,
				       const struct abi_operand *operand,
				       const struct abi_operand_symbol *symbol, struct span span)
{
	struct arena *arena = compilation->arena;
	const struct term *sum = NULL;

	if (operand->flags & ABI_OPERAND_THREAD)
		sum = term_leaf(arena, ABI_OP_LOAD_THREAD_POINTER, 0);
	if (operand->kind == ABI_OPERAND_MEMORY && operand->base != ABI_NO_REGISTER)
		sum = add(arena, sum, term_scope_register(compilation, operand->base));
	if (operand->kind == ABI_OPERAND_MEMORY && operand->index != ABI_NO_REGISTER)
		sum = add(arena, sum, index_term(compilation, operand));
	return add(arena, sum, displacement(compilation, operand, symbol, span));
}

static struct value operand_value(struct compilation *compilation,
				  const struct abi_operand *operand,
				  const struct abi_operand_symbol *symbol, struct span span)
{
	struct value_type type = {
		.kind = operand->flags & ABI_OPERAND_FLOAT ? VALUE_FLOAT : VALUE_INTEGER,
		.size = operand->size,
		.is_signed = operand->flags & ABI_OPERAND_SIGNED,
	};

	if (type.kind == VALUE_FLOAT)
		return (struct value){ .type = type };
	if (operand->kind == ABI_OPERAND_REGISTER && operand->base >= ABI_REGISTER_COUNT)
		return value_computed(
			compilation, type,
			term_unavailable(
				compilation, span,
				"this argument is in a floating-point or vector register"));
	switch (operand->kind) {
	case ABI_OPERAND_REGISTER:
		return value_computed(
			compilation, type,
			term_with_number(compilation->arena, ABI_OP_SHIFT_RIGHT,
					 term_scope_register(compilation, operand->base),
					 operand->shift));
	case ABI_OPERAND_CONSTANT:
		return value_computed(compilation, type,
				      sum_of_parts(compilation, operand, symbol, span));
	case ABI_OPERAND_MEMORY:
		return (struct value){ .type = type,
				       .home = VALUE_IN_MEMORY,
				       .term = sum_of_parts(compilation, operand, symbol, span) };
	default:
		return value_computed(
			compilation, TYPE_LONG,
			term_unavailable(compilation, span,
					 "this argument's operand is not understood: %s",
					 compilation->site->arguments));
	}
}

struct value compile_marker_argument(struct compilation *compilation, unsigned position,
				     struct span span)
{
	const char *cursor = compilation->site->arguments;
	struct abi_operand_symbol symbol;
	struct abi_operand operand;
	unsigned count = 0;

	while (abi_operand_next(&cursor, &operand, &symbol))
		if (count++ == position)
			return operand_value(compilation, &operand, &symbol, span);
	if (!count)
		return value_mistake(compilation, span, "the marker has no arguments");
	return value_mistake(compilation, span, "the marker's last argument is arg%u", count - 1);
}
