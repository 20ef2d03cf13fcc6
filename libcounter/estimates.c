#include "libcounter/estimates.h"

#include <errno.h>

/* In a damaged file, storing an estimate may itself look like a crossing. */
#define REFRESH_ATTEMPTS 1000

bool tally_estimates_claim(struct tally_map *map, struct tally_place place)
{
	return tally_shared_claim(map, place, TALLY_LANE_ESTIMATE) &&
	       tally_shared_claim(map, place, TALLY_LANE_CROSSINGS);
}

static int store_estimate(struct tally_map *map, struct tally_place place, uint32_t cell,
			  tally_wide *estimate)
{
	struct tally_wide_state old;
	tally_sum sum;
	int err = tally_wide_load(map, estimate, &old);

	if (!err)
		err = tally_cell_read(map, place, cell, 0, &sum);
	return err ? err : tally_wide_replace(map, estimate, &old, sum);
}

/*
 * [crossings] Pairs with itself. A writer's add is ordered before the sums of all who come here
 * later, and so is an estimate that was stored before theirs.
 */
static uint64_t count_crossings(uint64_t *crossings, uint64_t more)
{
	return __atomic_add_fetch(le_word(crossings), more, __ATOMIC_ACQ_REL);
}

/*
 * Summing afresh, unlike adding a step, also makes up for a writer that died before it got here.
 * That the estimate was unchanged does not show that our sum is the latest: a later writer may have
 * stored the same value again. tests/models/estimate.pml checks this.
 */
void tally_estimate_refresh(struct tally_map *map, struct tally_place place, uint32_t cell)
{
	tally_wide *estimates = tally_shared_claim(map, place, TALLY_LANE_ESTIMATE);
	uint64_t *crossings = tally_shared_claim(map, place, TALLY_LANE_CROSSINGS);
	uint64_t before, after;
	int err, attempts = REFRESH_ATTEMPTS;

	if (!estimates || !crossings)
		return;
	after = count_crossings(&crossings[cell], 1);
	do {
		before = after;
		err = store_estimate(map, place, cell, &estimates[cell]);
		after = count_crossings(&crossings[cell], 0);
	} while (--attempts && (err == -EAGAIN || (!err && after != before)));
}
