#include "probe/dwarf/units.h"

#include <errno.h>
#include <gelf.h>
#include <stdio.h>
#include <string.h>

#include "probe/dwarf/instances.h"
#include "probe/dwarf/source.h"

#define MAX_LISTED 20

void debug_damaged(struct debug_info *info, const char *what)
{
	if (!info->failure)
		info->failure = error_set(&info->failure_text, -EBADMSG,
					  "the debug information in %s is damaged: %s", info->path,
					  what ?: dwarf_errmsg(-1));
}

int debug_outcome(const struct debug_info *info, int result, struct error *error)
{
	if (info->failure)
		*error = info->failure_text;
	return info->failure ?: result;
}

void error_list_item(struct error *error, unsigned *count, const char *intro, const char *name)
{
	size_t used = strlen(error->text);

	if (*count <= MAX_LISTED)
		snprintf(error->text + used, sizeof(error->text) - used, "%s %s",
			 *count ? "," : intro, *count < MAX_LISTED ? name : "...");
	++*count;
}

static Elf_Scn *find_section(Elf *elf, const char *name, GElf_Shdr *header)
{
	Elf_Scn *section = NULL;
	size_t names;

	if (elf_getshdrstrndx(elf, &names))
		return NULL;
	while ((section = elf_nextscn(elf, section)) && gelf_getshdr(section, header)) {
		const char *full = elf_strptr(elf, names, header->sh_name) ?: "";
		const char *tail = strstr(full, "debug_");

		if (tail && tail - full <= 2 && strcmp(tail + strlen("debug_"), name) == 0)
			return section;
	}
	return NULL;
}

struct bytes debug_section(Dwarf *dwarf, const char *name)
{
	GElf_Shdr header;
	Elf_Scn *section = dwarf ? find_section(dwarf_getelf(dwarf), name, &header) : NULL;
	Elf_Data *data = section ? elf_getdata(section, NULL) : NULL;

	return data && data->d_buf ? (struct bytes){ data->d_buf, data->d_size }
				   : (struct bytes){ 0 };
}

/* libdw passes over a section that it cannot uncompress, and over text that has no end. */
static void check_sections(struct debug_info *info, Dwarf *dwarf)
{
	static const char *const used[] = { "info",   "abbrev",	  "line",	"line_str",
					    "str",    "addr",	  "loc",	"loclists",
					    "ranges", "rnglists", "str_offsets" };
	GElf_Shdr header;

	for (size_t i = 0; dwarf && i < ARRAY_SIZE(used); i++) {
		struct bytes content = debug_section(dwarf, used[i]);
		bool is_text = strcmp(used[i], "str") == 0 || strcmp(used[i], "line_str") == 0;

		if (find_section(dwarf_getelf(dwarf), used[i], &header) &&
		    (header.sh_flags & SHF_COMPRESSED))
			debug_damaged(info, "libdw cannot uncompress one of its sections");
		if (is_text && content.size && content.start[content.size - 1])
			debug_damaged(info, "its last string has no end");
	}
}

static void locate_bytes(struct debug_info *info, struct unit *unit, Dwarf *dwarf,
			 struct bytes section)
{
	Dwarf_Off start = dwarf_dieoffset(&unit->die) - dwarf_cuoffset(&unit->die);
	const uint8_t *first = unit->die.addr;
	uint8_t offset_size;
	Dwarf_Off end;

	if (first < section.start || first >= section.start + section.size)
		return;
	if (dwarf_nextcu(dwarf, start, &end, NULL, NULL, NULL, &offset_size) ||
	    end > section.size || end <= start)
		debug_damaged(info, "a unit is cut short");
	else if (offset_size == sizeof(uint32_t))
		unit->bytes = (struct bytes){ section.start + start, end - start };
}

static void add_split_half(struct debug_info *info, struct unit *unit, Dwarf_Die *split)
{
	const char *name = die_string(&unit->die, DW_AT_dwo_name)
				   ?: die_string(&unit->die, DW_AT_GNU_dwo_name);

	if (split->addr)
		unit->die = *split;
	else if (name && !info->failure)
		info->failure = error_set(&info->failure_text, -ESTALE,
					  "%s needs %s, which is missing or from another build",
					  info->path, name);
}

