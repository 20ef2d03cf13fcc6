/*
 * A trace often comes from another processor and its addresses from the kernel. A struct module
 * can be neither, so this reads symbol tables through libelf's generic interface.
 */
#include "timeline/symbols.h"

#include <errno.h>
#include <gelf.h>
#include <stdio.h>

#include "probe/elf/names.h"

#define MAX_LIST_SIZE (256 << 20)
#define LONGEST_FUNCTION 0x10000 /* of those whose size is not told */

static void add_symbol(struct symbols *symbols, uint64_t address, uint64_t size, const char *name)
{
	vector_push(&symbols->sorted,
		    (struct symbol){ address, size ?: LONGEST_FUNCTION,
				     arena_string(&symbols->names, name), false });
}

static void add_elf(struct symbols *symbols, Elf *elf, uint64_t offset)
{
	GElf_Ehdr header;
	uint64_t thumb_bit = gelf_getehdr(elf, &header) && header.e_machine == EM_ARM;

	for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
		GElf_Shdr table;
		GElf_Sym symbol;

		if (!gelf_getshdr(section, &table) ||
		    (table.sh_type != SHT_SYMTAB && table.sh_type != SHT_DYNSYM))
			continue;
		for (int i = 0; gelf_getsym(elf_getdata(section, NULL), i, &symbol); i++) {
			const char *name = elf_strptr(elf, table.sh_link, symbol.st_name);

			if (name && GELF_ST_TYPE(symbol.st_info) == STT_FUNC && symbol.st_shndx)
				add_symbol(symbols, (symbol.st_value & ~thumb_bit) + offset,
					   symbol.st_size, name);
		}
	}
}

/* Lines are "ADDRESS TYPE NAME", and a module's name may follow. Gives false if too many. */
static bool add_list(struct symbols *symbols, FILE *file, uint64_t offset)
{
	char line[1024], name[512], type, *rest;

	for (size_t size = 0; fgets(line, sizeof(line), file) && *line;) {
		uint64_t address = strtoull(line, &rest, 16);

		if ((size += strlen(line)) > MAX_LIST_SIZE)
			return false;
		if (address && sscanf(rest, " %c %511s", &type, name) == 2 && strchr("tTwW", type))
			add_symbol(symbols, address + offset, 0, name);
	}
	return true;
}

/* Of several at one address the last is found: let that be the one with the shortest name. */
static int compare_symbols(const void *left, const void *right)
{
	const struct symbol *a = left, *b = right;

	return COMPARE(a->address, b->address) ?: COMPARE(strlen(b->name), strlen(a->name));
}

int symbols_add(struct symbols *symbols, const char *path, uint64_t offset, struct error *error)
{
	size_t before = symbols->sorted.count;
	FILE *file = fopen(path, "re");
	bool is_elf, fits = true;
	Elf *elf;

	if (!file)
		return error_from_errno(error, "cannot read %s", path);
	elf_version(EV_CURRENT);
	elf = elf_begin(fileno(file), ELF_C_READ, NULL);
	is_elf = elf_kind(elf) == ELF_K_ELF;
	if (is_elf)
		add_elf(symbols, elf, offset);
	else
		fits = add_list(symbols, file, offset);
	elf_end(elf);
	fclose(file);
	if (!fits)
		return error_set(error, -EFBIG, "%s: a list of symbols has at most %d MiB", path,
				 MAX_LIST_SIZE >> 20);
	if (symbols->sorted.count == before)
		return error_set(error, -ENODATA, "%s names no functions: %s", path,
				 is_elf ? "it is stripped or damaged"
					: "it is neither an ELF file nor kallsyms as root sees it");
	vector_sort(&symbols->sorted, compare_symbols);
	return 0;
}

static struct symbol *symbol_at(const struct symbols *symbols, uint64_t address)
{
	struct symbol *items = symbols->sorted.items;
	size_t low = PARTITION(symbols->sorted.count, i, items[i].address <= address);

	return low && address - items[low - 1].address < items[low - 1].size ? &items[low - 1]
									     : NULL;
}

void symbols_describe(struct symbols *symbols, uint64_t address, struct line *line)
{
	struct symbol *symbol = symbol_at(symbols, address);

	if (!symbol) {
		line_add_hex(line, address);
		return;
	}
	if (!symbol->is_source_name) {
		char *name = symbol_source_name(symbol->name, false);

		symbol->name = arena_string(&symbols->names, name);
		symbol->is_source_name = true;
		free(name);
	}
	line_add(line, symbol->name);
	if (address > symbol->address) {
		line_add(line, "+");
		line_add_hex(line, address - symbol->address);
	}
}

void symbols_free(struct symbols *symbols)
{
	vector_free(&symbols->sorted);
	arena_free(&symbols->names);
}
