/* The relocations that the loader applies to a module, those of the PLT included. */
#pragma once

#include "probe/elf/module.h"

enum {
	RELOCATION_TABLES = 2
};

struct relocations {
	const Elf64_Rela *items;
	size_t count;
};

static inline struct relocations module_relocations(const struct module *module, unsigned table)
{
	uint64_t size = module_dynamic_value(module, table ? DT_PLTRELSZ : DT_RELASZ);
	const Elf64_Rela *items = module_bytes(
		module, module_dynamic_value(module, table ? DT_JMPREL : DT_RELA), size);

	if (!items || (uintptr_t)items % _Alignof(Elf64_Rela))
		return (struct relocations){ 0 };
	return (struct relocations){ items, size / sizeof(*items) };
}
