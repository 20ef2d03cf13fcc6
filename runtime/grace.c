#include "runtime/grace.h"

#include <errno.h>
#include <linux/membarrier.h>
#include <poll.h>

#include "libcounter/guest.h"
#include "runtime/heap.h"
#include "runtime/libc/system.h"

#define CACHE_LINE_PAIR 128
#define PATIENCE_MS 1000
#define SHORT_PATIENCE_MS 2

unsigned int grace_phase;
const uintptr_t *grace_row;
int64_t *grace_shared_cells;

int grace_start(void)
{
	size_t cpus = tally_row_length();
	uintptr_t *row;
	char *cells;

	if (grace_row)
		return 0;
	row = heap_alloc((1 + cpus) * sizeof(*row));
	/* A forked child has none of the readers that were under way. */
	cells = row ? system_pages_wiped_on_fork((cpus + 1) * CACHE_LINE_PAIR) : NULL;
	if (!cells) {
		heap_free(row);
		return -ENOMEM;
	}
	*row++ = cpus;
	for (size_t cpu = 0; cpu < cpus; cpu++)
		row[cpu] = (uintptr_t)(cells + cpu * CACHE_LINE_PAIR);
	grace_shared_cells = (int64_t *)(cells + cpus * CACHE_LINE_PAIR);
	grace_row = row;
	return 0;
}

static bool restart_sequences(void)
{
	return system_membarrier(MEMBARRIER_CMD_PRIVATE_EXPEDITED_RSEQ) == 0;
}

bool grace_covers_sequences(void)
{
	static bool is_known, covers;

	if (!is_known)
		covers = tally_uses_rseq() && restart_sequences();
	is_known = true;
	return covers;
}

static int64_t sum_of(unsigned int cell)
{
	int64_t sum = __atomic_load_n(&grace_shared_cells[cell], __ATOMIC_RELAXED);

	for (size_t cpu = 0; cpu < grace_row[-1]; cpu++)
		sum += __atomic_load_n((int64_t *)grace_row[cpu] + cell, __ATOMIC_RELAXED);
	return sum;
}

static bool wait_for_phase(unsigned int phase, int patience_ms)
{
	for (int waited_ms = 0; waited_ms < patience_ms; waited_ms++) {
		int64_t left = sum_of(GRACE_LEFT + phase);

		/*
		 * Stands in for the fences of grace_count(). A reader that we saw leave is seen to
		 * have entered, and one that we do not see enter will see what was unlinked.
		 */
		if (system_membarrier(MEMBARRIER_CMD_PRIVATE_EXPEDITED) != 0)
			return false;
		if (sum_of(GRACE_ENTERED + phase) == left)
			return true;
		poll(NULL, 0, 1);
	}
	return false;
}

/* Each phase drains while new readers join the other, so a busy program cannot hold us up. */
static bool wait_for_readers(int patience_ms)
{
	unsigned int phase = grace_phase;

	if ((grace_covers_sequences() && !restart_sequences()) ||
	    !wait_for_phase(!phase, patience_ms))
		return false;
	__atomic_store_n(&grace_phase, !phase, __ATOMIC_RELAXED);
	return wait_for_phase(phase, patience_ms);
}

/* A reader that was jumped out of never ends, and must not cost each dlclose a second. */
bool grace_wait(void)
{
	static bool is_stuck;

	is_stuck = grace_row && !wait_for_readers(is_stuck ? SHORT_PATIENCE_MS : PATIENCE_MS);
	return !is_stuck;
}
