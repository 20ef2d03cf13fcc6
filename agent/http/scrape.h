/* What /metrics shows: the totals of every source's maps, and the agent's own health. */
#pragma once

#include "agent/daemon/daemon.h"
#include "agent/http/idle.h"
#include "agent/maps/open_maps.h"

/* For one thread at a time. It must not move. */
struct scraper {
	const struct daemon *daemon;
	struct open_maps *open;
	struct named_maps maps;
	struct idle_series idle;
	int64_t started, now_ns;
};

/* Close it after a failure too. */
int scraper_open(struct scraper *scraper, const struct daemon *daemon, struct open_maps *open,
		 struct error *error);
void scraper_close(struct scraper *scraper);

/* What cannot be read is left out, and the snapshot has a note about it. */
void scraper_read(struct scraper *scraper, struct snapshot *snapshot);
