#include "runtime/hit/fuse.h"

#include <errno.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "runtime/libc/system.h"

bool (*fuse_load)(uintptr_t address, uint64_t *word);

static uint8_t *blown;

/* With no old size, mremap() maps shared memory a second time. */
static long map_again(const uint8_t *page, int flags, uintptr_t address)
{
	return system_call(SYS_mremap, page, 0, page_size, MREMAP_MAYMOVE | flags, address);
}

int fuse_start(void)
{
	size_t size = 2 * page_size;
	uint8_t *whole =
		mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	long result;

	if (whole == MAP_FAILED)
		return -errno;
	blown = whole + page_size;
	stub_load(whole, true);
	stub_load(blown, false);
	__builtin___clear_cache((char *)whole, (char *)whole + size);
	/* This also shows that it can be blown, which under valgrind it cannot. */
	result = mprotect(whole, size, PROT_READ | PROT_EXEC) ? -errno : map_again(whole, 0, 0);
	if (result < 0) {
		munmap(whole, size);
		return (int)result;
	}
	fuse_load = (bool (*)(uintptr_t, uint64_t *))result;
	return 0;
}

void fuse_blow(void)
{
	/* The limit on locked memory could refuse the new page after the old one has gone. */
	system_call(SYS_munlock, blown, page_size);
	map_again(blown, MREMAP_FIXED, (uintptr_t)fuse_load);
}
