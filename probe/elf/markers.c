#include "probe/elf/markers.h"

#include <gelf.h>
#include <string.h>

#define NOTE_OWNER "stapsdt"
#define NOTE_TYPE 3

/* The start of a note's descriptor. Three strings follow. */
struct note_addresses {
	uint64_t site;
	uint64_t base; /* where .stapsdt.base was when the note was linked */
	uint64_t semaphore;
};

static const char *take_string(const char **at, const char *end)
{
	const char *string = *at, *nul = memchr(string, '\0', (size_t)(end - string));

	*at = nul ? nul + 1 : end;
	return nul ? string : NULL;
}

static bool add_marker(const struct module_section *base, const char *descriptor, size_t size,
		       markers_t *markers)
{
	struct note_addresses addresses;
	struct marker marker;

	if (size < sizeof(addresses))
		return false;
	memcpy(&addresses, descriptor, sizeof(addresses));

	const char *at = descriptor + sizeof(addresses), *end = descriptor + size;
	uint64_t moved = base && addresses.base ? base->header->sh_addr - addresses.base : 0;

	marker.provider = take_string(&at, end);
	marker.name = take_string(&at, end);
	marker.arguments = take_string(&at, end);
	marker.address = addresses.site + moved;
	marker.semaphore = addresses.semaphore ? addresses.semaphore + moved : 0;
	if (!marker.arguments)
		return false;
	/* A linker that discards a function may keep its note, with no address. */
	if (addresses.site)
		vector_push(markers, marker);
	return true;
}

static bool read_notes(const struct module_section *notes, const struct module_section *base,
		       markers_t *markers)
{
	Elf_Data *data = elf_getdata(notes->section, NULL);

	if (!data)
		return !notes->header->sh_size;
	for (size_t at = 0; at < data->d_size;) {
		const char *bytes = data->d_buf;
		size_t owner, descriptor;
		GElf_Nhdr note;

		at = gelf_getnote(data, at, &note, &owner, &descriptor);
		if (!at)
			return false;
		if (note.n_type == NOTE_TYPE && note.n_namesz == sizeof(NOTE_OWNER) &&
		    memcmp(bytes + owner, NOTE_OWNER, sizeof(NOTE_OWNER)) == 0 &&
		    !add_marker(base, bytes + descriptor, note.n_descsz, markers))
			return false;
	}
	return true;
}

static int compare_markers(const void *left, const void *right)
{
	const struct marker *a = left, *b = right;

	return strcmp(a->provider, b->provider) ?: strcmp(a->name, b->name)
						?: COMPARE(a->address, b->address);
}

int markers_read(const struct module *module, markers_t *markers, struct error *error)
{
	const struct module_section *base = module_section(module, ".stapsdt.base");

	vector_each(section, &module->sections)
		if (section->header->sh_type == SHT_NOTE &&
		    strcmp(section->name, ".note.stapsdt") == 0 &&
		    !read_notes(section, base, markers))
			return module_damaged(module, error, "its SDT notes cannot be read");
	vector_sort(markers, compare_markers);
	return 0;
}

bool marker_semaphore_is_sound(const struct module *module, const struct marker *marker)
{
	uint64_t address = marker->semaphore;
	bool writable = false;

	for (size_t i = 0; i < module->segment_count; i++) {
		const Elf64_Phdr *segment = &module->segments[i];
		uint64_t offset = address - segment->p_vaddr;

		if (offset >= segment->p_memsz)
			continue;
		if (segment->p_type == PT_GNU_RELRO)
			return !address;
		writable |= segment->p_type == PT_LOAD && (segment->p_flags & PF_W);
	}
	return !address || (writable && address % sizeof(uint16_t) == 0);
}
