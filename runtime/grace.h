/*
 * Grace periods: knowing when no hit can still be using something that has been unlinked.
 *
 * A reader counts itself in and out on its CPU, with no barrier and no per-thread state, so it
 * works on threads that we know nothing of and in their signal handlers. The writer pays for that
 * with membarriers.
 */
#pragma once

#include <stdbool.h>
#include <tally/tally.h>

enum grace_cell {
	GRACE_ENTERED = 0, /* plus the phase */
	GRACE_LEFT = 2,
};

extern unsigned int grace_phase;
extern const uintptr_t *grace_row;
extern int64_t *grace_shared_cells; /* for threads without rseq */

/* Comes before the first reader can run. Needs the control lock. */
int grace_start(void);

/*
 * Returns once every reader that had begun has ended, or false if one has not in a second: a
 * signal handler may have jumped out of it. Then it gives up quickly until that one has ended.
 * Needs the control lock.
 */
bool grace_wait(void);

/* Whether a restartable sequence is a reader too, with no need to count itself. */
bool grace_covers_sequences(void);

static inline void grace_count(unsigned int cell)
{
	/* These order the count with the reader's loads; their partners are in grace_wait(). */
	__atomic_signal_fence(__ATOMIC_SEQ_CST);
	if (!tally_try_add((struct tally_counter){ cell * sizeof(int64_t), grace_row }, 1))
		__atomic_fetch_add(&grace_shared_cells[cell], 1, __ATOMIC_RELAXED);
	__atomic_signal_fence(__ATOMIC_SEQ_CST);
}

/* Gives the phase, for grace_leave(). */
static inline unsigned int grace_enter(void)
{
	unsigned int phase = __atomic_load_n(&grace_phase, __ATOMIC_RELAXED);

	grace_count(GRACE_ENTERED + phase);
	return phase;
}

static inline void grace_leave(unsigned int phase)
{
	grace_count(GRACE_LEFT + phase);
}
