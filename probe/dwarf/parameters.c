#include "probe/dwarf/parameters.h"

#include <string.h>

typedef VECTOR(Dwarf_Die) die_list;

static void list_parameters(struct debug_info *info, Dwarf_Die *function, die_list *parameters)
{
	die_each_child(info, child, function) {
		if (dwarf_tag(&child) == DW_TAG_formal_parameter)
			vector_push(parameters, child);
		else if (dwarf_tag(&child) == DW_TAG_GNU_formal_parameter_pack)
			die_each_child(info, member, &child)
				vector_push(parameters, member);
	}
}

/* gcc gives constructors and destructors hidden parameters, which few of their instances take. */
static bool is_hidden(Dwarf_Die *parameter)
{
	const char *name = die_string(parameter, DW_AT_name) ?: "";

	return strcmp(name, "__in_chrg") == 0 || strcmp(name, "__vtt_parm") == 0;
}

bool parameter_at(struct debug_info *info, struct instance *instance, unsigned position,
		  Dwarf_Die *parameter)
{
	die_list declared = { 0 }, own = { 0 };
	bool found = false;

	list_parameters(info, &instance->function->die, &declared);
	list_parameters(info, &instance->die, &own);
	vector_each(die, &declared) {
		found = !is_hidden(die) && !position--;
		if (found) {
			*parameter = *die;
			break;
		}
	}
	vector_each(die, &own)
		if (found && die_origin(die).addr == parameter->addr)
			*parameter = *die;
	vector_free(&declared);
	vector_free(&own);
	return found;
}

/* Other languages agree with C on scalars, and Rust on pairs of words such as slices. */
static bool is_passed_as_in_c(struct instance *host, const struct debug_type *type)
{
	const char *producer = die_string(&host->unit->die, DW_AT_producer) ?: "";

	if (strncmp(producer, "GNU C", strlen("GNU C")) == 0 ||
	    strncmp(producer, "GNU GIMPLE", strlen("GNU GIMPLE")) == 0 ||
	    strstr(producer, "clang version"))
		return true;
	if (type->kind == DEBUG_TYPE_STRUCT && strchr(type->name, '&'))
		return type->size == 2 * sizeof(void *);
	return type->kind < DEBUG_TYPE_ARRAY && type->size <= sizeof(void *);
}

static bool start_call(struct debug_info *info, struct instance *host, struct call_state *call,
		       struct passing *passing)
{
	const struct debug_type *result = type_of(info, &host->die);

	return die_number(&host->die, DW_AT_calling_convention, DW_CC_normal) == DW_CC_normal &&
	       is_passed_as_in_c(host, result) && convention_start(call, result, passing);
}

/* Unoptimised Rust says so in no other way. A parameter that was dropped would have no slot. */
static bool has_slot_for_each_parameter(struct debug_info *info, struct instance *host)
{
	Dwarf_Attribute location;
	size_t count;
	Dwarf_Op *ops;

	if (!strstr(die_string(&host->unit->die, DW_AT_producer) ?: "", "rustc"))
		return false;
	die_each_child(info, child, &host->die)
		if (dwarf_tag(&child) == DW_TAG_formal_parameter &&
		    (!dwarf_attr(&child, DW_AT_location, &location) ||
		     dwarf_getlocation(&location, &ops, &count) || !count ||
		     ops->atom != DW_OP_fbreg))
			return false;
	return true;
}

/* gcc renames a function whose parameters it changes. LLVM changes a local one in place. */
static bool keeps_parameters(struct debug_info *info, struct instance *host)
{
	const char *variant = host_variant_symbol(info, host);

	if (variant &&
	    (strstr(variant, ".isra") || strstr(variant, ".constprop") || strstr(variant, ".part")))
		return false;
	return die_flag(&host->die, DW_AT_external) || host_style(info, host) != CODE_SCRAMBLED ||
	       has_slot_for_each_parameter(info, host);
}

bool parameter_passing(struct debug_info *info, struct instance *host, Dwarf_Die *parameter,
		       struct passing *passing)
{
	die_list parameters = { 0 };
	struct call_state call;
	bool found = false;

	if (!keeps_parameters(info, host) || !start_call(info, host, &call, passing))
		return false;
	list_parameters(info, &host->die, &parameters);
	vector_each(die, &parameters) {
		const struct debug_type *type = type_of(info, die);

		if (!is_passed_as_in_c(host, type) || !convention_next(&call, type, passing))
			break;
		found = die->addr == parameter->addr;
		if (found)
			break;
	}
	vector_free(&parameters);
	return found;
}

bool result_passing(struct debug_info *info, struct instance *host, struct passing *passing)
{
	const char *variant = host_variant_symbol(info, host);
	struct call_state call;

	/* Such a clone returns nothing if no caller wanted the result. */
	return !(variant && strstr(variant, ".isra")) && start_call(info, host, &call, passing);
}
