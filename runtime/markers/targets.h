/*
 * Which counters a tracepoint adds to, as the enablers of a control daemon decide.
 *
 * A *target* is one addition per hit: a counter and a key. Enablers that agree on both share a
 * target if the counter coalesces hits or their tokens are equal, and it counts a hit that any
 * active one accepts. All but targets_hit() need the control lock.
 */
#pragma once

#include "abi/operand.h"
#include "runtime/arch/arch.h"
#include "runtime/control/objects.h"
#include "runtime/markers/tracepoints.h"

/* Follows a change of the enabler's is_active, exclusions or filters. */
int targets_refresh(struct enabler *enabler);

/* Tries every active enabler on the tracepoints that it has not seen. */
int targets_match_new(void);

/* When its session ends. A grace period must pass between these two. */
void targets_unlink(const struct enabler *enabler);
void targets_free(struct enabler *enabler);

void targets_hit(const struct tracepoint *tracepoint, const struct abi_operand *arguments,
		 uint32_t argument_count, const struct registers *registers);
