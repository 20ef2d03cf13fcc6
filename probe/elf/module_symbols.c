/* A module's functions and imports. Dynamic symbols are found as the loader finds them. */
#include <string.h>

#include "probe/elf/module.h"
#include "probe/elf/vdso.h"

#define VERSION_HIDDEN 0x8000u
#define VERSION_INDEX 0x7fffu

/* Indexing the names costs about as much as looking through them so many times. */
#define SEARCHES_WORTH_AN_INDEX 8

struct version {
	const char *name;
	const char *library;
};

typedef VECTOR(struct version) versions_t;

static const void *aligned_bytes(const struct module *module, uint64_t address, uint64_t size,
				 size_t alignment)
{
	const void *bytes = module_bytes(module, address, size);

	return (uintptr_t)bytes % alignment ? NULL : bytes;
}

#define array_at(module, type, address, count) \
	((const type *)aligned_bytes(module, address, (count) * sizeof(type), _Alignof(type)))

/* The last symbol is at the end of the chain of the last bucket in use. */
static size_t count_by_gnu_hash(const struct module *module, uint64_t address)
{
	const uint32_t *header = array_at(module, uint32_t, address, 4);
	const uint32_t *buckets, *link;
	uint64_t last = 0;

	if (!header)
		return 0;
	address += 4 * sizeof(uint32_t) + header[2] * sizeof(uint64_t);
	buckets = array_at(module, uint32_t, address, header[0]);
	for (uint32_t i = 0; buckets && i < header[0]; i++)
		last = buckets[i] > last ? buckets[i] : last;
	if (last < header[1])
		return header[1];
	address += (header[0] + last - header[1]) * sizeof(uint32_t);
	for (; (link = array_at(module, uint32_t, address, 1)) && !(*link & 1); last++)
		address += sizeof(uint32_t);
	return last + 1;
}

static size_t count_dynamic_symbols(const struct module *module)
{
	uint64_t hash = module_dynamic_value(module, DT_HASH);
	const uint32_t *header = hash ? array_at(module, uint32_t, hash, 2) : NULL;

	vector_each(section, &module->sections)
		if (section->header->sh_type == SHT_DYNSYM)
			return section->header->sh_size / sizeof(Elf64_Sym);
	if (header)
		return header[1];
	hash = module_dynamic_value(module, DT_GNU_HASH);
	return hash ? count_by_gnu_hash(module, hash) : 0;
}

const Elf64_Sym *module_dynamic_symbols(const struct module *module, size_t *count)
{
	uint64_t address = module_dynamic_value(module, DT_SYMTAB);
	size_t length = count_dynamic_symbols(module);
	const Elf64_Sym *symbols = address ? array_at(module, Elf64_Sym, address, length) : NULL;

	*count = symbols ? length : 0;
	return symbols;
}

static void set_version(versions_t *versions, unsigned index, const char *name, const char *library)
{
	index &= VERSION_INDEX;
	while (versions->count <= index)
		vector_push(versions, (struct version){ 0 });
	versions->items[index] = (struct version){ name, library };
}

static bool read_defined_versions(const struct module *module, versions_t *versions)
{
	uint64_t address = module_dynamic_value(module, DT_VERDEF);

	while (address) {
		const Elf64_Verdef *entry = array_at(module, Elf64_Verdef, address, 1);
		const Elf64_Verdaux *name =
			entry ? array_at(module, Elf64_Verdaux, address + entry->vd_aux, 1) : NULL;

		if (!name)
			return false;
		if (!(entry->vd_flags & VER_FLG_BASE))
			set_version(versions, entry->vd_ndx,
				    module_dynamic_string(module, name->vda_name), NULL);
		address = entry->vd_next ? address + entry->vd_next : 0;
	}
	return true;
}

static bool read_needed_versions(const struct module *module, versions_t *versions)
{
	uint64_t address = module_dynamic_value(module, DT_VERNEED);
	size_t budget = VERSION_INDEX;

	while (address) {
		const Elf64_Verneed *file = array_at(module, Elf64_Verneed, address, 1);

		if (!file)
			return false;
		for (uint64_t at = address + file->vn_aux, left = file->vn_cnt; left; left--) {
			const Elf64_Vernaux *entry = array_at(module, Elf64_Vernaux, at, 1);

			if (!entry || !budget--)
				return false;
			set_version(versions, entry->vna_other,
				    module_dynamic_string(module, entry->vna_name),
				    module_dynamic_string(module, file->vn_file));
			at += entry->vna_next;
		}
		address = file->vn_next ? address + file->vn_next : 0;
	}
	return true;
}

static bool defines_function(const Elf64_Sym *symbol)
{
	unsigned type = ELF64_ST_TYPE(symbol->st_info);

	return (type == STT_FUNC || type == STT_GNU_IFUNC) && symbol->st_shndx != SHN_UNDEF &&
	       symbol->st_shndx != SHN_ABS;
}

static bool imports_function(const Elf64_Sym *symbol)
{
	unsigned type = ELF64_ST_TYPE(symbol->st_info);

	return symbol->st_shndx == SHN_UNDEF && symbol->st_name &&
	       (type == STT_FUNC || type == STT_NOTYPE);
}

