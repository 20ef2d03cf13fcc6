#include "benchmarks/subjects.h"
#include "config.h"

#ifdef HAVE_MMV

#include <err.h>
#include <limits.h>
#include <pcp/pmapi.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

/* It needs pmapi.h first. */
#include <pcp/mmv_stats.h>

struct state {
	mmv_registry_t *registry;
	void *file;
	size_t count;
	pmAtomValue *values[SITE_COUNT];
	char names[SITE_COUNT][8];
};

static void use_scratch_dir(void)
{
	char path[PATH_MAX];

	setenv("PCP_TMP_DIR", measure_scratch_dir(), 1);
	snprintf(path, sizeof(path), "%s/mmv", measure_scratch_dir());
	mkdir(path, S_IRWXU);
}

static void *open_metrics(const struct workload *workload)
{
	static struct state state;
	const pmUnits units = MMV_UNITS(0, 0, 1, 0, 0, PM_COUNT_ONE);

	use_scratch_dir();
	state.count = workload->count < SITE_COUNT ? workload->count : SITE_COUNT;
	state.registry = mmv_stats_registry("subject", 1, MMV_FLAG_PROCESS);
	for (unsigned char i = 0; state.registry && i < state.count; i++) {
		snprintf(state.names[i], sizeof(state.names[i]), "m%u", i);
		mmv_stats_add_metric(state.registry, state.names[i], i + 1, MMV_TYPE_I64,
				     MMV_SEM_COUNTER, units, 0, "", "");
	}
	state.file = state.registry ? mmv_stats_start(state.registry) : NULL;
	if (!state.file)
		err(EXIT_FAILURE, "cannot make an MMV file");
	for (size_t i = 0; i < state.count; i++)
		state.values[i] = mmv_lookup_value_desc(state.file, state.names[i], NULL);
	return &state;
}

static void increment(void *context, uint64_t operations)
{
	const struct state *state = context;
	const size_t count = state->count;

	for (; operations; operations -= count)
		for (size_t i = 0; i < count; i++)
			mmv_inc(state->file, state->values[i]);
}

static int64_t close_metrics(void *context)
{
	struct state *state = context;
	int64_t total = 0;

	for (size_t i = 0; i < state->count; i++)
		total += state->values[i]->ll;
	mmv_stats_free(state->registry);
	return total;
}

const struct subject mmv_handles = { "PCP MMV", open_metrics, increment, close_metrics };

#else

const struct subject mmv_handles = { .name = "PCP MMV" };

#endif
