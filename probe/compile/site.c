#include "probe/compile/site.h"

#include <string.h>

/* A name that stands for several addresses maps to NULL. */
static void add_symbol(struct dictionary *symbols, const char *name, const Elf64_Sym *symbol)
{
	bool added;
	struct dictionary_entry *entry = dictionary_add(symbols, name, strcspn(name, "@"), &added);
	const Elf64_Sym *known = entry->pointer;

	if (added)
		entry->pointer = (void *)symbol;
	else if (known && known->st_value != symbol->st_value)
		entry->pointer = NULL;
}

static void add_symbol_table(struct dictionary *symbols, Elf *elf, Elf_Scn *section, size_t strings)
{
	Elf_Data *data = elf_getdata(section, NULL);
	size_t count = data && data->d_buf ? data->d_size / sizeof(Elf64_Sym) : 0;

	for (size_t i = 0; i < count; i++) {
		const Elf64_Sym *symbol = (const Elf64_Sym *)data->d_buf + i;
		unsigned type = ELF64_ST_TYPE(symbol->st_info);

		if (symbol->st_shndx == SHN_UNDEF || (type != STT_OBJECT && type != STT_TLS))
			continue;

		const char *name = elf_strptr(elf, strings, symbol->st_name);

		if (name)
			add_symbol(symbols, name, symbol);
	}
}

static void add_symbols(struct dictionary *symbols, Elf *elf)
{
	for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
		const Elf64_Shdr *header = elf64_getshdr(section);

		if (header && (header->sh_type == SHT_SYMTAB || header->sh_type == SHT_DYNSYM))
			add_symbol_table(symbols, elf, section, header->sh_link);
	}
}

static void read_data_symbols(struct site_module *module)
{
	struct debug_info *info;
	struct error ignored;

	/* Marks the symbols as read, even if there are none. */
	dictionary_add(&module->data_symbols, "", 0, NULL);
	add_symbols(&module->data_symbols, module->module->elf);
	if (!module_section(module->module, ".symtab") &&
	    !site_debug_info(module, &info, &ignored) && debug_info_is_separate(info))
		add_symbols(&module->data_symbols, debug_info_elf(info));
}

const char *site_module_find_data(struct site_module *module, const char *name, size_t length,
				  const Elf64_Sym **symbol)
{
	if (!module->data_symbols.entries.count)
		read_data_symbols(module);

	const struct dictionary_entry *entry = dictionary_find(&module->data_symbols, name, length);

	if (!entry)
		return "is in no symbol table";
	*symbol = entry->pointer;
	return *symbol ? NULL : "is the name of several variables";
}

void site_module_free(struct site_module *module)
{
	dictionary_free(&module->data_symbols);
}
