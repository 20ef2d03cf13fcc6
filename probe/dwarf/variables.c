/* From names to variables. locate.c goes on to their places. */
#include "probe/dwarf/variables.h"

#include <errno.h>
#include <string.h>

#include "probe/dwarf/location.h"
#include "probe/dwarf/lookup.h"
#include "probe/dwarf/parameters.h"
#include "probe/dwarf/type.h"

/* Collects the variables of a function that are in scope. */
struct collection {
	struct debug_info *info;
	struct debug_scope scope;
	debug_variable_list *variables;
	struct dictionary seen; /* abstract DIEs that a concrete one has stood for */
};

static int resolve_scope(struct debug_info *info, const struct debug_scope *scope,
			 struct debug_scope *resolved, struct error *error)
{
	int result = units_load(info, error);

	*resolved = *scope;
	if (!result && !scope->instance)
		resolved->instance = host_at(info, scope->address);
	return debug_outcome(info, result, error);
}

static int resolve_function(struct debug_info *info, const struct debug_scope *scope,
			    struct debug_scope *resolved, struct error *error)
{
	int result = resolve_scope(info, scope, resolved, error);

	if (!result && !resolved->instance)
		return error_set(error, -ENOENT, "%s has no debug information for this function",
				 info->module->path);
	return result;
}

static bool has_fixed_address(Dwarf_Die *die)
{
	Dwarf_Attribute attribute;
	size_t count;
	Dwarf_Op *ops;

	if (die_flag(die, DW_AT_external))
		return true;
	return dwarf_attr_integrate(die, DW_AT_location, &attribute) &&
	       dwarf_getlocation(&attribute, &ops, &count) == 0 && count == 1 &&
	       (ops->atom == DW_OP_addr || ops->atom == DW_OP_addrx ||
		ops->atom == DW_OP_GNU_addr_index);
}

static struct debug_variable describe(struct debug_info *info, const struct debug_scope *scope,
				      Dwarf_Die *die, enum debug_variable_kind kind)
{
	return (struct debug_variable){
		.kind = kind,
		.name = die_string(die, DW_AT_name) ?: "",
		.type = type_of(info, die),
		.scope = *scope,
		.die = die->addr,
	};
}

static void collect_variable(struct collection *all, Dwarf_Die *die)
{
	void *origin = die_origin(die).addr;
	enum debug_variable_kind kind = DEBUG_VARIABLE_PARAMETER;
	bool is_new;

	dictionary_add(&all->seen, &origin, sizeof(origin), &is_new);
	if (!is_new || !die_string(die, DW_AT_name) || dwarf_hasattr(die, DW_AT_declaration))
		return;
	if (dwarf_tag(die) == DW_TAG_variable)
		kind = has_fixed_address(die) ? DEBUG_VARIABLE_STATIC : DEBUG_VARIABLE_LOCAL;
	vector_push(all->variables, describe(all->info, &all->scope, die, kind));
}

static void collect_block(struct collection *all, Dwarf_Die *block)
{
	die_each_child(all->info, child, block)
		if (dwarf_tag(&child) == DW_TAG_variable ||
		    dwarf_tag(&child) == DW_TAG_formal_parameter)
			collect_variable(all, &child);
}

/* In optimised code a statement may begin outside its block's instructions. */
static void collect_live(struct collection *all, Dwarf_Die *block)
{
	die_each_child(all->info, child, block) {
		Dwarf_Attribute attribute;
		size_t count;
		Dwarf_Op *ops;

		if (dwarf_tag(&child) == DW_TAG_variable &&
		    dwarf_attr(&child, DW_AT_location, &attribute) &&
		    location_is_list(&attribute) &&
		    location_select(&child, DW_AT_location, &all->scope, &ops, &count))
			collect_variable(all, &child);
	}
}

/* With `around`, takes the blocks that hold the address; otherwise what is live in any block. */
static void collect(struct collection *all, Dwarf_Die *block, bool around, unsigned depth)
{
	Dwarf_Die origin = die_origin(block);

	if (around) {
		collect_block(all, block);
		collect_block(all, &origin);
	} else {
		collect_live(all, block);
	}
	die_each_child(all->info, child, block)
		if (depth < DEBUG_MAX_DEPTH && dwarf_tag(&child) == DW_TAG_lexical_block &&
		    (!around || dwarf_haspc(&child, all->scope.address) > 0))
			collect(all, &child, around, depth + 1);
}

/* Appends them outermost first, and gives how many are strictly in scope. */
static size_t collect_all(struct debug_info *info, const struct debug_scope *scope,
			  debug_variable_list *variables)
{
	struct collection all = { info, *scope, .variables = variables };
	size_t strict;

	if (!scope->instance)
		return 0;
	collect(&all, &scope->instance->die, true, 0);
	strict = variables->count;
	collect(&all, &scope->instance->die, false, 0);
	dictionary_free(&all.seen);
	return strict;
}

bool debug_scope_is_inlined(const struct debug_scope *scope)
{
	return scope->instance && scope->instance->parent;
}

int debug_list_variables(struct debug_info *info, const struct debug_scope *scope,
			 debug_variable_list *variables, struct error *error)
{
	struct debug_scope resolved;
	int result = resolve_function(info, scope, &resolved, error);

	if (!result)
		collect_all(info, &resolved, variables);
	return debug_outcome(info, result, error);
}

