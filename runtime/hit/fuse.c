#include "runtime/hit/fuse.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "runtime/libc/system.h"

static bool is_whole(void)
{
	uint64_t word = 0;

	return arch_fuse((uintptr_t)&word, &word);
}

static bool mend(void)
{
	char *page = (char *)arch_fuse;

	if (mprotect(page, page_size, PROT_READ | PROT_WRITE) != 0)
		return false;
	memcpy(page, arch_whole_fuse, ARCH_FUSE_SIZE);
	__builtin___clear_cache(page, page + ARCH_FUSE_SIZE);
	return mprotect(page, page_size, PROT_READ | PROT_EXEC) == 0 && is_whole();
}

int fuse_start(void)
{
	if (!mend())
		return -EPERM;
	/* Valgrind, for one, goes on running the code that it has seen. */
	fuse_blow();
	return !is_whole() && mend() ? 0 : -ENOTSUP;
}

void fuse_blow(void)
{
	system_call(SYS_munlock, arch_fuse, page_size);
	system_call(SYS_madvise, arch_fuse, page_size, MADV_DONTNEED);
}
