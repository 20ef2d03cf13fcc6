/* The first TALLY_INC or TALLY_ADD at a call site, and the exported copies of the inline calls. */
#define TALLY_INLINE
#include "libcounter/log.h"
#include "libcounter/rows.h"

#include <errno.h>

/* As a site's own `no_cpus`, for one that has said that it found no descriptor. */
static const uintptr_t starved[1];

static bool is_unopened(const struct tally_site *site, const uintptr_t *row)
{
	return row == site->no_cpus + 1 || row == starved + 1;
}

/* Returns the row to add to this time. */
static const uintptr_t *open_site(struct tally_site *site, const char *name, const uintptr_t *found)
{
	struct tally_options options = TALLY_OPTIONS_INIT;
	const uintptr_t *row, *kept;
	struct tally_map *map;
	int err;

	options.labels = "";
	err = tally_map_open(name, &options, &map);
	/* The only slot's cell is 0, so the row is the whole handle. */
	row = tally_counter_labels(map, NULL, 0).row;
	/* A lack of descriptors passes, and trying again costs little. */
	kept = err == -EMFILE || err == -ENFILE ? starved + 1 : row;
	/* Pairs with the loads in tally_site_add() and tally_site_add_slow(). */
	while (!tally_exchange(&site->row, &found, kept)) {
		if (!is_unopened(site, found)) {
			tally_map_close(map);
			return found;
		}
	}
	if (err && found != kept)
		tally_log_failure(name, err);
	return row;
}

void tally_site_add_slow(struct tally_site *site, const char *name, int64_t amount)
{
	const uintptr_t *row = tally_acquire(&site->row);

	if (is_unopened(site, row))
		row = open_site(site, name, row);
	tally_add_slow((struct tally_counter){ 0, row }, amount);
}
