/* From the names of maps and labels to ones that Prometheus accepts, all different. */
#pragma once

#include "report/names.h"
#include "report/snapshot.h"

/*
 * Gives each map its name, without the _total of a counter, and takes the names of its samples.
 * A map that has to give way gets a note in `remarks`.
 */
char **metric_names(struct names *names, const struct snapshot *snapshot, struct snapshot *remarks);

/* Gives each label its name. */
char **metric_labels(const struct snapshot_map *map);

void metric_names_free(char **list, size_t count);

/* What the samples of each kind of map add to its name. */
extern const char *const *const metric_endings[3];

/* Prometheus would take any fall of a counter for a restart from zero. */
static inline enum snapshot_kind metric_kind(const struct snapshot_map *map)
{
	return map->kind == SNAPSHOT_COUNTER && map->may_fall ? SNAPSHOT_GAUGE : map->kind;
}
