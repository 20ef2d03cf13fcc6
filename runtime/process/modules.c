#include "runtime/process/modules.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/auxv.h>
#include <unistd.h>

#include "runtime/heap.h"
#include "runtime/libc/system.h"
#include "runtime/process/exports.h"
#include "runtime/troubles.h"

struct module *modules;
const char *runtime_path;

static const struct r_debug *first_namespace;
static uintptr_t vdso;
static uint32_t last_id;

const struct r_debug *loader_namespaces(void)
{
	return first_namespace;
}

const struct r_debug *loader_next_namespace(const struct r_debug *space)
{
	const struct r_debug_extended *extended = (const void *)space;

	return first_namespace->r_version >= 2 && extended->r_next ? &extended->r_next->base : NULL;
}

/*
 * The loader's own record is whole only in the first namespace: the others have stand-ins for it,
 * at its address.
 */
static bool is_ignored(const struct link_map *link, const struct r_debug *space)
{
	return link->l_ld == _DYNAMIC || !link->l_ld ||
	       (space != first_namespace && link->l_addr == first_namespace->r_ldbase);
}

/* Both lists are in order of loading, so the search mostly ends where it begins. */
static struct module *find_link(const struct link_map *link, struct module *guess)
{
	if (guess && guess->link == link)
		return guess;
	for (struct module *module = modules; module; module = module->next)
		if (module->link == link)
			return module;
	return NULL;
}

static struct module *append(const struct link_map *link)
{
	bool is_main = link == first_namespace->r_map;
	const char *name = is_main ? (const char *)getauxval(AT_EXECFN) : link->l_name;
	struct module *module = heap_alloc(sizeof(*module) + strlen(name) + 1);
	struct module **end = &modules;

	if (!module) {
		trouble(ABI_TROUBLE_UNOBSERVED, name, "the process was out of memory");
		return NULL;
	}
	*module = (struct module){
		.link = link,
		.id = ++last_id,
		.bias = link->l_addr,
		.is_main = is_main,
		.is_vdso = (uintptr_t)link->l_ld - vdso < page_size,
		.is_new = true,
	};
	memcpy(module->name, name, strlen(name) + 1);
	while (*end)
		end = &(*end)->next;
	/* Pairs with the acquire in modules_next(). */
	__atomic_store_n(end, module, __ATOMIC_RELEASE);
	return module;
}

static void list_namespace(const struct r_debug *space)
{
	struct module *guess = modules;

	for (const struct link_map *link = space->r_map; link; link = link->l_next) {
		struct module *module;

		if (is_ignored(link, space))
			continue;
		module = find_link(link, guess);
		if (!module)
			module = append(link);
		if (module) {
			module->is_listed = true;
			guess = module->next;
		}
	}
}

struct module *modules_update(void)
{
	struct module *gone = NULL;

	for (const struct r_debug *space = first_namespace; space;
	     space = loader_next_namespace(space))
		list_namespace(space);
	for (struct module **link = &modules; *link;) {
		struct module *module = *link;

		if (module->is_listed) {
			module->is_listed = false;
			link = &module->next;
			continue;
		}
		/*
		 * A hit that has reached the module goes on through its `next`, so that stays. One
		 * that has not meets the next module here first: pairs with the acquire in
		 * modules_next().
		 */
		__atomic_store_n(link, module->next, __ATOMIC_RELEASE);
		module->next_gone = gone;
		gone = module;
	}
	return gone;
}

void modules_start(void)
{
	/* The program may hold a copy of _r_debug that the loader does not keep up. */
	const ElfW(Dyn) *real = exports_dynamic_entry(_r_debug.r_map->l_ld, DT_DEBUG);

	first_namespace = real && real->d_un.d_ptr ? (const void *)real->d_un.d_ptr : &_r_debug;
	vdso = getauxval(AT_SYSINFO_EHDR);
	for (const struct link_map *link = first_namespace->r_map; link; link = link->l_next)
		if (link->l_ld == _DYNAMIC)
			runtime_path = link->l_name;
	modules_update();
	for (struct module *module = modules; module; module = module->next)
		module->is_permanent = module->is_relocated = true;
}

void module_free(struct module *module)
{
	heap_free(module->segments);
	heap_free(module);
}

struct module *module_by_id(uint32_t id)
{
	struct module *module = modules;

	while (module && module->id != id)
		module = module->next;
	return module;
}

