#include "runtime/process/syscalls.h"

#include <linux/sched.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "runtime/hit/file_pages.h"
#include "runtime/hit/peek.h"
#include "runtime/libc/system.h"
#include "runtime/process/exec.h"
#include "runtime/process/identity.h"
#include "runtime/troubles.h"

#ifndef MADV_GUARD_INSTALL
#define MADV_GUARD_INSTALL 102
#endif

struct address_range {
	uintptr_t start;
	size_t size;
};

static const struct address_range all_memory = { 0, SIZE_MAX };

static long perform(const struct arch_syscall *call)
{
	const uintptr_t *a = call->arguments;

	return system_call(call->number, a[0], a[1], a[2], a[3], a[4], a[5]);
}

/* The memory that a call may make unreadable. */
static struct address_range endangered(const struct arch_syscall *call)
{
	const uintptr_t *a = call->arguments;
	struct address_range named = { a[0], a[1] }, none = { 0 };
	uintptr_t end;

	switch (call->number) {
	case SYS_munmap:
	case SYS_pkey_mprotect:
		return named;
	case SYS_mprotect:
		return a[2] & PROT_READ ? none : named;
	case SYS_mmap:
		return a[3] & MAP_FIXED ? named : none;
	case SYS_mremap:
		return a[3] & MREMAP_FIXED ? all_memory : named;
	case SYS_madvise:
		return a[2] == MADV_GUARD_INSTALL ? named : none;
	case SYS_shmdt:
		return all_memory;
	case SYS_brk:
		end = (uintptr_t)system_call(SYS_brk, 0);
		return a[0] && a[0] < end ? (struct address_range){ a[0], end - a[0] } : none;
	default:
		return none;
	}
}

/* Whether a load could fault there even where the kernel can read. */
static bool restricts_loads(const struct arch_syscall *call)
{
	const uintptr_t *a = call->arguments;

	if (call->number == SYS_pkey_mprotect && (int)a[3] > 0)
		return true;
	return (call->number == SYS_mmap || call->number == SYS_mprotect ||
		call->number == SYS_pkey_mprotect) &&
	       (a[2] & ABI_PROT_TAGGED);
}

static bool maps_file(const struct arch_syscall *call)
{
	if (call->number == SYS_mremap)
		return file_pages_have(abi_plain_data_address(call->arguments[0]));
	return call->number == SYS_mmap && !(call->arguments[3] & MAP_ANONYMOUS);
}

static long perform_and_note(const struct arch_syscall *call)
{
	size_t size = call->arguments[call->number == SYS_mremap ? 2 : 1];
	bool is_file = maps_file(call);
	long result;

	if (call->number != SYS_mmap && call->number != SYS_mremap)
		return perform(call);
	if (is_file)
		peek_mapping_begin();
	result = perform(call);
	if (result >= 0 && !file_pages_set((uintptr_t)result, size, is_file))
		peek_distrust_cache();
	if (is_file)
		peek_unmapping_end();
	return result;
}

static long change_memory(const struct arch_syscall *call)
{
	struct address_range range = endangered(call);
	long result;

	if (restricts_loads(call))
		peek_distrust_cache();
	if (!range.size)
		return perform_and_note(call);
	peek_unmapping_begin(range.start, range.size);
	result = perform_and_note(call);
	peek_unmapping_end();
	return result;
}

/* The runtime's own, whose memory a rule may have read through a stray pointer of the program's. */
int munmap(void *address, size_t size)
{
	bool may_be_cached = peek_is_caching();
	int result;

	if (may_be_cached)
		peek_unmapping_begin((uintptr_t)address, size);
	result = (int)syscall(SYS_munmap, address, size);
	if (may_be_cached)
		peek_unmapping_end();
	return result;
}

static void before_clone(uint64_t flags, uintptr_t thread_pointer, uintptr_t tid_address,
			 struct registers *registers)
{
	if ((flags & CLONE_VM) && !(flags & CLONE_SETTLS))
		identity_lend(flags & CLONE_VFORK ? registers->value[ARCH_STACK_POINTER] : 0);
	else if ((flags & CLONE_THREAD) && (flags & CLONE_SETTLS) && (flags & CLONE_CHILD_CLEARTID))
		identity_prepare_thread(thread_pointer, tid_address);
	/* The child must not start inside a C function, on a stack that is not this one. */
	arch_syscall_proceed(registers->value);
}

static void before(struct hook *hook, struct registers *registers)
{
	struct arch_syscall call = arch_syscall_at(registers->value);
	const uintptr_t *a = call.arguments;
	const struct clone_args *clone = (const void *)a[0];

	(void)hook;
	switch (call.number) {
#ifdef SYS_vfork
	case SYS_vfork:
		before_clone(CLONE_VM | CLONE_VFORK, 0, 0, registers);
		break;
#endif
	case SYS_clone:
		before_clone(a[0], a[ARCH_CLONE_TLS_ARGUMENT], a[2], registers);
		break;
	case SYS_clone3:
		before_clone(clone->flags, clone->tls, clone->parent_tid, registers);
		break;
	case SYS_execve:
	case SYS_execveat:
		arch_syscall_finish(registers->value, exec_perform(&call));
		break;
	default:
		arch_syscall_finish(registers->value, change_memory(&call));
	}
}

/* In the child, thread-local storage may be anything at all. */
static void after(struct hook *hook, struct registers *registers)
{
	(void)hook;
	if (arch_syscall_result(registers->value) != 0)
		identity_reclaim(registers->value[ARCH_STACK_POINTER]);
}

/*
 * There is no seeing when such a call has ended. So an exec is tried here first; if it fails, the
 * program's own call fails in the same way.
 */
static void requested(struct hook *hook, struct registers *registers)
{
	struct arch_syscall call = arch_syscall_requested(registers->value);

	(void)hook;
	if (call.number == SYS_execve || call.number == SYS_execveat)
		exec_perform(&call);
	else if (endangered(&call).size || maps_file(&call) || restricts_loads(&call))
		peek_distrust_cache();
}

struct hook syscall_before = { before }, syscall_after = { after },
	    syscall_requested = { requested };

void syscalls_unwatched(void)
{
	peek_distrust_cache();
	trouble(ABI_TROUBLE_NOTE, "",
		"a process could not hook all the system calls that it had to, so its children may not be counted exactly");
}
