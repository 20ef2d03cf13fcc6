/* Chooses what says where a variable is: its DWARF, the calling convention or the loader. */
#include <errno.h>

#include "probe/dwarf/globals.h"
#include "probe/dwarf/location.h"
#include "probe/dwarf/parameters.h"

static int locate_result(const struct reading *reading)
{
	struct instance *instance = reading->variable->scope.instance;
	struct passing passing;

	if (reading->variable->type->kind == DEBUG_TYPE_VOID)
		return reading_fails(reading, -ENODATA,
				     "does not exist: the function returns void");
	if (instance->parent || !result_passing(reading->info, instance, &passing))
		return reading_fails(reading, -ENOTSUP, "is not returned in a standard way");
	return location_translate(reading, NULL, passing.ops, passing.count);
}

static int locate_constant(const struct reading *reading, Dwarf_Die *die)
{
	Dwarf_Attribute attribute;
	Dwarf_Block block;
	uint64_t value;

	if (die_constant(die, &value))
		return location_from_number(reading, value);
	if (dwarf_formblock(dwarf_attr_integrate(die, DW_AT_const_value, &attribute), &block) == 0)
		return location_from_block(reading, &block);
	return reading_fails(reading, -ENODATA, OPTIMIZED_OUT);
}

static int locate_described(const struct reading *reading, Dwarf_Die *die)
{
	Dwarf_Attribute attribute;
	size_t count;
	Dwarf_Op *ops;

	if (!location_select(die, DW_AT_location, &reading->variable->scope, &ops, &count))
		return locate_constant(reading, die);
	return location_translate(reading, dwarf_attr_integrate(die, DW_AT_location, &attribute),
				  ops, count);
}

static int locate_global(const struct reading *reading, Dwarf_Die *die)
{
	const char *symbol = die_string(die, DW_AT_linkage_name) ?: reading->variable->name;
	const struct global *global = global_named(reading->info, symbol);
	Dwarf_Op ops[] = { { .atom = DW_OP_addr, .number = global->slot ?: global->address },
			   { .atom = DW_OP_deref } };

	if (ops->number)
		return location_translate(reading, NULL, ops, global->slot ? 2 : 1);
	return locate_described(reading, die);
}

static bool is_argument_register(const Dwarf_Op *op)
{
	return op->atom >= DW_OP_reg0 && op->atom <= DW_OP_reg31 &&
	       register_holds_argument(op->atom - (unsigned)DW_OP_reg0);
}

/*
 * A list of locations is exact at every address. A single location is where the variable is kept
 * once the prologue has put it there.
 */
static bool holds_at_entry(const struct reading *reading, Dwarf_Die *die)
{
	Dwarf_Attribute attribute;
	size_t count;
	Dwarf_Op *ops;

	if (!dwarf_attr_integrate(die, DW_AT_location, &attribute))
		return true;
	if (!location_select(die, DW_AT_location, &reading->variable->scope, &ops, &count))
		return false;
	return location_is_list(&attribute) || !count || is_argument_register(ops) ||
	       (ops[count - 1].atom == DW_OP_stack_value && ops->atom != DW_OP_fbreg);
}

static int locate_at_entry(const struct reading *reading, Dwarf_Die *die)
{
	const struct debug_variable *variable = reading->variable;
	struct instance *instance = variable->scope.instance;
	struct passing passing;

	if (holds_at_entry(reading, die))
		return locate_described(reading, die);
	if (variable->kind != DEBUG_VARIABLE_PARAMETER)
		return reading_fails(reading, -ENODATA, "has no value yet at the function's entry");
	if (instance->parent || !parameter_passing(reading->info, instance, die, &passing))
		return reading_fails(reading, -ENOTSUP,
				     "cannot be found at the function's entry; try its first line");
	return location_translate(reading, NULL, passing.ops, passing.count);
}

static int locate(const struct reading *reading)
{
	const struct debug_variable *variable = reading->variable;
	Dwarf_Die die;

	if (variable->kind == DEBUG_VARIABLE_RESULT)
		return locate_result(reading);
	if (!dwarf_die_addr_die(reading->info->dwarf, variable->die, &die)) {
		debug_damaged(reading->info, NULL);
		return -EBADMSG;
	}
	if (variable->kind == DEBUG_VARIABLE_STATIC && die_flag(&die, DW_AT_external))
		return locate_global(reading, &die);
	if (variable->scope.at_entry &&
	    (variable->kind == DEBUG_VARIABLE_PARAMETER || variable->kind == DEBUG_VARIABLE_LOCAL))
		return locate_at_entry(reading, &die);
	return locate_described(reading, &die);
}

int debug_variable_locate(struct debug_info *info, const struct debug_variable *variable,
			  uint64_t offset, uint64_t size, struct debug_location *location,
			  struct error *error)
{
	const struct reading reading = { info, variable, offset, size, location, error };

	location->count = 0;
	return debug_outcome(info, locate(&reading), error);
}
