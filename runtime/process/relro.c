#include "runtime/process/relro.h"

#include <errno.h>
#include <sys/mman.h>

#include "runtime/libc/system.h"

static void *page_of(uintptr_t address)
{
	return (void *)(address & -page_size);
}

/* The loader spares a last page that is shared with other data. */
static bool is_to_be_sealed(const struct module *module, uintptr_t address)
{
	for_each_segment(segment, module) {
		uintptr_t start = module->bias + segment->p_vaddr;

		if (segment->p_type == PT_GNU_RELRO && page_of(address) >= page_of(start) &&
		    page_of(address) < page_of(start + segment->p_memsz))
			return true;
	}
	return false;
}

/* Any other failure, such as a sandbox's refusal, says nothing of the page. */
bool relro_is_sealed(const struct module *module, uintptr_t address)
{
	return is_to_be_sealed(module, address) &&
	       madvise(page_of(address), page_size, MADV_POPULATE_WRITE) != 0 && errno == EINVAL;
}

/* In doubt the page stays writable, as the loader may have yet to write to it. */
int relro_store(const struct module *module, uintptr_t address, uintptr_t value)
{
	bool was_sealed = relro_is_sealed(module, address);

	if (!module_holds(module, address, sizeof(value), PF_W))
		return -EACCES;
	if (is_to_be_sealed(module, address) &&
	    mprotect(page_of(address), page_size, PROT_READ | PROT_WRITE) != 0)
		return -errno;
	__atomic_store_n((uintptr_t *)address, value, __ATOMIC_RELAXED);
	if (was_sealed)
		mprotect(page_of(address), page_size, PROT_READ);
	return 0;
}
