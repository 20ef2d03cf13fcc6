#include "agent/join/image.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <stdbool.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "agent/launch.h"
#include "agent/process.h"

#define MAX_FRAMES 4096

static int open_if_mapped(const char *path, const struct process_mapping *mapping)
{
	struct stat file;

	return stat(path, &file) == 0 && S_ISREG(file.st_mode) && file.st_ino == mapping->inode
		       ? open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK)
		       : -1;
}

/* The path may lead to another file here than there, or to none. Then memory has to do. */
static int find_elf(Dwfl_Module *module, void **data, const char *name, Dwarf_Addr base,
		    char **file_name, Elf **elf)
{
	const struct image *image = *data;
	char *path = xasprintf("/proc/%d/root%s", image->tracee->id, name);
	char *in_memory = xasprintf("[vdso: %d]", image->tracee->id);
	struct process_mapping mapping;
	int fd = -1;

	if (process_mapping_at(image->tracee->id, base, &mapping) &&
	    (fd = open_if_mapped(path, &mapping)) < 0)
		fd = open_if_mapped(name, &mapping);
	if (fd < 0)
		dwfl_linux_proc_find_elf(module, data, in_memory, base, file_name, elf);
	free(path);
	free(in_memory);
	return fd;
}

static int find_no_debug_file(Dwfl_Module *module, void **data, const char *name, Dwarf_Addr base,
			      const char *file_name, const char *link, GElf_Word checksum,
			      char **debug_name)
{
	(void)module, (void)data, (void)name, (void)base;
	(void)file_name, (void)link, (void)checksum, (void)debug_name;
	return -1;
}

static enum module_role role_by_name(const char *path)
{
	static const struct {
		const char *pattern;
		enum module_role role;
	} known[] = {
		{ "*/libc.so.6*", MODULE_LIBC },	  { "*/libc-2.*.so*", MODULE_LIBC },
		{ "*/ld-linux*", MODULE_LOADER },	  { "*/ld-2.*.so*", MODULE_LOADER },
		{ "*" RUNTIME_FILE "*", MODULE_RUNTIME }, { "\\[vdso*", MODULE_VDSO },
	};

	for (size_t i = 0; i < ARRAY_SIZE(known); i++)
		if (fnmatch(known[i].pattern, path, 0) == 0)
			return known[i].role;
	return MODULE_ORDINARY;
}

/* Modules come in order of address, so the libc that is kept is the one that was loaded first. */
static int survey(Dwfl_Module *module, void **data, const char *name, Dwarf_Addr base,
		  void *context)
{
	struct image *image = *data = context;
	enum module_role role = role_by_name(name);

	if (role == MODULE_VDSO)
		image->vdso = base;
	if (role == MODULE_LIBC)
		image->libc = module;
	image->has_runtime |= role == MODULE_RUNTIME;
	return DWARF_CB_OK;
}

/* Each of these callbacks is given the image, whose one thread is the tracee. */
static pid_t next_thread(Dwfl *dwfl, void *image, void **thread)
{
	(void)dwfl;
	if (*thread)
		return 0;
	*thread = image;
	return ((const struct image *)image)->tracee->id;
}

/* libdw would stop at a signed return address. Other addresses lose nothing by this. */
static bool read_word(Dwfl *dwfl, Dwarf_Addr address, Dwarf_Word *word, void *image)
{
	(void)dwfl;
	if (pread(((const struct image *)image)->tracee->memory, word, sizeof(*word),
		  (off_t)address) != sizeof(*word))
		return false;
	*word = abi_plain_return_address(*word);
	return true;
}

static bool set_registers(Dwfl_Thread *thread, void *image)
{
	const struct context *context = &((const struct image *)image)->tracee->context;
	uint64_t registers[ABI_REGISTER_COUNT];

	context_registers(context, registers);
	for (size_t i = 0; i < ARRAY_SIZE(registers); i++)
		registers[i] = abi_plain_return_address(registers[i]);
	dwfl_thread_state_register_pc(thread, context_pc(context));
	return dwfl_thread_state_registers(thread, 0, ARRAY_SIZE(registers), registers);
}

