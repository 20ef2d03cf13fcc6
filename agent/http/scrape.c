#include "agent/http/scrape.h"

#include <time.h>

#include "util/clock.h"

#define HIGHEST_BOUND_BITS 40 /* 18 minutes, or a terabyte */

/* clang-format off */
static const struct snapshot_measure health[DAEMON_MEASURE_COUNT] = {
	[DAEMON_PROGRAMS] = { "tally_agent_programs",
		"Programs that are connected.", .kind = SNAPSHOT_GAUGE },
	[DAEMON_PROGRAMS_LAGGING] = { "tally_agent_lagging_programs",
		"Programs that have yet to obey the rules.", .kind = SNAPSHOT_GAUGE },
	[DAEMON_PROGRAMS_UNOBSERVED] = { "tally_agent_unobserved_programs",
		"Programs that ran for a while before they had the rules.", .kind = SNAPSHOT_GAUGE },
	[DAEMON_RULES] = { "tally_agent_rules",
		"Rules in force.", .kind = SNAPSHOT_GAUGE },
	[DAEMON_RULES_PENDING] = { "tally_agent_pending_rules",
		"Rules that have matched nothing yet.", .kind = SNAPSHOT_GAUGE },
	[DAEMON_SITES_TAKEN] = { "tally_agent_taken_sites",
		"Sites that the rules count.", .kind = SNAPSHOT_GAUGE },
	[DAEMON_SITES_SKIPPED] = { "tally_agent_skipped_sites",
		"Sites that the rules match and cannot count.", .kind = SNAPSHOT_GAUGE },
	[DAEMON_CHECKPOINT_TIME] = { "tally_agent_checkpoint_time_seconds",
		"When the last good checkpoint was taken, or 0.", .kind = SNAPSHOT_GAUGE },
	[DAEMON_PROGRAMS_SEEN] = { "tally_agent_registrations",
		"Programs that have connected.", .kind = SNAPSHOT_COUNTER },
	[DAEMON_CONNECTIONS_REFUSED] = { "tally_agent_refused_connections",
		"Programs that were turned away.", .kind = SNAPSHOT_COUNTER },
	[DAEMON_RELOAD_FAILURES] = { "tally_agent_reload_failures",
		"Times that the file of rules was refused.", .kind = SNAPSHOT_COUNTER },
	[DAEMON_CHECKPOINT_FAILURES] = { "tally_agent_checkpoint_failures",
		"Checkpoints that could not be written.", .kind = SNAPSHOT_COUNTER },
};
/* clang-format on */

/*
 * Histograms can be added up across machines, and compared over time, only if their bounds never
 * differ. The default buckets are too many to export, and each power of two is one of their edges.
 */
static void fix_bounds(struct snapshot_map *map)
{
	uint64_t bounds[HIGHEST_BOUND_BITS + 2] = { 0 };

	for (int bits = 0; bits <= HIGHEST_BOUND_BITS; bits++)
		bounds[bits + 1] = UINT64_C(1) << bits;
	map->bounds = arena_copy(map->arena, bounds, sizeof(bounds));
	map->bound_count = ARRAY_SIZE(bounds);
}

static int collect(void *context, const struct map_reading *wanted, struct snapshot_map **added)
{
	struct scraper *scraper = context;
	int64_t idle_ns = (int64_t)scraper->daemon->options->hide_idle_ns;
	int err = open_maps_collect(scraper->open, wanted, added);

	if (err)
		return err;
	if ((*added)->kind == SNAPSHOT_HISTOGRAM && !(*added)->bound_count)
		fix_bounds(*added);
	if (idle_ns)
		idle_series_hide(&scraper->idle, wanted->options.source, *added, scraper->now_ns,
				 scraper->now_ns - idle_ns);
	return 0;
}

int scraper_open(struct scraper *scraper, const struct daemon *daemon, struct open_maps *open,
		 struct error *error)
{
	int err = 0;

	*scraper = (struct scraper){
		.daemon = daemon,
		.open = open,
		.maps = { .options.how = TALLY_READ_TOTAL, .collect = collect, .context = scraper },
		.started = time(NULL),
	};
	vector_each(source, &daemon->options->sources)
		err = err ?: named_maps_add_source(&scraper->maps, *source, error);
	return err ?: named_maps_add_own(&scraper->maps, error);
}

void scraper_close(struct scraper *scraper)
{
	named_maps_free(&scraper->maps);
	idle_series_free(&scraper->idle);
}

static void add_health(const struct scraper *scraper, struct snapshot *snapshot)
{
	const struct snapshot_measure own[] = {
		{ "tally_agent_start_time_seconds", "When the agent started.", SNAPSHOT_GAUGE,
		  (uint64_t)scraper->started },
		{ "tally_agent_unreadable_maps",
		  "Maps and directories left out of this scrape; tally_notes says why.",
		  SNAPSHOT_GAUGE, scraper->maps.faults.count },
	};

	for (enum daemon_measure measure = 0; measure < DAEMON_MEASURE_COUNT; measure++)
		vector_push(&snapshot->measures, health[measure])->value =
			daemon_measure(scraper->daemon, measure);
	for (size_t i = 0; i < ARRAY_SIZE(own); i++)
		vector_push(&snapshot->measures, own[i]);
}

void scraper_read(struct scraper *scraper, struct snapshot *snapshot)
{
	scraper->now_ns = (int64_t)clock_now_ns();
	named_maps_read(&scraper->maps, snapshot);
	idle_series_turn(&scraper->idle);
	add_health(scraper, snapshot);
	vector_each(fault, &scraper->maps.faults)
		snapshot_note(snapshot, "", *fault);
	named_maps_forget_faults(&scraper->maps);
}
