/* What libcounter needs of a processor, besides tally_try_add(). */
#pragma once

#include <stdbool.h>
#include <tally/tally.h>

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