static struct module_function *add_function(struct module *module, const Elf64_Sym *symbol,
					    const char *name)
{
	return vector_push(&module->functions,
			   (struct module_function){
				   .name = name,
				   .address = symbol->st_value,
				   .size = symbol->st_size,
				   .binding = ELF64_ST_BIND(symbol->st_info),
				   .ifunc = ELF64_ST_TYPE(symbol->st_info) == STT_GNU_IFUNC,
			   });
}

static bool add_dynamic_symbol(struct module *module, const Elf64_Sym *symbol, unsigned index,
			       const versions_t *versions)
{
	const char *name = module_dynamic_string(module, symbol->st_name);
	struct version version = { 0 };

	if (!name)
		return false;
	if ((index & VERSION_INDEX) < versions->count)
		version = versions->items[index & VERSION_INDEX];
	if (defines_function(symbol)) {
		struct module_function *function = add_function(module, symbol, name);

		if (module_is_vdso(module))
			function->name = vdso_plain_name(name);
		function->version = version.name;
		function->hidden_version = index & VERSION_HIDDEN;
		function->exported = true;
	} else if (imports_function(symbol)) {
		vector_push(&module->imports,
			    (struct module_import){ name, version.name, version.library,
						    ELF64_ST_BIND(symbol->st_info) == STB_WEAK });
	}
	return true;
}

static bool read_dynamic_symbols(struct module *module)
{
	uint64_t address = module_dynamic_value(module, DT_VERSYM);
	size_t count;
	const Elf64_Sym *symbols = module_dynamic_symbols(module, &count);
	const Elf64_Versym *indexes =
		address ? array_at(module, Elf64_Versym, address, count) : NULL;
	versions_t versions = { 0 };
	bool sound = (symbols || !module_dynamic_value(module, DT_SYMTAB)) &&
		     (indexes || !address) && read_defined_versions(module, &versions) &&
		     read_needed_versions(module, &versions);

	for (size_t i = 1; sound && i < count; i++)
		sound = add_dynamic_symbol(module, &symbols[i], indexes ? indexes[i] : 0,
					   &versions);
	vector_free(&versions);
	return sound;
}

/* Outside the dynamic table, a version is spelt in the name. */
static void split_version(struct module *module, struct module_function *function)
{
	const char *at = strchr(function->name, '@');

	if (!at)
		return;
	function->hidden_version = at[1] != '@';
	function->version = at + (function->hidden_version ? 1 : 2);
	function->name = *vector_push(&module->strings,
				      xstrndup(function->name, (size_t)(at - function->name)));
}

static bool read_symtab(struct module *module, Elf *elf, Elf_Scn *section)
{
	const Elf_Data *table = elf_getdata(section, NULL);
	const Elf_Data *names = elf_getdata(elf_getscn(elf, elf64_getshdr(section)->sh_link), NULL);
	const char *text = names ? names->d_buf : NULL, *file = NULL;

	if (!table || (uintptr_t)table->d_buf % _Alignof(Elf64_Sym) || !text || !names->d_size ||
	    text[names->d_size - 1])
		return false;
	for (size_t i = 1; i < table->d_size / sizeof(Elf64_Sym); i++) {
		const Elf64_Sym *symbol = (const Elf64_Sym *)table->d_buf + i;
		struct module_function *function;

		if (symbol->st_name >= names->d_size)
			return false;
		if (ELF64_ST_TYPE(symbol->st_info) == STT_FILE)
			file = text + symbol->st_name;
		if (!defines_function(symbol))
			continue;
		function = add_function(module, symbol, text + symbol->st_name);
		function->file = function->binding == STB_LOCAL ? file : NULL;
		split_version(module, function);
	}
	return true;
}

static Elf_Scn *find_symtab(Elf *elf)
{
	Elf_Scn *section = NULL;

	while ((section = elf_nextscn(elf, section))) {
		const Elf64_Shdr *header = elf64_getshdr(section);

		if (header && header->sh_type == SHT_SYMTAB)
			break;
	}
	return section;
}

int module_read_symbols(struct module *module, struct error *error)
{
	Elf_Scn *symtab;

	if (module->symbols_read)
		return 0;
	symtab = find_symtab(module->elf);
	if (!read_dynamic_symbols(module) ||
	    (symtab && !read_symtab(module, module->elf, symtab))) {
		module->functions.count = module->imports.count = 0;
		return module_damaged(module, error, "its symbols cannot be read");
	}
	module->has_symtab = symtab != NULL;
	module->symbols_read = true;
	return 0;
}

int module_add_debug_symbols(struct module *module, Elf *debug_file, struct error *error)
{
	Elf_Scn *symtab = find_symtab(debug_file);
	int result = module_read_symbols(module, error);
	size_t count = module->functions.count;

	if (result || !symtab || module->has_symtab)
		return result;
	if (!read_symtab(module, debug_file, symtab)) {
		module->functions.count = count;
		return module_damaged(module, error,
				      "the symbols of its debug file cannot be read");
	}
	module->has_symtab = true;
	return 0;
}

struct function_walk module_functions_named(struct module *module,
					    const struct name_matcher *matcher)
{
	struct function_index *index = &module->by_name;
	size_t count = module->functions.count;

	if (++module->name_searches <= SEARCHES_WORTH_AN_INDEX)
		return (struct function_walk){ .count = count };
	/* A module gains functions when its debug file is read. */
	if (!index->lists || index->function_count != count) {
		function_index_reset(index, count);
		while (count--)
			function_index_add_name(index, module->functions.items[count].name,
						(uint32_t)count);
	}
	return function_index_named(index, matcher);
}
