#include "agent/format/metric_names.h"

#include <ctype.h>

const char *const *const metric_endings[] = {
	[SNAPSHOT_COUNTER] = (const char *const[]){ "_total", NULL },
	[SNAPSHOT_GAUGE] = (const char *const[]){ "", NULL },
	[SNAPSHOT_HISTOGRAM] =
		(const char *const[]){ "_bucket", "_count", "_sum", "_created", "", NULL },
};

/* Colons go too, being meant for recording rules. Names that begin with __ are reserved. */
static char *sanitise(const char *name)
{
	char *clean = xasprintf("%s%s", !*name || isdigit((unsigned char)*name) ? "_" : "", name);
	size_t underscores;

	for (char *at = clean; *at; at++)
		if (!isalnum((unsigned char)*at))
			*at = '_';
	underscores = strspn(clean, "_");
	if (underscores > 1)
		memmove(clean + 1, clean + underscores, strlen(clean + underscores) + 1);
	return clean;
}

static void cut_ending(char *name, const char *ending)
{
	size_t length = strlen(name), cut = strlen(ending);

	if (length > cut && strcmp(name + length - cut, ending) == 0)
		name[length - cut] = '\0';
}

static char *wanted_name(const struct snapshot_map *map)
{
	char *name = sanitise(map->name), *in_seconds;

	if (map->kind == SNAPSHOT_COUNTER || map->compared)
		cut_ending(name, "_total");
	if (map->unit != SNAPSHOT_NANOSECONDS)
		return name;
	cut_ending(name, "_ns");
	cut_ending(name, "_seconds");
	in_seconds = xasprintf("%s_seconds", name);
	free(name);
	return in_seconds;
}

static bool needs_no_change(const struct snapshot_map *map, const char *name)
{
	size_t length = strlen(name);

	return strncmp(map->name, name, length) == 0 &&
	       strcmp(map->name + length, map->kind == SNAPSHOT_COUNTER ? "_total" : "") == 0;
}

static char *take_name(struct names *names, const struct snapshot_map *map, const char *wanted,
		       struct snapshot *remarks)
{
	const char *const *endings = metric_endings[map->kind];
	char *name = names_take(names, wanted, endings);

	if (strcmp(name, wanted) != 0) {
		char *text = xasprintf("exported as %s%s, because its own name is taken", name,
				       endings[0]);

		snapshot_note(remarks, map->name, text);
		free(text);
	}
	return name;
}

char **metric_names(struct names *names, const struct snapshot *snapshot, struct snapshot *remarks)
{
	char **list = xcalloc(snapshot->maps.count, sizeof(*list));

	/* A name that is right as it stands is never lost to one that was changed into it. */
	for (int round = 0; round < 2; round++) {
		for (size_t i = 0; i < snapshot->maps.count; i++) {
			const struct snapshot_map *map = snapshot->maps.items[i];
			char *wanted = wanted_name(map);

			if (!list[i] && (round || needs_no_change(map, wanted)))
				list[i] = take_name(names, map, wanted, remarks);
			free(wanted);
		}
	}
	return list;
}

char **metric_labels(const struct snapshot_map *map)
{
	char **list = xcalloc(map->label_count, sizeof(*list));
	struct names names = { 0 };

	if (map->kind == SNAPSHOT_HISTOGRAM)
		names_try(&names, "le", NULL);
	for (size_t i = 0; i < map->label_count; i++) {
		char *wanted = sanitise(map->labels[i]);

		list[i] = names_take(&names, wanted, NULL);
		free(wanted);
	}
	names_free(&names);
	return list;
}

void metric_names_free(char **list, size_t count)
{
	while (count--)
		free(list[count]);
	free(list);
}