static void add_units(struct debug_info *info, Dwarf *dwarf)
{
	struct bytes section = debug_section(dwarf, "info");
	Dwarf_CU *cu = NULL;
	Dwarf_Die die, split;
	uint8_t type;
	int result;

	if (!section.size)
		return;
	while (!(result = dwarf_get_units(dwarf, cu, &cu, NULL, &type, &die, &split))) {
		struct unit unit = { .die = die, .skeleton = die };
		int tag = die.addr ? dwarf_tag(&die) : DW_TAG_invalid;

		unit.has_code = tag == DW_TAG_compile_unit || tag == DW_TAG_skeleton_unit;
		if (!unit.has_code && tag != DW_TAG_partial_unit && tag != DW_TAG_type_unit) {
			debug_damaged(info, "a unit is of no known kind");
			return;
		}
		if (type == DW_UT_skeleton)
			add_split_half(info, &unit, &split);
		locate_bytes(info, &unit, dwarf, section);
		vector_push(&info->units, unit);
	}
	if (result < 0)
		debug_damaged(info, NULL);
}

static void load(struct debug_info *info)
{
	int result;

	info->dwarf = dwarf_begin_elf(info->elf, DWARF_C_READ, NULL);
	if (!info->dwarf) {
		debug_damaged(info, NULL);
		return;
	}
	if (debug_section(info->dwarf, "sup").size)
		result = error_set(&info->failure_text, -ENOTSUP,
				   "%s needs a supplementary file, as from dwz --dwarf-5, which is "
				   "not supported",
				   info->path);
	else
		result = debug_open_shared_file(info, &info->failure_text);
	info->failure = info->failure ?: result;
	check_sections(info, info->dwarf);
	check_sections(info, info->shared);
	if (info->failure)
		return;
	add_units(info, info->dwarf);
	if (!info->units.count)
		debug_damaged(info, "it has no units");
	add_units(info, info->shared);
	vector_each(unit, &info->units)
		dictionary_add(&info->unit_by_cu, &unit->die.cu, sizeof(Dwarf_CU *), NULL)
			->pointer = unit;
}

int units_load(struct debug_info *info, struct error *error)
{
	if (!info->loaded)
		load(info);
	info->loaded = true;
	return debug_outcome(info, 0, error);
}

void units_free(struct debug_info *info)
{
	vector_each(unit, &info->units) {
		instances_free(unit);
		vector_free(&unit->rows);
		dictionary_free(&unit->prefixes);
	}
	vector_free(&info->units);
	vector_free(&info->ranges);
	dictionary_free(&info->unit_by_cu);
	dictionary_free(&info->sources);
	dictionary_free(&info->source_by_index);
	dictionary_free(&info->definitions);
	dictionary_free(&info->types);
	dictionary_free(&info->symbols);
	dictionary_free(&info->lookups);
	dictionary_free(&info->globals);
	function_index_free(&info->by_name);
}

struct unit *unit_of(struct debug_info *info, Dwarf_CU *cu)
{
	struct dictionary_entry *entry =
		dictionary_find(&info->unit_by_cu, &cu, sizeof(Dwarf_CU *));

	return entry ? entry->pointer : NULL;
}

/* Of several units that describe one function, the first comes last. */
static int compare_ranges(const void *left, const void *right)
{
	const struct unit_range *a = left, *b = right;

	return COMPARE(a->start, b->start) ?: COMPARE(b->unit, a->unit);
}

static void read_ranges(struct debug_info *info)
{
	vector_each(unit, &info->units) {
		struct unit_range range = { .unit = unit };
		ptrdiff_t next = 0;
		Dwarf_Addr base;

		/* The linker gives code that it has discarded the address 0 or 1. */
		while (unit->has_code && (next = dwarf_ranges(&unit->skeleton, next, &base,
							      &range.start, &range.end)) > 0)
			if (range.start > 1 && range.start < range.end)
				vector_push(&info->ranges, range);
	}
	vector_sort(&info->ranges, compare_ranges);
	info->ranges_read = true;
}

struct unit *unit_at(struct debug_info *info, uint64_t address)
{
	Dwarf_Die die;
	size_t count;

	/* .debug_aranges is quick, but clang leaves its units out of it. */
	if (dwarf_addrdie(info->dwarf, address, &die) && unit_of(info, die.cu))
		return unit_of(info, die.cu);
	if (!info->ranges_read)
		read_ranges(info);
	count = PARTITION(info->ranges.count, i, info->ranges.items[i].start <= address);
	return count && address < info->ranges.items[count - 1].end
		       ? info->ranges.items[count - 1].unit
		       : NULL;
}

