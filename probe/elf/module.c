#include "probe/elf/module.h"

#include <errno.h>
#include <fcntl.h>
#include <gelf.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "probe/arch/machine.h"

#define NOTE_GO_BUILD_ID 4

int module_damaged(const struct module *module, struct error *error, const char *what)
{
	return error_set(error, -EBADMSG, "%s is damaged: %s", module->path, what);
}

static const void *file_bytes(const struct module *module, uint64_t offset, uint64_t size)
{
	if (offset > module->image_size || size > module->image_size - offset)
		return NULL;
	return module->image + offset;
}

const Elf64_Phdr *module_segment_at(const struct module *module, uint64_t address)
{
	for (size_t i = 0; i < module->segment_count; i++) {
		const Elf64_Phdr *segment = &module->segments[i];

		if (segment->p_type == PT_LOAD && address - segment->p_vaddr < segment->p_filesz)
			return segment;
	}
	return NULL;
}

const void *module_bytes(const struct module *module, uint64_t address, uint64_t size)
{
	const Elf64_Phdr *segment = module_segment_at(module, address);

	if (!segment || size > segment->p_filesz - (address - segment->p_vaddr))
		return NULL;
	return module->image + segment->p_offset + (address - segment->p_vaddr);
}

const Elf64_Phdr *module_segment(const struct module *module, uint32_t type)
{
	for (size_t i = 0; i < module->segment_count; i++)
		if (module->segments[i].p_type == type)
			return &module->segments[i];
	return NULL;
}

const struct module_section *module_section(const struct module *module, const char *name)
{
	vector_each(section, &module->sections)
		if (strcmp(section->name, name) == 0)
			return section;
	return NULL;
}

uint64_t module_dynamic_value(const struct module *module, int64_t tag)
{
	for (size_t i = 0; i < module->dynamic_count; i++)
		if (module->dynamic[i].d_tag == tag)
			return module->dynamic[i].d_un.d_val;
	return 0;
}

const char *module_dynamic_string(const struct module *module, uint64_t offset)
{
	return offset < module->dynamic_strings_size ? module->dynamic_strings + offset : NULL;
}

Dwarf_CFI *module_cfi(struct module *module)
{
	if (!module->cfi)
		module->cfi = dwarf_getcfi_elf(module->elf);
	return module->cfi;
}

static int not_elf(const struct module *module, struct error *error)
{
	return error_set(error, -ENOEXEC, "%s is not an ELF program or library", module->path);
}

/* The mapping is private and writable because libelf expects to own an image in memory. */
static int map_file(struct module *module, int fd, struct error *error)
{
	struct stat status;
	void *image;

	if (fstat(fd, &status))
		return error_from_errno(error, "cannot read %s", module->path);
	if (!S_ISREG(status.st_mode) || status.st_size < SELFMAG)
		return not_elf(module, error);
	image = mmap(NULL, (size_t)status.st_size, PROT_READ | PROT_WRITE,
		     MAP_PRIVATE | MAP_NORESERVE, fd, 0);
	if (image == MAP_FAILED)
		return error_from_errno(error, "cannot read %s", module->path);
	module->image = image;
	module->image_size = (size_t)status.st_size;
	return 0;
}

static int read_header(struct module *module, struct error *error)
{
	const Elf64_Ehdr *header = file_bytes(module, 0, sizeof(*header));

	if (memcmp(module->image, ELFMAG, SELFMAG) != 0)
		return not_elf(module, error);
	if (!header)
		return module_damaged(module, error, "it ends inside its header");
	if (header->e_ident[EI_CLASS] == ELFCLASS32)
		return error_set(error, -EOPNOTSUPP, "%s is 32-bit code", module->path);
	if (header->e_ident[EI_CLASS] != ELFCLASS64 || header->e_ident[EI_DATA] != ELFDATA2LSB ||
	    header->e_machine != MACHINE_ELF)
		return error_set(error, -EOPNOTSUPP, "%s is not " MACHINE_NAME " code",
				 module->path);
	if (header->e_type != ET_EXEC && header->e_type != ET_DYN)
		return not_elf(module, error);
	if (header->e_phoff % _Alignof(Elf64_Phdr) || header->e_shoff % _Alignof(Elf64_Shdr))
		return module_damaged(module, error, "its headers are misaligned");
	module->header = header;
	elf_version(EV_CURRENT);
	module->elf = elf_memory((char *)module->image, module->image_size);
	return module->elf ? 0 : module_damaged(module, error, elf_errmsg(-1));
}

