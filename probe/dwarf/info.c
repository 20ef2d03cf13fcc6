#include "probe/dwarf/info.h"

#include <elfutils/libdwelf.h>
#include <errno.h>
#include <gelf.h>
#include <libgen.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>
#include <zlib.h>

#include "probe/dwarf/source.h"
#include "probe/dwarf/units.h"

#define SYSTEM_DIRECTORY "/usr/lib/debug"

/* A search for a file, which is known by its build id or, failing that, by its checksum. */
struct search {
	struct debug_info *info;
	const char *owner; /* the file that refers to it */
	struct bytes build_id;
	bool has_checksum;
	uint32_t checksum;
	bool may_be_strings_only;

	Elf *elf;
	const char *path;
	int result; /* why there is none so far */
	struct error *error;
};

void *debug_keep(struct debug_info *info, void *memory)
{
	vector_push(&info->allocations, memory);
	return memory;
}

static bool has_dwarf(Elf *elf)
{
	Elf_Scn *section = NULL;
	size_t names;

	if (elf_getshdrstrndx(elf, &names))
		return false;
	while ((section = elf_nextscn(elf, section))) {
		GElf_Shdr header;
		const char *name;

		if (!gelf_getshdr(section, &header) || header.sh_type == SHT_NOBITS)
			continue;
		name = elf_strptr(elf, names, header.sh_name) ?: "";
		if (strcmp(name, ".debug_info") == 0 || strcmp(name, ".zdebug_info") == 0)
			return true;
	}
	return false;
}

static bool is_whole(Elf *elf)
{
	size_t count;

	/* libelf reports no sections when their headers, which come last, are cut off. */
	return elf_kind(elf) == ELF_K_ELF && elf_getshdrnum(elf, &count) == 0 && count;
}

static bool is_same_build(const struct search *search, Elf *elf)
{
	const void *id;
	ssize_t id_size = dwelf_elf_gnu_build_id(elf, &id);
	const char *image;
	size_t size;

	if (search->build_id.size && id_size > 0)
		return (size_t)id_size == search->build_id.size &&
		       memcmp(id, search->build_id.start, search->build_id.size) == 0;
	image = elf_rawfile(elf, &size);
	return search->has_checksum && image &&
	       crc32_z(0, (const uint8_t *)image, size) == search->checksum;
}

static Elf *map_elf(int fd)
{
	Elf *elf = elf_begin(fd, ELF_C_READ_MMAP, NULL);

	/* Reads whatever is not mapped, so that the descriptor can go. */
	if (elf && elf_cntl(elf, ELF_C_FDREAD)) {
		elf_end(elf);
		return NULL;
	}
	return elf;
}

static void consider(struct search *search, int fd, const char *path)
{
	Elf *elf = map_elf(fd);

	if (!elf || !is_whole(elf)) {
		search->result = error_set(search->error, -EBADMSG,
					   "%s is damaged: it is not a whole ELF file", path);
	} else if (!search->may_be_strings_only && !has_dwarf(elf)) {
		/* The stripped file itself, or one that has only symbols. */
	} else if (!is_same_build(search, elf)) {
		search->result = error_set(search->error, -ESTALE,
					   "%s is from another build than %s", path, search->owner);
	} else {
		search->elf = elf;
		search->path = debug_keep(search->info, xstrdup(path));
		search->result = 0;
		return;
	}
	elf_end(elf);
}

/* Takes the path over. */
static void try_path(struct search *search, char *path)
{
	int fd = search->elf ? -1 : open_regular_file(path);

	if (fd >= 0) {
		consider(search, fd, path);
		close(fd);
	} else if (fd == -EACCES && search->result == -ENOENT) {
		search->result =
			error_set(search->error, fd, "cannot open %s: %s", path, strerror(-fd));
	}
	free(path);
}

/* Tries `tail` under each debug directory. */
static void try_directories(struct search *search, const char *tail)
{
	char *list = xasprintf("%s:" SYSTEM_DIRECTORY, search->info->paths.debug ?: "");
	char *rest;

	for (char *top = strtok_r(list, ":", &rest); top; top = strtok_r(NULL, ":", &rest))
		try_path(search, xasprintf("%s/%s", top, tail));
	free(list);
}