static struct source *source_in_table(struct debug_info *info, struct unit *unit,
				      Dwarf_Files *files, size_t index)
{
	const uintptr_t key[] = { (uintptr_t)files, index };
	struct dictionary_entry *entry =
		dictionary_add(&info->source_by_index, key, sizeof(key), NULL);
	const char *name = entry->pointer ? NULL : dwarf_filesrc(files, index, NULL, NULL);

	if (name)
		entry->pointer =
			source_get(info, die_string(&unit->skeleton, DW_AT_comp_dir), name);
	return entry->pointer;
}

static struct row read_row(struct debug_info *info, struct unit *unit, Dwarf_Line *line)
{
	struct row row = { 0 };
	int number = 0, column = 0;
	bool is_end = false;
	Dwarf_Files *files;
	size_t index;

	dwarf_lineaddr(line, &row.address);
	dwarf_lineendsequence(line, &is_end);
	if (is_end)
		return row;
	dwarf_lineno(line, &number);
	dwarf_linecol(line, &column);
	dwarf_linebeginstatement(line, &row.is_statement);
	row.line = (unsigned)number;
	row.column = (unsigned)column;
	if (dwarf_line_file(line, &files, &index))
		debug_damaged(info, NULL);
	else
		row.source = source_in_table(info, unit, files, index);
	return row;
}

void unit_read_rows(struct debug_info *info, struct unit *unit)
{
	Dwarf_Lines *lines;
	size_t count;

	if (unit->rows_read || !dwarf_hasattr(&unit->skeleton, DW_AT_stmt_list))
		return;
	unit->rows_read = true;
	if (dwarf_getsrclines(&unit->skeleton, &lines, &count)) {
		debug_damaged(info, NULL);
		return;
	}
	for (size_t i = 0; i < count; i++)
		vector_push(&unit->rows, read_row(info, unit, dwarf_onesrcline(lines, i)));
}

size_t unit_row_index(const struct unit *unit, uint64_t address)
{
	return PARTITION(unit->rows.count, i, unit->rows.items[i].address < address);
}

uint64_t die_number(Dwarf_Die *die, unsigned name, uint64_t fallback)
{
	Dwarf_Attribute attribute;
	Dwarf_Word value;

	return dwarf_formudata(dwarf_attr_integrate(die, name, &attribute), &value) ? fallback
										    : value;
}

const char *die_string(Dwarf_Die *die, unsigned name)
{
	Dwarf_Attribute attribute;

	return dwarf_formstring(dwarf_attr_integrate(die, name, &attribute));
}

bool die_flag(Dwarf_Die *die, unsigned name)
{
	Dwarf_Attribute attribute;
	bool value;

	return dwarf_formflag(dwarf_attr_integrate(die, name, &attribute), &value) == 0 && value;
}

bool die_follow(Dwarf_Die *die, unsigned name, Dwarf_Die *target)
{
	Dwarf_Attribute attribute;

	return dwarf_formref_die(dwarf_attr_integrate(die, name, &attribute), target);
}

Dwarf_Die die_origin(Dwarf_Die *die)
{
	Dwarf_Die origin = *die, next;
	Dwarf_Attribute link;

	for (unsigned steps = 0;
	     steps < DEBUG_MAX_DEPTH &&
	     dwarf_formref_die(dwarf_attr(&origin, DW_AT_abstract_origin, &link), &next);
	     steps++)
		origin = next;
	return origin;
}

/* dwarf_decl_file() takes index 0 for "none", which it no longer is in DWARF 5. */
struct source *die_source(struct debug_info *info, Dwarf_Die *die, unsigned name)
{
	Dwarf_Attribute attribute;
	Dwarf_Files *files;
	struct unit *unit;
	Dwarf_Word index;

	if (dwarf_formudata(dwarf_attr_integrate(die, name, &attribute), &index))
		return NULL;
	unit = unit_of(info, attribute.cu);
	if (!unit || !dwarf_hasattr(&unit->skeleton, DW_AT_stmt_list))
		return NULL;
	if (dwarf_getsrcfiles(&unit->die, &files, NULL)) {
		debug_damaged(info, NULL);
		return NULL;
	}
	return source_in_table(info, unit, files, index);
}

bool die_stepped(struct debug_info *info, int result)
{
	if (result < 0)
		debug_damaged(info, NULL);
	return result == 0 && !info->failure;
}