static int read_segments(struct module *module, struct error *error)
{
	module->segments = elf64_getphdr(module->elf);
	if (!module->segments || module->header->e_phentsize != sizeof(Elf64_Phdr) ||
	    elf_getphdrnum(module->elf, &module->segment_count))
		return module_damaged(module, error, "its program headers cannot be read");
	for (size_t i = 0; i < module->segment_count; i++) {
		const Elf64_Phdr *segment = &module->segments[i];

		if (segment->p_filesz && !file_bytes(module, segment->p_offset, segment->p_filesz))
			return module_damaged(module, error, "it ends inside a segment");
		if (segment->p_type == PT_LOAD &&
		    (segment->p_vaddr | segment->p_memsz | segment->p_filesz) >> 62)
			return module_damaged(module, error, "a segment has an impossible address");
	}
	return 0;
}

static int read_sections(struct module *module, struct error *error)
{
	size_t count, names;

	if (!module->header->e_shoff)
		return 0;
	if (elf_getshdrnum(module->elf, &count) || !count || elf_getshdrstrndx(module->elf, &names))
		return module_damaged(module, error, "its section headers cannot be read");
	for (size_t i = 0; i < count; i++) {
		struct module_section section = { .section = elf_getscn(module->elf, i) };

		section.header = elf64_getshdr(section.section);
		if (!section.header)
			return module_damaged(module, error, "its section headers cannot be read");
		section.name = elf_strptr(module->elf, names, section.header->sh_name) ?: "";
		if (i && section.header->sh_type != SHT_NOBITS) {
			section.bytes = file_bytes(module, section.header->sh_offset,
						   section.header->sh_size);
			if (!section.bytes)
				return module_damaged(module, error, "it ends inside a section");
		}
		vector_push(&module->sections, section);
	}
	return 0;
}

static int read_interpreter(struct module *module, struct error *error)
{
	const Elf64_Phdr *segment = module_segment(module, PT_INTERP);

	if (!segment || !segment->p_filesz)
		return 0;
	module->interpreter = (const char *)module->image + segment->p_offset;
	if (!memchr(module->interpreter, 0, segment->p_filesz))
		return module_damaged(module, error, "the name of its loader has no end");
	return 0;
}

static void read_notes(struct module *module, const Elf64_Phdr *segment)
{
	Elf_Data *data =
		elf_getdata_rawchunk(module->elf, (int64_t)segment->p_offset, segment->p_filesz,
				     segment->p_align == 8 ? ELF_T_NHDR8 : ELF_T_NHDR);
	size_t at = 0, name, content;
	GElf_Nhdr note;

	while (data && (at = gelf_getnote(data, at, &note, &name, &content))) {
		const char *bytes = data->d_buf;

		if (note.n_type == NT_GNU_BUILD_ID && note.n_namesz == sizeof(ELF_NOTE_GNU) &&
		    memcmp(bytes + name, ELF_NOTE_GNU, sizeof(ELF_NOTE_GNU)) == 0) {
			module->build_id = (const uint8_t *)bytes + content;
			module->build_id_size = note.n_descsz;
		}
		if (note.n_type == NOTE_GO_BUILD_ID && note.n_namesz >= sizeof("Go") &&
		    memcmp(bytes + name, "Go", sizeof("Go")) == 0)
			module->is_go = true;
	}
}

