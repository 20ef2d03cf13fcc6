#include "probe/dwarf/globals.h"

#include <string.h>

#include "probe/arch/machine.h"
#include "probe/code/relocations.h"

static bool is_called(const struct module *module, const Elf64_Sym *symbol, const char *name)
{
	return strcmp(module_dynamic_string(module, symbol->st_name) ?: "", name) == 0;
}

static uint64_t find_slot(const struct module *module, const char *symbol)
{
	struct relocations table = module_relocations(module, 0);
	size_t count;
	const Elf64_Sym *symbols = module_dynamic_symbols(module, &count);

	for (size_t i = 0; symbols && i < table.count; i++) {
		uint64_t kind = table.items[i].r_info;

		if (ELF64_R_TYPE(kind) == MACHINE_BINDS_VARIABLE && ELF64_R_SYM(kind) < count &&
		    is_called(module, &symbols[ELF64_R_SYM(kind)], symbol))
			return table.items[i].r_offset;
	}
	return 0;
}

static uint64_t find_address(const struct module *module, const char *symbol)
{
	size_t count;
	const Elf64_Sym *symbols = module_dynamic_symbols(module, &count);

	for (size_t i = 0; symbols && i < count; i++)
		if (ELF64_ST_TYPE(symbols[i].st_info) == STT_OBJECT &&
		    symbols[i].st_shndx != SHN_UNDEF && is_called(module, &symbols[i], symbol))
			return symbols[i].st_value;
	return 0;
}

const struct global *global_named(struct debug_info *info, const char *symbol)
{
	struct dictionary_entry *entry =
		dictionary_add(&info->globals, symbol, strlen(symbol), NULL);
	struct global *global = entry->pointer;

	if (!global) {
		global = entry->pointer = debug_keep(info, xcalloc(1, sizeof(*global)));
		global->slot = find_slot(info->module, symbol);
		global->address = find_address(info->module, symbol);
	}
	return global;
}
