#include "runtime/patch/doors.h"

#include <string.h>

const struct abi_edit *door_site(const struct abi_table *table, const struct abi_patch *patch)
{
	const struct abi_edit *site = NULL;

	for_each_in(edit, table->edits, patch->edits)
		if (edit->kind == ABI_EDIT_DOOR)
			site = edit;
	return site;
}

bool edit_is_intact(const struct module *module, const struct abi_table *table,
		    const struct abi_edit *edit)
{
	uintptr_t address = module->bias + edit->address;

	return module_holds(module, address, edit->code.size, PF_X) &&
	       memcmp((void *)address, table->data + edit->expected, edit->code.size) == 0;
}
