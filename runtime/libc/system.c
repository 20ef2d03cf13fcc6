#include "runtime/libc/system.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/membarrier.h>
#include <poll.h>
#include <sched.h>
#include <stdarg.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "runtime/process/exports.h"

#define NS_PER_SECOND 1000000000
#define MAX_ERRNO 4095

uintptr_t page_size;

static int (*vdso_getcpu)(unsigned int *cpu, unsigned int *node, void *unused);
static int (*vdso_clock_gettime)(clockid_t clock, struct timespec *now);

int *__errno_location(void)
{
	static THREAD_LOCAL int number;

	return &number;
}

static long with_errno(long result)
{
	if (result >= 0 || result < -MAX_ERRNO)
		return result;
	errno = (int)-result;
	return -1;
}

#define libc_call(...) with_errno(system_call(__VA_ARGS__))

void system_start(void)
{
	const ElfW(Ehdr) *vdso = (const void *)getauxval(AT_SYSINFO_EHDR);
	const char *getcpu_name = ARCH_VDSO_GETCPU;

	arch_start();
	page_size = getauxval(AT_PAGESZ);
	if (vdso) {
		vdso_getcpu = getcpu_name ? exports_find_in_image(vdso, getcpu_name) : NULL;
		vdso_clock_gettime = exports_find_in_image(vdso, ARCH_VDSO_CLOCK_GETTIME);
	}
}

int getpagesize(void)
{
	return (int)page_size;
}

void *system_pages(size_t size)
{
	void *pages = mmap(NULL, size, PROT_READ | PROT_WRITE,
			   MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

	return pages == MAP_FAILED ? NULL : pages;
}

void *system_pages_wiped_on_fork(size_t size)
{
	void *pages = system_pages(size);

	if (!pages || madvise(pages, size, MADV_WIPEONFORK) == 0)
		return pages;
	system_call(SYS_munmap, pages, size);
	return NULL;
}

uint64_t system_monotonic_ns(void)
{
	struct timespec now = { 0 };

	if (vdso_clock_gettime)
		vdso_clock_gettime(CLOCK_MONOTONIC, &now);
	else
		system_call(SYS_clock_gettime, CLOCK_MONOTONIC, &now);
	return (uint64_t)now.tv_sec * NS_PER_SECOND + (uint64_t)now.tv_nsec;
}

int system_membarrier(int command)
{
	/* Each private command is followed by the one that registers for it. */
	if (system_call(SYS_membarrier, command) == 0)
		return 0;
	system_call(SYS_membarrier, command << 1);
	return (int)system_call(SYS_membarrier, command);
}

void system_prepare_membarriers(void)
{
	system_call(SYS_membarrier, MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED);
	system_call(SYS_membarrier, MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED_SYNC_CORE);
	system_call(SYS_membarrier, MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED_RSEQ);
}

int sched_getcpu(void)
{
	int known = (int)__atomic_load_n(&arch_rseq_area()->cpu_id, __ATOMIC_RELAXED);
	unsigned int cpu = 0;

	if (known >= 0)
		return known;
	if (with_errno(vdso_getcpu ? vdso_getcpu(&cpu, NULL, NULL) : system_call(SYS_getcpu, &cpu)))
		return -1;
	return (int)cpu;
}

long syscall(long number, ...)
{
	va_list list;
	long a[6];

	va_start(list, number);
	for (int i = 0; i < 6; i++)
		a[i] = va_arg(list, long);
	va_end(list);
	return libc_call(number, a[0], a[1], a[2], a[3], a[4], a[5]);
}

/* The runtime creates no files, so there is never a mode. */
int open(const char *path, int flags, ...)
{
	return (int)libc_call(SYS_openat, AT_FDCWD, path, flags);
}

int fcntl(int fd, int command, ...)
{
	va_list list;
	long argument;

	va_start(list, command);
	argument = va_arg(list, long);
	va_end(list);
	return (int)libc_call(SYS_fcntl, fd, command, argument);
}

int close(int fd)
{
	return (int)libc_call(SYS_close, fd);
}

int fstat(int fd, struct stat *status)
{
	return (int)libc_call(SYS_fstat, fd, status);
}

ssize_t read(int fd, void *buffer, size_t size)
{
	return libc_call(SYS_read, fd, buffer, size);
}

ssize_t pread(int fd, void *buffer, size_t size, off_t offset)
{
	return libc_call(SYS_pread64, fd, buffer, size, offset);
}

ssize_t recvmsg(int fd, struct msghdr *message, int flags)
{
	return libc_call(SYS_recvmsg, fd, message, flags);
}

ssize_t sendmsg(int fd, const struct msghdr *message, int flags)
{
	return libc_call(SYS_sendmsg, fd, message, flags);
}

int poll(struct pollfd *fds, nfds_t count, int timeout_ms)
{
	struct timespec timeout = timespec_from_ms(timeout_ms);

	return (int)libc_call(SYS_ppoll, fds, count, timeout_ms < 0 ? NULL : &timeout);
}

void *mmap(void *address, size_t size, int protection, int flags, int fd, off_t offset)
{
	return (void *)libc_call(SYS_mmap, address, size, protection, flags, fd, offset);
}

int mprotect(void *address, size_t size, int protection)
{
	return (int)libc_call(SYS_mprotect, address, size, protection);
}

int madvise(void *address, size_t size, int advice)
{
	return (int)libc_call(SYS_madvise, address, size, advice);
}

pid_t getpid(void)
{
	return (pid_t)system_call(SYS_getpid);
}
