#include "probe/dwarf/globals.h"

#include <string.h>

#include "probe/arch/machine.h"
#include "probe/code/relocations.h"

static bool is_called(const struct module *module, const Elf64_Sym *symbol, const char *name)
{
	return strcmp(module_dynamic_string(module, symbol->st_name) ?: "", name) == 0;
}

uint64_t global_slot(const struct module *module, const char *symbol)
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

uint64_t global_address(const struct module *module, const char *symbol)
{
	size_t count;
	const Elf64_Sym *symbols = module_dynamic_symbols(module, &count);

	for (size_t i = 0; symbols && i < count; i++)
		if (ELF64_ST_TYPE(symbols[i].st_info) == STT_OBJECT &&
		    symbols[i].st_shndx != SHN_UNDEF && is_called(module, &symbols[i], symbol))
			return symbols[i].st_value;
	return 0;
}
