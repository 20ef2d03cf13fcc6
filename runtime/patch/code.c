#include "runtime/patch/code.h"

#include <errno.h>
#include <linux/membarrier.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include "runtime/heap.h"
#include "runtime/libc/system.h"
#include "runtime/troubles.h"

#define SEARCH_STEP ((uintptr_t)256 * 1024)
#define QUEUE_SIZE 128
#define LARGEST_STACK ((uintptr_t)1 << 40)
#define STACK_GUARD_PAGES 256 /* Linux keeps a stack this far from the mapping below it */

extern void *__libc_stack_end;

static struct jump queue[QUEUE_SIZE];
static size_t queued;

struct reserves code_reserves(void)
{
	struct rlimit limit = { LARGEST_STACK, LARGEST_STACK };
	uintptr_t top = (uintptr_t)__libc_stack_end;

	system_call(SYS_prlimit64, 0, RLIMIT_STACK, NULL, &limit);
	return (struct reserves){
		.heap = (uintptr_t)system_call(SYS_brk, 0) & -page_size,
		.stack_bottom =
			top - MIN(limit.rlim_cur, LARGEST_STACK) - STACK_GUARD_PAGES * page_size,
		.stack_top = top,
	};
}

/* Where a block may lie. */
struct reach {
	uintptr_t start, end;
};

static void narrow(struct reach *reach, uintptr_t start, uintptr_t end, uintptr_t distance)
{
	reach->start = MAX(reach->start, end > distance ? end - distance : 0);
	reach->end = MIN(reach->end, start + distance);
}

static struct reach reach_of(const struct module *module)
{
	struct reach reach = { LOWEST_ADDRESS, module->start < ARCH_SANITIZER_SHADOW
						       ? ARCH_SANITIZER_SHADOW
						       : UINTPTR_MAX };

	narrow(&reach, module->start, module->end, ARCH_DATA_REACH);
	for_each_segment(segment, module) {
		uintptr_t start = module->bias + segment->p_vaddr;

		if (segment_is_code(segment))
			narrow(&reach, start, start + segment->p_memsz, ARCH_JUMP_REACH);
	}
	return reach;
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

/* As high as it can between two addresses. */
static void *map_high(uintptr_t start, uintptr_t end, size_t size)
{
	void *pages = NULL;

	for (end &= -page_size; !pages && end >= start + size; end -= MIN(end, SEARCH_STEP))
		pages = map_at(end - size, size);
	return pages;
}

static void *map_low(uintptr_t start, uintptr_t end, size_t size)
{
	void *pages = NULL;

	for (start = round_up(start, page_size); !pages && start + size <= end;
	     start += SEARCH_STEP)
		pages = map_at(start, size);
	return pages;
}

/* Above the loader is where the stack grows. */
static void *search_near(const struct module *module, struct reach reach, size_t size)
{
	uintptr_t loader = loader_namespaces()->r_ldbase;
	void *pages;

	/* Older kernels put the vDSO just above the stack. */
	if (module->is_vdso && module->start > (uintptr_t)__libc_stack_end)
		return map_high(module->end, reach.end, size);
	pages = map_high(reach.start, module->start, size);
	/* The heap grows up from the end of the program, so keep as far from that as can be. */
	if (!pages)
		pages = map_high(module->end,
				 module->start > loader && !module->is_vdso
					 ? reach.end
					 : MIN(reach.end, loader),
				 size);
	/* One large mapping can take all that is in reach below the first libraries. */
	if (!pages && reach.end > loader)
		pages = map_low(MAX(reach.start, loader),
				MIN(reach.end, code_reserves().stack_bottom), size);
	return pages;
}

static void *map_near(const struct module *module, size_t size)
{
	struct reach reach = reach_of(module);
	void *pages = system_pages(size);

	if (!pages || ((uintptr_t)pages >= reach.start && (uintptr_t)pages + size <= reach.end))
		return pages;
	munmap(pages, size);
	return search_near(module, reach, size);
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
	(*out)->writer = (*out)->fetchable = (struct stub_writer){ pages, pages + hot_size };
	(*out)->data = pages + code_size;
	return 0;
}

int code_block_new_at(struct module *module, uintptr_t page, struct code_block **block)
{
	return add_block(module, map_at(page, page_size), page_size, page_size, block);
}

static void make_fetchable(struct code_block *block)
{
	__builtin___clear_cache((char *)block->fetchable.hot, (char *)block->writer.hot);
	__builtin___clear_cache((char *)block->fetchable.cold, (char *)block->writer.cold);
	block->fetchable = block->writer;
}

int code_block_seal(struct code_block *block)
{
	make_fetchable(block);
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

int code_protection(const struct module *module, const ElfW(Phdr) * segment)
{
	return PROT_EXEC | (segment->p_flags & PF_R ? PROT_READ : 0) |
	       (segment->p_flags & PF_W ? PROT_WRITE : 0) | arch_code_protection(module);
}

static int set_protection(const struct module *module, int extra)
{
	int err = 0;

	for_each_segment(segment, module) {
		uintptr_t start = module->bias + segment->p_vaddr, page = start & -page_size;

		if (segment_is_code(segment) &&
		    mprotect((void *)page, start + segment->p_memsz - page,
			     code_protection(module, segment) | extra) != 0)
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

int code_synchronize(void)
{
	return system_membarrier(MEMBARRIER_CMD_PRIVATE_EXPEDITED_SYNC_CORE);
}

void code_queue(struct module *module, const struct jump *jump)
{
	queue[queued++] = *jump;
	if (queued == QUEUE_SIZE)
		code_flush(module);
}

void code_flush(struct module *module)
{
	int err;

	if (!queued)
		return;
	for (struct code_block *block = module->blocks; block; block = block->next)
		if (block->is_open)
			make_fetchable(block);
	code_synchronize();
	err = arch_write_jumps(module, queue, queued);
	queued = 0;
	code_synchronize();
	if (err)
		trouble(ABI_TROUBLE_UNOBSERVED, module->name, code_failure(err));
}

const char *code_failure(int error)
{
	switch (error) {
	case -ENOSPC:
		return "no free memory lies within a jump's reach of it";
	case -EACCES:
	case -EPERM:
		return "a security policy forbids the process to change its code";
	case -EBUSY:
		return "its file has been replaced, and the old one has a uprobe in it";
	case -ENOMEM:
		return "the process was out of memory";
	default:
		return "the process could not change its code";
	}
}
