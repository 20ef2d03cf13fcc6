/*
 * Every instruction has room for a branch, so the door is the site itself.
 *
 * But the architecture says what a processor does with an instruction that changes under it only
 * if the old and the new are both branches, NOP or SVC. Any other is changed in a copy of the code
 * around it, which mremap() then puts in its place. A thread that is there waits in a page fault.
 */
#include "runtime/patch/doors.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "runtime/arch/aarch64/instructions.h"
#include "runtime/libc/system.h"

/* Each copy stays a mapping of its own, of which Linux gives a process 65,530. */
#define COPY_SIZE ((uintptr_t)256 * 1024)

static bool can_change_in_place(uintptr_t address)
{
	uint32_t instruction = *(const uint32_t *)address;

	return is_branch(instruction) || instruction == NOP || instruction == SVC;
}

struct stretch {
	uintptr_t start;
	size_t size;
	off_t offset; /* in the file */
	int protection;
};

/* Its size is zero if the address is not in the module's code. */
static struct stretch stretch_around(const struct module *module, uintptr_t address)
{
	for_each_segment(segment, module) {
		uintptr_t first = module->bias + segment->p_vaddr;
		uintptr_t last = round_up(first + segment->p_filesz, page_size);
		uintptr_t start = MAX(first & -page_size, address & -COPY_SIZE);

		if (segment_is_code(segment) && address >= first && address < last)
			return (struct stretch){ start,
						 MIN(last, round_up(address + 1, COPY_SIZE)) -
							 start,
						 (off_t)(segment->p_offset + start - first),
						 code_protection(module, segment) };
	}
	return (struct stretch){ 0 };
}

/* The kernel must go on knowing the vDSO for its own, and a copy would miss a thread's stores. */
static bool can_be_copied(const struct module *module, uintptr_t address)
{
	return !module->is_vdso && !(stretch_around(module, address).protection & PROT_WRITE);
}

bool door_find(const struct door_search *search, struct door *door)
{
	const struct abi_edit *site = door_site(search->table, search->patch);
	uintptr_t address = search->module->bias + site->address;

	*door = (struct door){
		.jump = search->patch->flags & ABI_PATCH_DOOR_CALLS
				? arch_call(address, search->stub)
				: arch_jump(address, search->stub),
		.piece = (uint32_t)site->code.target,
		.start = site->address,
		.end = site->address + site->code.size,
	};
	return door->jump.size &&
	       (can_change_in_place(address) || can_be_copied(search->module, address));
}

void doors_forget(struct module *module)
{
	(void)module;
}

/* A uprobe that the kernel has not put in the copy too would kill the thread that met it there. */
static int copy_page(uint32_t *to, const uint32_t *from)
{
	if (memcmp(to, from, page_size) == 0)
		return 0;
	for (size_t i = 0; i < page_size / sizeof(*from); i++) {
		uint32_t instruction = __atomic_load_n(&from[i], __ATOMIC_RELAXED);

		if (instruction == to[i])
			continue;
		if (instruction == BRK_UPROBE)
			return -EBUSY;
		to[i] = instruction;
	}
	__builtin___clear_cache((char *)to, (char *)to + page_size);
	return 0;
}

static int fill(uint8_t *copy, const struct stretch *stretch)
{
	int err = (int)system_call(SYS_mprotect, copy, stretch->size, PROT_READ | PROT_WRITE);

	for (size_t at = 0; at < stretch->size && !err; at += page_size)
		err = copy_page((uint32_t *)(copy + at), (const uint32_t *)(stretch->start + at));
	return err;
}

static void store_jump(const struct jump *jump, uintptr_t address)
{
	uint32_t instruction;

	memcpy(&instruction, jump->bytes, sizeof(instruction));
	store_instruction((uint32_t *)address, instruction);
}

/*
 * Writes those of the jumps that lie in the stretch. It stays unprotected.
 *
 * The copy maps the same file, if that can still be opened: profilers go on finding the code, and
 * the pages that nobody has changed stay shared. Only a read-only mapping is given its uprobes.
 */
static int replace(const struct stretch *stretch, int fd, const struct jump *jumps, size_t count)
{
	uint8_t *copy = mmap(NULL, stretch->size, PROT_READ,
			     MAP_PRIVATE | (fd < 0 ? MAP_ANONYMOUS : 0), fd, stretch->offset);
	long result;

	if (copy == MAP_FAILED)
		return -errno;
	result = fill(copy, stretch);
	for (const struct jump *jump = jumps; jump < jumps + count && !result; jump++)
		if (jump->address - stretch->start < stretch->size)
			store_jump(jump, (uintptr_t)copy + jump->address - stretch->start);
	if (!result)
		result = system_call(SYS_mprotect, copy, stretch->size,
				     stretch->protection | PROT_READ | PROT_WRITE);
	if (!result)
		result = system_call(SYS_mremap, copy, stretch->size, stretch->size,
				     MREMAP_MAYMOVE | MREMAP_FIXED, stretch->start);
	if (result >= 0)
		return 0;
	munmap(copy, stretch->size);
	return (int)result;
}

/* A file with no build id may have been replaced by a shorter one, which could not be read. */
static bool file_holds(int fd, const struct stretch *stretch)
{
	struct stat status;

	return fd >= 0 && fstat(fd, &status) == 0 &&
	       (size_t)stretch->offset + stretch->size <=
		       round_up((size_t)status.st_size, page_size);
}

static int write_by_copy(struct module *module, const struct jump *jumps, size_t count)
{
	struct stretch stretch = stretch_around(module, jumps->address);
	int fd = module_open(module);
	int err = replace(&stretch, file_holds(fd, &stretch) ? fd : -1, jumps, count);

	if (fd >= 0)
		close(fd);
	return err;
}

int arch_write_jumps(struct module *module, const struct jump *jumps, size_t count)
{
	int err = 0;

	/* A jump that went into the copy for an earlier one finds itself there already. */
	for (size_t i = 0; i < count && !err; i++) {
		if (can_change_in_place(jumps[i].address))
			store_jump(&jumps[i], jumps[i].address);
		else
			err = write_by_copy(module, jumps + i, count - i);
	}
	return err;
}
