#include "report/format/metric_names.h"

#include <ctype.h>
#include <stdio.h>

#include "util/text.h"

const char *const *const metric_endings[] = {
	[SNAPSHOT_COUNTER] = (const char *const[]){ "_total", NULL },
	[SNAPSHOT_GAUGE] = (const char *const[]){ "", NULL },
	[SNAPSHOT_HISTOGRAM] =
		(const char *const[]){ "_bucket", "_count", "_sum", "_created", "", NULL },
};

/*
 * Colons go too, being meant for recording rules, and names that begin with __ are reserved.
 * Other scripts than Latin are spelt out as u65e5, or their names would all look alike.
 */
static char *sanitise(const char *name)
{
	size_t length = strlen(name), size;
	char *clean = xcalloc(3 * length + sizeof("_unnamed"), 1), *to = clean;
	uint32_t character;

	if (isdigit((unsigned char)*name))
		*to++ = '_';
	for (size_t at = 0; at < length; at += size ? size : 1) {
		size = text_decode(name + at, length - at, &character);
		if (size > 1)
			to += sprintf(to, "u%04x", character);
		else if (isalnum((int)character))
			*to++ = (char)character;
		else if (to != clean + 1 || *clean != '_')
			*to++ = '_';
	}
	if (!clean[*clean == '_'])
		stpcpy(to, "unnamed");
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

	if (metric_kind(map) == SNAPSHOT_COUNTER || map->compared)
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
	       strcmp(map->name + length, metric_kind(map) == SNAPSHOT_COUNTER ? "_total" : "") ==
		       0;
}

static char *take_name(struct names *names, const struct snapshot_map *map, const char *wanted,
		       struct snapshot *remarks)
{
	const char *const *endings = metric_endings[metric_kind(map)];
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
