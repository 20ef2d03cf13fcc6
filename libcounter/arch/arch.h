/* What libcounter needs of a processor, besides tally_try_add(). */
#pragma once

#include <stdbool.h>
#include <tally/tally.h>

/* A lock would be private to the process, and a signal handler could wait for it for ever. */
#if __GCC_ATOMIC_LLONG_LOCK_FREE != 2 && !defined(__GCC_HAVE_SYNC_COMPARE_AND_SWAP_8)
#error "Tally needs a processor with a 64-bit compare-and-swap"
#endif

#ifdef TALLY_HAS_SEQUENCE

#include <sys/rseq.h>

static inline bool tally_libc_has_rseq(void)
{
	return __rseq_size;
}

/* Negative if the thread has no rseq. */
static inline int32_t tally_rseq_cpu(void)
{
	const volatile struct rseq *area =
		(void *)((char *)__builtin_thread_pointer() + tally_rseq_offset);

	return (int32_t)area->cpu_id;
}

#else

static inline bool tally_libc_has_rseq(void)
{
	return false;
}

static inline int32_t tally_rseq_cpu(void)
{
	return -1;
}

#endif
