#include "runtime/code.h"

#include <errno.h>
#include <linux/membarrier.h>
#include <sys/mman.h>

#include "runtime/heap.h"
#include "runtime/libc/system.h"

#define SEARCH_STEP ((uintptr_t)256 * 1024)
#define QUEUE_SIZE 128

static struct jump queue[QUEUE_SIZE];
static size_t queued;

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
	/* Older kernels put the vDSO just above the stack. */
	if (module->is_vdso && module->start > loader)
		return (struct reach){ module->end, (top - size) & -page_size };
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

	/* An emulator may take the address for a mere hint. */
	if (pages != MAP_FAILED && pages != (void *)address)
		munmap(pages, size);
	return pages == (void *)address ? pages : NULL;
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

/* Takes over the pages. */
static int add_block(struct module *module, void *pages, size_t code_size, size_t size,
		     struct code_block **out)
{
	struct code_block *block = pages ? heap_alloc(sizeof(*block)) : NULL;

	if (!pages)
		return -ENOSPC;
	if (!block) {
		munmap(pages, size);
		return -ENOMEM;
	}
	*block = (struct code_block){
		.next = module->blocks, .start = pages, .code_size = code_size, .size = size
	};
	*out = module->blocks = block;
	return 0;
}

int code_block_new(struct module *module, size_t hot_size, size_t cold_size, size_t data_size,
		   struct code_block **out)
{
	size_t code_size = round_up(hot_size + cold_size, page_size);
	size_t size = code_size + round_up(data_size, page_size);
	uint8_t *pages = map_near(module, size);
	int err = add_block(module, pages, code_size, size, out);

	if (err)
		return err;
	(*out)->writer = (struct stub_writer){ pages, pages + hot_size };
	(*out)->data = pages + code_size;
	return 0;
}

int code_block_new_at(struct module *module, uintptr_t page, struct code_block **block)
{
	return add_block(module, map_at(page, page_size), page_size, page_size, block);
}

int code_block_seal(struct code_block *block)
{
	__builtin___clear_cache((char *)block->start, (char *)block->start + block->code_size);
	block->is_open = false;
	return mprotect(block->start, block->code_size, PROT_READ | PROT_EXEC) ? -errno : 0;
}

int code_block_open(struct code_block *block)
{
	if (!block->is_open &&
	    mprotect(block->start, block->code_size, PROT_READ | PROT_WRITE | PROT_EXEC) != 0)
		return -errno;
	block->is_open = true;
	return 0;
}

void code_block_free(struct module *module, struct code_block *block)
{
	struct code_block **link = &module->blocks;

	while (*link != block)
		link = &(*link)->next;
	*link = block->next;
	munmap(block->start, block->size);
	heap_free(block);
}

void code_blocks_free(struct module *module)
{
	while (module->blocks)
		code_block_free(module, module->blocks);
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
	for (struct code_block *block = module->blocks; block; block = block->next)
		if (block->is_open)
			code_block_seal(block);
}

static int synchronize_processors(void)
{
	return system_membarrier(MEMBARRIER_CMD_PRIVATE_EXPEDITED_SYNC_CORE);
}

bool code_can_change_live(void)
{
	return synchronize_processors() == 0;
}

void code_queue(const struct jump *jump)
{
	queue[queued++] = *jump;
	if (queued == QUEUE_SIZE)
		code_flush();
}

void code_flush(void)
{
	if (!queued)
		return;
	synchronize_processors();
	for (size_t i = 0; i < queued; i++)
		arch_store(&queue[i]);
	queued = 0;
	synchronize_processors();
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
