/*
 * Taking a reset back. Each baseline is lowered by what we took, not put where it was: another
 * reader may have moved it since, and has reported that part.
 */
#include "libcounter/journal.h"

#include "libcounter/estimates.h"
#include "libcounter/maps.h"

#include <errno.h>
#include <stdlib.h>

int tally_map_journal_resets(struct tally_map *map)
{
	map->journal = calloc(1, sizeof(*map->journal));
	return map->journal ? 0 : -ENOMEM;
}

void tally_journal_close(struct tally_map *map)
{
	if (map->journal)
		free(map->journal->takings);
	free(map->journal);
}

static bool lower_narrow(int64_t *baseline, tally_sum amount)
{
	int64_t old = le_relaxed(baseline);
	tally_sum new;

	do {
		new = tally_sum_less(tally_sum_of(old), amount);
		if (!tally_sum_is(new, (int64_t) new.low))
			return false;
	} while (!le_exchange(baseline, &old, (int64_t) new.low));
	return true;
}

/* The baselines of the global lane, which readers only see if it has cells too; or NULL. */
static tally_wide *global_baselines(struct tally_map *map, struct tally_place place)
{
	if (!tally_shared_claim(map, place, TALLY_LANE_GLOBAL))
		return NULL;
	place.sheet = TALLY_HEADER_REF(baselines);
	return tally_shared_claim(map, place, TALLY_LANE_GLOBAL);
}

/* Only a counter's cells fall, so only its baselines can run out of range. It has one group. */
static void give_back(struct tally_map *map, const struct tally_taking *taking)
{
	struct tally_place place = { TALLY_HEADER_REF(cells), taking->chunk, 0 };
	tally_wide *wide = NULL;

	if (taking->is_wide)
		wide = taking->baselines;
	else if (!lower_narrow((int64_t *)taking->baselines + taking->cell, taking->amount))
		wide = global_baselines(map, place);
	if (wide)
		tally_wide_add(map, &wide[taking->cell],
			       tally_sum_less(tally_sum_of(0), taking->amount));
	if (map->options.sum_step)
		tally_estimate_refresh(map, place, taking->cell);
}

void tally_map_undo_resets(struct tally_map *map)
{
	struct tally_journal *journal = map->journal;

	if (!journal)
		return;
	while (journal->count)
		give_back(map, &journal->takings[--journal->count]);
	if (journal->dropped)
		le_add(&map->header->dropped_baseline, -journal->dropped);
	journal->dropped = 0;
}
