/*
 * A map's true totals and baselines, as they are before wrapping or clamping, for saving them and
 * putting them back. Views are those of tally_map_find().
 */
#pragma once

#include "libcounter/maps.h"
#include "libcounter/sum.h"

struct tally_total {
	uint32_t key;  /* its place in a cursor's order */
	uint32_t cell; /* among those of the key; a histogram has many */
	tally_sum total, baseline;
};

/* A random number, which tells this file from any other of its name. */
uint64_t tally_map_identity(const struct tally_map *map);

/* Read it before the dropped count itself. */
uint64_t tally_dropped_baseline(const struct tally_map *map);

/* Visits the cells in use of the first `keys` keys. */
typedef void tally_total_visitor(const struct tally_total *total, void *context);
int tally_totals_read(struct tally_map *map, uint32_t keys, tally_total_visitor *visit,
		      void *context);

/*
 * Opens the map that is to take totals, and makes it if need be. -EEXIST: it is there, and differs
 * in more than width and arithmetic. Release `map` after a failure too.
 */
int tally_totals_open(const char *name, const struct tally_options *options,
		      struct tally_map **map);

/* How many keys should keep the values they have: a gauge that has been set is newer than ours. */
uint64_t tally_totals_settled_keys(struct tally_map *map);

/* Gives the key's place, or -ENOSPC. */
int64_t tally_totals_add_key(struct tally_map *map, const struct tally_part *key, size_t parts);

/* If `is_resumed`, these add nothing where an earlier attempt has. */
int tally_totals_add(struct tally_map *map, const struct tally_total *total, bool is_resumed);
void tally_totals_add_dropped(struct tally_map *map, uint64_t total, uint64_t baseline,
			      bool is_resumed);