bool image_update(struct image *image, const struct tracee *tracee)
{
	static const Dwfl_Thread_Callbacks unwinding = { .next_thread = next_thread,
							 .memory_read = read_word,
							 .set_initial_registers = set_registers };
	static const Dwfl_Callbacks callbacks = { .find_elf = find_elf,
						  .find_debuginfo = find_no_debug_file };
	int err;

	*image = (struct image){ image->dwfl ?: dwfl_begin(&callbacks), .tracee = tracee };
	if (!image->dwfl)
		return false;
	dwfl_report_begin(image->dwfl);
	err = dwfl_linux_proc_report(image->dwfl, tracee->id);
	if (dwfl_report_end(image->dwfl, NULL, NULL) != 0 || err)
		return false;
	dwfl_getmodules(image->dwfl, survey, image, 0);
	return dwfl_pid(image->dwfl) > 0 ||
	       dwfl_attach_state(image->dwfl, NULL, tracee->id, &unwinding, image);
}

void image_close(struct image *image)
{
	dwfl_end(image->dwfl);
}

static uint64_t find_export(Dwfl_Module *module, const char *wanted)
{
	int count = dwfl_module_getsymtab(module);

	for (int i = dwfl_module_getsymtab_first_global(module); i < count; i++) {
		GElf_Addr address;
		GElf_Sym symbol;
		const char *name =
			dwfl_module_getsym_info(module, i, &symbol, &address, NULL, NULL, NULL);

		/* A full symbol table may have versions in its names. */
		if (name && symbol.st_shndx != SHN_UNDEF && strcspn(name, "@") == strlen(wanted) &&
		    strncmp(name, wanted, strlen(wanted)) == 0)
			return address;
	}
	return 0;
}

uint64_t image_libc_symbol(const struct image *image, const char *name)
{
	return image->libc ? find_export(image->libc, name) : 0;
}

static enum module_role role_of(Dwfl_Module *module, uint64_t address)
{
	Dwarf_Addr start = 0, end = 0;
	const char *name = dwfl_module_info(module, NULL, &start, &end, NULL, NULL, NULL, NULL);
	enum module_role role =
		address >= start && address < end ? role_by_name(name) : MODULE_UNKNOWN;

	return role == MODULE_ORDINARY && find_export(module, "malloc") ? MODULE_ALLOCATOR : role;
}

struct walk {
	image_frames_t *frames;
	Dwfl_Module *module; /* of the frame before */
};

static int take_frame(Dwfl_Frame *state, void *context)
{
	struct walk *walk = context;
	size_t depth = walk->frames->count;
	struct image_frame frame = { .function = "" };
	Dwfl_Module *module;
	bool is_exact;
	uint64_t inside;

	if (depth == MAX_FRAMES || !dwfl_frame_pc(state, &frame.address, &is_exact))
		return DWARF_CB_ABORT;
	inside = frame.address - !is_exact;
	module = dwfl_addrmodule(dwfl_thread_dwfl(dwfl_frame_thread(state)), inside);
	dwfl_frame_reg(state, ABI_REGISTER_STACK_POINTER, &frame.stack_pointer);
	frame.role = depth && module == walk->module ? walk->frames->items[depth - 1].role
						     : role_of(module, inside);
	/* The vDSO calls nobody, but may end handlers with code that has no unwind table. */
	frame.was_interrupted =
		depth && (is_exact || (frame.role == MODULE_VDSO && module != walk->module));
	if (frame.role == MODULE_LIBC)
		frame.function = dwfl_module_addrname(module, inside) ?: "";
	vector_push(walk->frames, frame);
	walk->module = module;
	return DWARF_CB_OK;
}

void image_frames(const struct image *image, image_frames_t *frames)
{
	dwfl_getthread_frames(image->dwfl, image->tracee->id, take_frame,
			      &(struct walk){ .frames = frames });
}