static int find_dynamic(struct module *module, struct error *error)
{
	const Elf64_Phdr *segment = module_segment(module, PT_DYNAMIC);
	uint64_t size;

	if (!segment || !segment->p_filesz)
		return 0;
	if (segment->p_offset % _Alignof(Elf64_Dyn))
		return module_damaged(module, error, "its dynamic section is misaligned");
	module->dynamic = (const void *)(module->image + segment->p_offset);
	while (module->dynamic_count < segment->p_filesz / sizeof(Elf64_Dyn) &&
	       module->dynamic[module->dynamic_count].d_tag != DT_NULL)
		module->dynamic_count++;

	size = module_dynamic_value(module, DT_STRSZ);
	module->dynamic_strings =
		module_bytes(module, module_dynamic_value(module, DT_STRTAB), size);
	if (size && (!module->dynamic_strings || module->dynamic_strings[size - 1]))
		return module_damaged(module, error, "its dynamic strings cannot be read");
	module->dynamic_strings_size = size;
	return 0;
}

/* Where the string that a tag names is kept, or NULL if it names none that we want. */
static const char **string_of_tag(struct module *module, int64_t tag)
{
	switch (tag) {
	case DT_NEEDED:
		return vector_push(&module->needed, NULL);
	case DT_SONAME:
		return &module->soname;
	case DT_RPATH:
		return &module->rpath;
	case DT_RUNPATH:
		return &module->runpath;
	default:
		return NULL;
	}
}

static int read_dynamic(struct module *module, struct error *error)
{
	for (size_t i = 0; i < module->dynamic_count; i++) {
		const Elf64_Dyn *entry = &module->dynamic[i];
		const char **string = string_of_tag(module, entry->d_tag);

		if (entry->d_tag == DT_TEXTREL ||
		    (entry->d_tag == DT_FLAGS && (entry->d_un.d_val & DF_TEXTREL)))
			module->has_text_relocations = true;
		if (!string)
			continue;
		*string = module_dynamic_string(module, entry->d_un.d_val);
		if (!*string)
			return module_damaged(module, error, "a library's name cannot be read");
	}
	return 0;
}

static void classify(struct module *module)
{
	for (size_t i = 0; i < module->segment_count; i++)
		if (module->segments[i].p_type == PT_NOTE)
			read_notes(module, &module->segments[i]);
	if (module_section(module, ".go.buildinfo") || module_section(module, ".gopclntab"))
		module->is_go = true;
	module->is_loader = module->soname &&
			    strncmp(module->soname, LOADER_PREFIX, strlen(LOADER_PREFIX)) == 0;
	module->is_libc = module->soname && strcmp(module->soname, LIBC_NAME) == 0;
	module->is_static =
		!module->interpreter && (module->header->e_type == ET_EXEC ||
					 (module_dynamic_value(module, DT_FLAGS_1) & DF_1_PIE));
}

int module_open(int fd, const char *path, struct module **out, struct error *error)
{
	struct module *module = xcalloc(1, sizeof(*module));
	int result;

	module->path = xstrdup(path);
	result = map_file(module, fd, error);
	result = result ?: read_header(module, error);
	result = result ?: read_segments(module, error);
	result = result ?: read_sections(module, error);
	result = result ?: read_interpreter(module, error);
	result = result ?: find_dynamic(module, error);
	result = result ?: read_dynamic(module, error);
	if (result) {
		module_close(module);
		return result;
	}
	classify(module);
	*out = module;
	return 0;
}

int module_open_path(const char *path, struct module **out, struct error *error)
{
	/* O_NONBLOCK, so that a FIFO is refused instead of waited for. */
	int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
	int result;

	if (fd < 0)
		return error_from_errno(error, "cannot open %s", path);
	result = module_open(fd, path, out, error);
	close(fd);
	return result;
}

void module_close(struct module *module)
{
	if (!module)
		return;
	if (module->code_map)
		module->free_code_map(module->code_map);
	if (module->debug_info)
		module->close_debug_info(module->debug_info);
	vector_each(string, &module->strings)
		free(*string);
	vector_free(&module->strings);
	vector_free(&module->functions);
	function_index_free(&module->by_name);
	vector_free(&module->imports);
	vector_free(&module->needed);
	vector_free(&module->sections);
	dwarf_cfi_end(module->cfi);
	elf_end(module->elf);
	if (module->image)
		munmap((void *)module->image, module->image_size);
	free(module->path);
	free(module);
}