bool module_holds(const struct module *module, uintptr_t address, size_t size, uint32_t flags)
{
	for_each_segment(segment, module) {
		uintptr_t offset = address - module->bias - segment->p_vaddr;

		if (segment->p_type == PT_LOAD && (segment->p_flags & flags) == flags &&
		    offset < segment->p_memsz && size <= segment->p_memsz - offset)
			return true;
	}
	return false;
}

/* Takes the segments, if they are those of what is mapped. */
static int adopt_segments(struct module *module, ElfW(Phdr) * segments, size_t count)
{
	uintptr_t start = UINTPTR_MAX, end = 0;
	bool is_same_file = false;

	for (const ElfW(Phdr) *segment = segments; segment < segments + count; segment++) {
		uintptr_t address = module->bias + segment->p_vaddr;

		is_same_file |=
			segment->p_type == PT_DYNAMIC && address == (uintptr_t)module->link->l_ld;
		if (segment->p_type == PT_LOAD) {
			start = address < start ? address : start;
			end = address + segment->p_memsz;
		}
	}
	if (!is_same_file)
		return -ESTALE;
	module->segments = segments;
	module->segment_count = count;
	module->start = start;
	/* Pairs with the acquire in spans(), as hits may be walking past the module. */
	__atomic_store_n(&module->end, end, __ATOMIC_RELEASE);
	return 0;
}

/* The loader offers the segments only through calls that take its locks, and would be counted. */
static int read_segments(struct module *module, int fd)
{
	ElfW(Ehdr) header;
	ElfW(Phdr) * segments;
	size_t size;
	int err = -ENOEXEC;

	if (pread(fd, &header, sizeof(header), 0) != sizeof(header) ||
	    memcmp(header.e_ident, ELFMAG, SELFMAG) != 0)
		return -ENOEXEC;
	size = header.e_phnum * sizeof(*segments);
	segments = heap_alloc(size);
	if (!segments)
		return -ENOMEM;
	if (pread(fd, segments, size, (off_t)header.e_phoff) == (ssize_t)size)
		err = adopt_segments(module, segments, header.e_phnum);
	if (err)
		heap_free(segments);
	return err;
}

/* The kernel changes the protection only of the whole image, which ends in its section headers. */
static int describe_vdso(struct module *module)
{
	const ElfW(Ehdr) *image = (const void *)vdso;
	ElfW(Phdr) *segments =
		heap_copy((const char *)image + image->e_phoff, image->e_phnum * sizeof(*segments));
	int err;

	if (!segments)
		return -ENOMEM;
	for (ElfW(Phdr) *segment = segments; segment < segments + image->e_phnum; segment++)
		if (segment->p_type == PT_LOAD)
			segment->p_memsz =
				image->e_shoff + (size_t)image->e_shnum * image->e_shentsize;
	err = adopt_segments(module, segments, image->e_phnum);
	if (err)
		heap_free(segments);
	return err;
}

/* The notes hold the build id, which tells whether a file has been replaced since it was mapped. */
static bool has_same_notes(const struct module *module, int fd)
{
	for_each_segment(segment, module) {
		uintptr_t notes = module->bias + segment->p_vaddr;
		char start[128];
		size_t size = segment->p_filesz < sizeof(start) ? segment->p_filesz : sizeof(start);

		if (segment->p_type == PT_NOTE && module_holds(module, notes, size, PF_R) &&
		    (pread(fd, start, size, (off_t)segment->p_offset) != (ssize_t)size ||
		     memcmp(start, (void *)notes, size) != 0))
			return false;
	}
	return true;
}

static int open_path(struct module *module, const char *path)
{
	int fd = open(path, O_RDONLY | O_CLOEXEC);
	int err;

	if (fd < 0)
		return -errno;
	err = module->segments ? 0 : read_segments(module, fd);
	if (!err && (module->is_running || module->is_main) && !has_same_notes(module, fd))
		err = -ESTALE;
	if (err)
		close(fd);
	return err ? err : fd;
}

int module_open(struct module *module)
{
	int fd;

	if (module->is_vdso && !module->segments)
		describe_vdso(module);
	if (module->is_vdso)
		return -ENOENT;
	/* The exec path may be a script's, and /proc names the loader if that was run by hand. */
	if (module->is_main && (fd = open_path(module, "/proc/self/exe")) >= 0)
		return fd;
	return open_path(module, module->name);
}

int module_describe(struct module *module)
{
	int fd;

	if (module->segments)
		return 0;
	if (module->is_vdso)
		return describe_vdso(module);
	fd = module_open(module);
	return fd < 0 ? fd : close(fd);
}