static void try_build_id(struct search *search)
{
	struct bytes id = search->build_id;
	char *digits, *tail;

	if (id.size < 2)
		return;
	digits = xcalloc(id.size + 1, 2);
	for (size_t i = 0; i < id.size; i++)
		sprintf(digits + 2 * i, "%02x", id.start[i]);
	tail = xasprintf(".build-id/%.2s/%s.debug", digits, digits + 2);
	try_directories(search, tail);
	free(tail);
	free(digits);
}

/* Tries a name beside the owner, and under the debug directories with and without its place. */
static void try_name(struct search *search, const char *name)
{
	char *owner = realpath(search->owner, NULL) ?: xstrdup(search->owner);
	const char *directory = dirname(owner);
	char *placed = xasprintf("%s/%s", directory, name);

	try_path(search, xstrdup(name[0] == '/' ? name : placed));
	try_path(search, xasprintf("%s/.debug/%s", directory, name));
	try_directories(search, placed + (placed[0] == '/'));
	try_directories(search, path_base(name));
	free(placed);
	free(owner);
}

static int find_separate_file(struct debug_info *info, struct error *error)
{
	const struct module *module = info->module;
	struct search search = {
		.info = info,
		.owner = module->path,
		.build_id = { module->build_id, module->build_id_size },
		.result = error_set(error, -ENOENT, "%s has no debug information", module->path),
		.error = error,
	};
	const char *link = dwelf_elf_gnu_debuglink(module->elf, &search.checksum);
	char *usual = xasprintf("%s.debug", path_base(module->path));

	search.has_checksum = link;
	try_build_id(&search);
	if (!search.elf && (link || search.build_id.size))
		try_name(&search, link ?: usual);
	free(usual);
	info->elf = search.elf;
	info->path = search.path;
	return search.result;
}

/* Left to itself, libdw would take any file of that name, or go on without one. */
int debug_open_shared_file(struct debug_info *info, struct error *error)
{
	struct search search = {
		.info = info, .owner = info->path, .may_be_strings_only = true, .error = error
	};
	const char *name;
	const void *id;
	ssize_t id_size = dwelf_dwarf_gnu_debugaltlink(info->dwarf, &name, &id);

	if (id_size < 0)
		debug_damaged(info, NULL);
	if (id_size <= 0)
		return 0;
	search.build_id = (struct bytes){ id, (size_t)id_size };
	search.result =
		error_set(error, -ESTALE, "%s needs %s, which is missing", info->path, name);
	try_name(&search, name);
	try_build_id(&search);
	if (search.result)
		return search.result;
	info->shared_elf = search.elf;
	info->shared = dwarf_begin_elf(search.elf, DWARF_C_READ, NULL);
	if (!info->shared)
		return error_set(error, -EBADMSG, "%s cannot be read: %s", search.path,
				 dwarf_errmsg(-1));
	dwarf_setalt(info->dwarf, info->shared);
	return 0;
}

static const char *keep_text(struct debug_info *info, const char *text)
{
	return text ? debug_keep(info, xstrdup(text)) : NULL;
}

int debug_info_open(struct module *module, const struct debug_paths *paths, struct debug_info **out,
		    struct error *error)
{
	struct debug_info *info = xcalloc(1, sizeof(*info));
	int result = 0;

	info->module = module;
	if (paths) {
		info->paths.debug = keep_text(info, paths->debug);
		info->paths.source = keep_text(info, paths->source);
	}
	if (has_dwarf(module->elf)) {
		info->elf = module->elf;
		info->path = module->path;
	} else {
		result = find_separate_file(info, error);
	}
	if (result) {
		debug_info_close(info);
		return result;
	}
	*out = info;
	return 0;
}

void debug_info_close(struct debug_info *info)
{
	if (!info)
		return;
	units_free(info);
	dwarf_end(info->dwarf);
	dwarf_end(info->shared);
	elf_end(info->shared_elf);
	if (debug_info_is_separate(info))
		elf_end(info->elf);
	vector_each(memory, &info->allocations)
		free(*memory);
	vector_free(&info->allocations);
	free(info);
}

const char *debug_info_path(const struct debug_info *info)
{
	return info->path;
}

Elf *debug_info_elf(const struct debug_info *info)
{
	return info->elf;
}

bool debug_info_is_separate(const struct debug_info *info)
{
	return info->elf != info->module->elf;
}
