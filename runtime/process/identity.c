#include "runtime/process/identity.h"

#include <errno.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "runtime/troubles.h"

#define RSEQ_ORIGINAL_SIZE 32 /* libc registers at least this, whatever it advertises */
#define HIDING 1	      /* is no stack pointer */

THREAD_LOCAL struct thread_identity thread_identity;
uint32_t *cached_pid;

int identity_start(void)
{
	if (!cached_pid)
		cached_pid = system_pages_wiped_on_fork(sizeof(*cached_pid));
	if (!cached_pid)
		return -ENOMEM;
	/* The program may forbid the call before its first hit. */
	identity_ask_pid();
	return 0;
}

uint32_t identity_ask_pid(void)
{
	uint32_t pid = (uint32_t)getpid();

	if (!thread_identity.is_lent)
		__atomic_store_n(cached_pid, pid, __ATOMIC_RELAXED);
	return pid;
}

uint32_t identity_tid(void)
{
	uint32_t pid = identity_pid();

	if (thread_identity.is_lent)
		return (uint32_t)system_call(SYS_gettid);
	if (thread_identity.pid != pid) {
		thread_identity.tid = (uint32_t)system_call(SYS_gettid);
		/* A signal handler that sees the new pid must see the new tid. */
		__atomic_signal_fence(__ATOMIC_RELEASE);
		thread_identity.pid = pid;
	}
	return thread_identity.tid;
}

static long set_rseq(int flags)
{
	uint32_t size = __rseq_size > RSEQ_ORIGINAL_SIZE ? __rseq_size : RSEQ_ORIGINAL_SIZE;

	return system_call(SYS_rseq, arch_rseq_area(), size, flags, RSEQ_SIG);
}

void identity_lend(uintptr_t stack_pointer)
{
	if (thread_identity.is_lent)
		return;
	thread_identity.is_lent = true;
	thread_identity.lent_at = stack_pointer;
	thread_identity.had_rseq = __rseq_size && (int)arch_rseq_area()->cpu_id >= 0;
	if (thread_identity.had_rseq && set_rseq(RSEQ_FLAG_UNREGISTER) != 0) {
		thread_identity.had_rseq = false;
		trouble(ABI_TROUBLE_NOTE, "",
			"hits in a child of vfork may have been lost, as rseq could not be suspended");
	}
}

void identity_reclaim(uintptr_t stack_pointer)
{
	if (!thread_identity.is_lent || thread_identity.lent_at != stack_pointer)
		return;
	if (thread_identity.had_rseq)
		set_rseq(0);
	thread_identity.is_lent = false;
}

/* Without rseq, an inline count calls its hook, which can see the flag. */
void identity_hide(void)
{
	if (!thread_identity.is_hidden)
		identity_lend(HIDING);
	thread_identity.is_hidden++;
}

void identity_unhide(void)
{
	if (--thread_identity.is_hidden == 0)
		identity_reclaim(HIDING);
}

void identity_prepare_thread(uintptr_t thread_pointer, uintptr_t tid_address)
{
	uintptr_t shift = thread_pointer - (uintptr_t)__builtin_thread_pointer();

	if (!arch_is_libc_thread(thread_pointer, tid_address))
		return;
	((struct rseq *)((uintptr_t)arch_rseq_area() + shift))->cpu_id =
		(uint32_t)RSEQ_CPU_ID_UNINITIALIZED;
	((struct thread_identity *)((uintptr_t)&thread_identity + shift))->is_hidden =
		thread_identity.is_hidden;
}
