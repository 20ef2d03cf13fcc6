/*
 * What libcounter needs of a processor, besides tally_try_add():
 *
 * TALLY_PAGE_SIZE
 * tally_rseq_cpu()         the thread's rseq cpu_id, negative if it has no rseq
 * tally_wide_exchange()    a 16-byte compare-and-swap that is a full barrier
 */
#pragma once

#ifdef __x86_64__
#include "libcounter/arch/x86_64.h"
#elif defined(__aarch64__)
#include "libcounter/arch/aarch64.h"
#else
#error "libcounter has not been ported to this processor"
#endif
