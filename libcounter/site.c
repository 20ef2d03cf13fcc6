/* The first TALLY_INC or TALLY_ADD at a call site, and the exported copies of the inline calls. */
#define TALLY_INLINE
#include "libcounter/log.h"
#include "libcounter/rows.h"

static const uintptr_t *open_site(struct tally_site *site, const char *name)
{
	const uintptr_t *row = site->no_cpus + 1;
	struct tally_options options = TALLY_OPTIONS_INIT;
	struct tally_counter counter;
	struct tally_map *map;
	int err;

	options.labels = "";
	err = tally_map_open(name, &options, &map);
	/* The only slot's cell is 0, so the row is the whole handle. */
	counter = tally_counter_labels(map, NULL, 0);
	/* Pairs with the loads in tally_site_add() and tally_site_add_slow(). */
	if (!tally_exchange(&site->row, &row, counter.row)) {
		tally_map_close(map);
		return row;
	}
	if (err)
		tally_log_failure(name, err);
	return counter.row;
}

void tally_site_add_slow(struct tally_site *site, const char *name, int64_t amount)
{
	const uintptr_t *row = tally_acquire(&site->row);

	if (row == site->no_cpus + 1)
		row = open_site(site, name);
	tally_add_slow((struct tally_counter){ 0, row }, amount);
}