static bool find_among(const debug_variable_list *variables, size_t count, const char *name,
		       struct debug_variable *variable)
{
	while (count--) {
		if (strcmp(variables->items[count].name, name) == 0) {
			*variable = variables->items[count];
			return true;
		}
	}
	return false;
}

static bool find_local(struct debug_info *info, const struct debug_scope *scope, const char *name,
		       struct debug_variable *variable, struct error *error)
{
	debug_variable_list locals = { 0 };
	size_t strict = collect_all(info, scope, &locals);
	bool found = find_among(&locals, strict, name, variable) ||
		     find_among(&locals, locals.count, name, variable);
	unsigned listed = 0;

	error_set(error, -ENOENT, "no variable %s is known here", name);
	vector_each(local, &locals)
		error_list_item(error, &listed, "; the function has", local->name);
	vector_free(&locals);
	return found;
}

static bool is_value(Dwarf_Die *die, int or_declaration)
{
	int tag = dwarf_tag(die);

	return tag == DW_TAG_enumerator ||
	       (tag == DW_TAG_variable &&
		(or_declaration || !dwarf_hasattr(die, DW_AT_declaration) ||
		 dwarf_hasattr(die, DW_AT_const_value)));
}

/* Another file's static variable must not stand in for one that this file declares extern. */
static bool is_external_definition(Dwarf_Die *die, int or_declaration)
{
	return is_value(die, or_declaration) && die_flag(die, DW_AT_external);
}

static bool lookup_in_file(struct debug_info *info, struct instance *instance,
			   struct lookup *lookup)
{
	struct unit *written_in;

	if (!instance)
		return false;
	written_in = unit_of(info, instance->function->die.cu) ?: instance->unit;
	return lookup_in(info, &instance->function->die, lookup) ||
	       lookup_in(info, &instance->unit->die, lookup) ||
	       (written_in != instance->unit && lookup_in(info, &written_in->die, lookup));
}

static bool find_outer(struct debug_info *info, const struct debug_scope *scope, const char *name,
		       struct debug_variable *variable)
{
	struct lookup defined = { name, is_value, .wanted = false };
	struct lookup external = { name, is_external_definition, .wanted = false };
	struct lookup declared = { name, is_value, .wanted = true }, *match = NULL;

	if (lookup_in_file(info, scope->instance, &defined))
		match = &defined;
	else if (lookup_in_module(info, &external))
		match = &external;
	else if (lookup_in_file(info, scope->instance, &declared) ||
		 lookup_in_module(info, &declared))
		match = &declared;
	if (!match)
		return false;
	*variable = describe(info, scope, &match->found, DEBUG_VARIABLE_STATIC);
	if (dwarf_tag(&match->found) == DW_TAG_enumerator) {
		variable->kind = DEBUG_VARIABLE_ENUMERATOR;
		variable->type = type_from_die(info, &match->parent);
	}
	return true;
}

int debug_find_variable(struct debug_info *info, const struct debug_scope *scope, const char *name,
			struct debug_variable *variable, struct error *error)
{
	struct debug_scope resolved;
	int result = resolve_scope(info, scope, &resolved, error);

	if (!result && !find_local(info, &resolved, name, variable, error) &&
	    !find_outer(info, &resolved, name, variable))
		result = -ENOENT;
	return debug_outcome(info, result, error);
}

static bool has_child(struct debug_info *info, Dwarf_Die *die, int tag)
{
	die_each_child(info, child, die)
		if (dwarf_tag(&child) == tag)
			return true;
	return false;
}

/* Assemblers, and compilers at -g1, name a function and say nothing of its type. */
static bool has_signature(struct debug_info *info, struct instance *instance)
{
	Dwarf_Die *die = &instance->function->die, result;

	return die_flag(die, DW_AT_prototyped) || has_child(info, die, DW_TAG_formal_parameter) ||
	       (die_follow(die, DW_AT_type, &result) &&
		dwarf_tag(&result) != DW_TAG_unspecified_type);
}

static bool has_fixed_parameters(struct debug_info *info, struct instance *instance)
{
	return has_signature(info, instance) &&
	       !has_child(info, &instance->function->die, DW_TAG_unspecified_parameters);
}

int debug_find_parameter(struct debug_info *info, const struct debug_scope *scope,
			 unsigned position, struct debug_variable *variable, struct error *error)
{
	struct debug_scope resolved;
	int result = resolve_function(info, scope, &resolved, error);
	Dwarf_Die die;

	if (result)
		return result;
	if (parameter_at(info, resolved.instance, position, &die))
		*variable = describe(info, &resolved, &die, DEBUG_VARIABLE_PARAMETER);
	else
		result = error_set(
			error, has_fixed_parameters(info, resolved.instance) ? -ERANGE : -ENOENT,
			"%s has no parameter %u", resolved.instance->function->name, position);
	return debug_outcome(info, result, error);
}

int debug_find_result(struct debug_info *info, const struct debug_scope *scope,
		      struct debug_variable *variable, struct error *error)
{
	struct debug_scope resolved;
	int result = resolve_function(info, scope, &resolved, error);

	if (result)
		return result;
	if (!has_signature(info, resolved.instance))
		return debug_outcome(info,
				     error_set(error, -ENOENT, "the type of %s is not recorded",
					       resolved.instance->function->name),
				     error);
	*variable = describe(info, &resolved, &resolved.instance->die, DEBUG_VARIABLE_RESULT);
	variable->name = "retval";
	return debug_outcome(info, 0, error);
}
