/* A function's parameters, and where the calling convention puts them. */
#pragma once

#include "probe/dwarf/arch/convention.h"
#include "probe/dwarf/instances.h"

/* The parameter at a position in the source: the instance's own DIE for it, if it has one. */
bool parameter_at(struct debug_info *info, struct instance *instance, unsigned position,
		  Dwarf_Die *parameter);

/* Where a parameter is at the entry of a host. False if the convention does not tell. */
bool parameter_passing(struct debug_info *info, struct instance *host, Dwarf_Die *parameter,
		       struct passing *passing);

/* Likewise for the result, at a return. */
bool result_passing(struct debug_info *info, struct instance *host, struct passing *passing);
