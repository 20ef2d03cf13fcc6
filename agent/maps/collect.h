/* Reading maps into a snapshot. */
#pragma once

#include <tally/tally.h>

#include "report/snapshot.h"

enum collect_split {
	COLLECT_SUMMED,
	COLLECT_PER_CPU,
	COLLECT_PER_NODE,
};

struct collect_options {
	unsigned int
		how; /* TALLY_READ_RESET for an interval, TALLY_READ_TOTAL for a scrape, or 0 */
	const char *source; /* if not NULL, the value of a first label, "source" */

	/* A series for each CPU or NUMA node, under a last label; not of histograms or gauges. */
	enum collect_split split;
	bool info_only; /* no series */
};

/*
 * Adds the map under `name`, and gives the new entry through `added` if that is not NULL. NULL
 * options read the plain values. A failure, which tally_strerror() explains, adds nothing.
 */
int collect_map(struct snapshot *snapshot, const char *name, struct tally_map *map,
		const struct collect_options *options, struct snapshot_map **added);

/*
 * Brings up to date what collect_map() has added with TALLY_READ_TOTAL and no other option. The
 * cursor is as for tally_cursor_reopen(). If this gives false, start again with collect_map().
 */
bool collect_again(struct snapshot_map *map, struct tally_map *from, struct tally_cursor **cursor);
