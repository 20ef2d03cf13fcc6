/* For each shortcut.S: the structs that it reads, and how it describes its sequences. */
#pragma once

#define HOOK_SHORTCUT 8
#define HOOK_RSEQ_OFFSET 16

#define SHORTCUT_SHARDS 0
#define SHORTCUT_OFFSET 8
#define SHORTCUT_LIMIT 16
#define SHORTCUT_CPU_COUNT 24
#define SHORTCUT_CELL_SIZE 28

#define RSEQ_CPU_ID 4
#define RSEQ_DESCRIPTOR 8

#ifdef __ASSEMBLER__
/* clang-format off */

.macro describe_sequence descriptor, start, committed, abort, exit
	.pushsection __rseq_cs, "aw"
	.balign 32
\descriptor:
	.quad 0, \start, \committed - \start, \abort
	.popsection
	/* For debuggers, which must step over the sequence as a whole. */
	.pushsection __rseq_cs_ptr_array, "aw"
	.quad \descriptor
	.popsection
	.pushsection __rseq_exit_point_array, "aw"
	.quad \start, \exit
	.popsection
.endm

/* clang-format on */
#else

#include "runtime/arch/arch.h"

_Static_assert(offsetof(struct marker_hook, shortcut) == HOOK_SHORTCUT &&
		       offsetof(struct marker_hook, rseq_offset) == HOOK_RSEQ_OFFSET &&
		       offsetof(struct shortcut, shards) == SHORTCUT_SHARDS &&
		       offsetof(struct shortcut, offset) == SHORTCUT_OFFSET &&
		       offsetof(struct shortcut, limit) == SHORTCUT_LIMIT &&
		       offsetof(struct shortcut, cpu_count) == SHORTCUT_CPU_COUNT &&
		       offsetof(struct shortcut, cell_size) == SHORTCUT_CELL_SIZE &&
		       offsetof(struct rseq, cpu_id) == RSEQ_CPU_ID &&
		       offsetof(struct rseq, rseq_cs) == RSEQ_DESCRIPTOR,
	       "the offsets above");

#endif
