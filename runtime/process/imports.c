#include "runtime/process/imports.h"

#include <linux/membarrier.h>
#include <sys/mman.h>

#include "runtime/libc/system.h"
#include "runtime/process/exports.h"
#include "runtime/process/modules.h"

extern const ElfW(Ehdr) __ehdr_start;

/* The loader has made it read-only, all but a last page that it shares with other data. */
static bool is_sealed(const struct module *module, uintptr_t page)
{
	for_each_segment(segment, module) {
		uintptr_t start = module->bias + segment->p_vaddr;

		if (segment->p_type == PT_GNU_RELRO && page >= (start & -page_size) &&
		    page < ((start + segment->p_memsz) & -page_size))
			return true;
	}
	return false;
}

static void rebind(const struct module *module, void **slot, void *function)
{
	uintptr_t page = (uintptr_t)slot & -page_size;
	bool must_unseal = is_sealed(module, page);

	if (!module_holds(module, (uintptr_t)slot, sizeof(*slot), PF_W) ||
	    (must_unseal && mprotect((void *)page, page_size, PROT_READ | PROT_WRITE) != 0))
		return;
	__atomic_store_n(slot, function, __ATOMIC_RELAXED);
	if (must_unseal)
		mprotect((void *)page, page_size, PROT_READ);
}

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
			rebind(module, (void **)(module->bias + table[i].r_offset), function);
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
