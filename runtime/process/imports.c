#include "runtime/process/imports.h"

#include <linux/membarrier.h>

#include "runtime/libc/system.h"
#include "runtime/process/exports.h"
#include "runtime/process/modules.h"
#include "runtime/process/relro.h"

extern const ElfW(Ehdr) __ehdr_start;

/* A function that another library stands in for is left to that. */
static void *replacement(const char *name)
{
	void *ours = exports_find((uintptr_t)&__ehdr_start, _DYNAMIC, name);

	return ours && exports_find_first(name) == exports_find_in_libc(name) ? ours : NULL;
}

static void take_over(const struct module *module, ElfW(Sxword) table_tag, ElfW(Sxword) size_tag)
{
	const ElfW(Dyn) *dynamic = module->link->l_ld;
	const ElfW(Dyn) *size = exports_dynamic_entry(dynamic, size_tag);
	const ElfW(Rela) *table = exports_dynamic_table(module->bias, dynamic, table_tag);
	const ElfW(Sym) *symbols = exports_dynamic_table(module->bias, dynamic, DT_SYMTAB);
	const char *strings = exports_dynamic_table(module->bias, dynamic, DT_STRTAB);

	for (size_t i = 0; table && size && i < size->d_un.d_val / sizeof(*table); i++) {
		const ElfW(Sym) *symbol = &symbols[ELF64_R_SYM(table[i].r_info)];
		void *function;

		if (ARCH_IS_IMPORT(ELF64_R_TYPE(table[i].r_info)) &&
		    symbol->st_shndx == SHN_UNDEF &&
		    (function = replacement(strings + symbol->st_name)))
			relro_store(module, module->bias + table[i].r_offset, (uintptr_t)function);
	}
}

void imports_take_over(void)
{
	exports_skip_to_libc();
	/* A call through a slot has no acquire to pair with, and must find the runtime set up. */
	system_membarrier(MEMBARRIER_CMD_PRIVATE_EXPEDITED_SYNC_CORE);
	for (struct module *module = modules; module; module = module->next) {
		if (module_describe(module) == 0) {
			take_over(module, DT_JMPREL, DT_PLTRELSZ);
			take_over(module, DT_RELA, DT_RELASZ);
		}
	}
}
