#include "runtime/code.h"

#include <errno.h>
#include <sys/mman.h>

#include "runtime/heap.h"
#include "runtime/libc/system.h"

#define SEARCH_STEP ((uintptr_t)256 * 1024)
#define LOWEST_ADDRESS ((uintptr_t)64 * 1024)	 /* null pointers must go on faulting */
#define SANITIZER_SHADOW ((uintptr_t)0x7fff0000) /* AddressSanitizer claims all from here up */

struct reach {
	uintptr_t lowest, highest; /* the addresses at which a block may start */
};

static struct reach reach_of(const struct module *module, size_t size)
{
	uintptr_t loader = loader_namespaces()->r_ldbase;
	uintptr_t ceiling = module->start < SANITIZER_SHADOW ? SANITIZER_SHADOW : loader;
	uintptr_t top = module->start + ARCH_JUMP_REACH;

	/* Above the loader is where the stack grows. */
	top = top < ceiling || module->start > ceiling ? top : ceiling;
	return (struct reach){
		.lowest = module->end > ARCH_JUMP_REACH + LOWEST_ADDRESS
				  ? module->end - ARCH_JUMP_REACH
				  : LOWEST_ADDRESS,
		.highest = top > size ? (top - size) & -page_size : 0,
	};
}

static void *map_at(uintptr_t address, size_t size)
{
	void *pages =
		mmap((void *)address, size, PROT_READ | PROT_WRITE,
		     MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED_NOREPLACE, -1, 0);

	return pages == MAP_FAILED ? NULL : pages;
}

/* Tries ever lower addresses, from `from` down to `to`. */
static void *map_below(uintptr_t from, uintptr_t to, size_t size)
{
	for (uintptr_t address = from; address >= to && address <= from; address -= SEARCH_STEP) {
		void *pages = map_at(address, size);

		if (pages)
			return pages;
	}
	return NULL;
}

static void *map_near(const struct module *module, size_t size)
{
	struct reach reach = reach_of(module, size);
	uintptr_t start = module->start & -page_size;
	void *pages = system_pages(size);

	if (!pages || ((uintptr_t)pages >= reach.lowest && (uintptr_t)pages <= reach.highest))
		return pages;
	munmap(pages, size);
	pages = start > size ? map_below(start - size, reach.lowest, size) : NULL;
	/* The heap grows up from the end of the program, so keep as far from that as can be. */
	return pages ? pages : map_below(reach.highest, module->end, size);
}

int code_block_new(struct module *module, size_t hot_size, size_t cold_size, size_t data_size,
		   struct code_block **out)
{
	struct code_block *block = heap_alloc(sizeof(*block));

	if (!block)
		return -ENOMEM;
	block->code_size = round_up(hot_size + cold_size, page_size);
	block->size = block->code_size + round_up(data_size, page_size);
	block->start = map_near(module, block->size);
	if (!block->start) {
		heap_free(block);
		return -ENOSPC;
	}
	block->writer = (struct stub_writer){ block->start, block->start + hot_size };
	block->data = block->start + block->code_size;
	block->next = module->blocks;
	*out = module->blocks = block;
	return 0;
}

int code_block_seal(const struct code_block *block)
{
	__builtin___clear_cache((char *)block->start, (char *)block->writer.cold);
	return mprotect(block->start, block->code_size, PROT_READ | PROT_EXEC) ? -errno : 0;
}

void code_blocks_free(struct module *module)
{
	while (module->blocks) {
		struct code_block *block = module->blocks;

		module->blocks = block->next;
		munmap(block->start, block->size);
		heap_free(block);
	}
}

static int set_protection(const struct module *module, int extra)
{
	int err = 0;

	for_each_segment(segment, module) {
		uintptr_t start = module->bias + segment->p_vaddr, page = start & -page_size;
		int usual = PROT_EXEC | (segment->p_flags & PF_R ? PROT_READ : 0) |
			    (segment->p_flags & PF_W ? PROT_WRITE : 0);

		if (segment->p_type == PT_LOAD && (segment->p_flags & PF_X) &&
		    mprotect((void *)page, start + segment->p_memsz - page, usual | extra) != 0)
			err = -errno;
	}
	return err;
}

int code_unprotect(const struct module *module)
{
	int err = set_protection(module, PROT_READ | PROT_WRITE);

	if (err)
		code_protect(module);
	return err;
}

void code_protect(const struct module *module)
{
	set_protection(module, 0);
}

const char *code_failure(int error)
{
	switch (error) {
	case -ENOSPC:
		return "no free memory lies within a jump's reach of it";
	case -EACCES:
	case -EPERM:
		return "a security policy forbids the process to change its code";
	case -ENOMEM:
		return "the process was out of memory";
	default:
		return "the process could not change its code";
	}
}
