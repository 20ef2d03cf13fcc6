/* Keys are never deleted or moved, so a series' position in its map is enough to find its past. */
#include "agent/http/idle.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

struct history {
	size_t count;
	struct mark {
		uint64_t
			state; /* the key is part of it, for the sake of a map that is made again */
		int64_t changed;
	} marks[];
};

static struct history *take_history(struct idle_series *idle, const char *source,
				    const struct snapshot_map *map)
{
	char *name = xasprintf("%s/%s", source ? source : "", map->name);
	struct dictionary_entry *earlier = dictionary_find(&idle->earlier, name, strlen(name));
	struct dictionary_entry *current = dictionary_add(&idle->current, name, strlen(name), NULL);
	struct history *history = earlier ? earlier->pointer : NULL;
	size_t known = history ? history->count : 0;

	if (earlier)
		earlier->pointer = NULL;
	history = xreallocarray(history, 1,
				sizeof(*history) + map->series.count * sizeof(struct mark));
	history->count = known;
	/* Two names may have become one when their invalid UTF-8 was escaped. */
	free(current->pointer);
	current->pointer = history;
	free(name);
	return history;
}

void idle_series_hide(struct idle_series *idle, const char *source, struct snapshot_map *map,
		      int64_t now, int64_t since)
{
	struct history *history;
	size_t kept = 0;

	if (map->kind == SNAPSHOT_GAUGE || map->may_fall)
		return;
	history = take_history(idle, source, map);
	for (size_t i = 0; i < map->series.count; i++) {
		const struct series *series = &map->series.items[i];
		uint64_t state =
			XXH3_64bits(series->key, series->key_size) + (uint64_t)series->value;
		struct mark *mark = &history->marks[i];

		if (i >= history->count || mark->state != state)
			*mark = (struct mark){ state, now };
		if (mark->changed >= since)
			map->series.items[kept++] = *series;
	}
	history->count = map->series.count;
	map->omitted += map->series.count - kept;
	map->series.count = kept;
	snapshot_forget_index(map);
}

void idle_series_turn(struct idle_series *idle)
{
	vector_each(entry, &idle->earlier.entries)
		free(entry->pointer);
	dictionary_free(&idle->earlier);
	*idle = (struct idle_series){ .earlier = idle->current };
}

void idle_series_free(struct idle_series *idle)
{
	idle_series_turn(idle);
	idle_series_turn(idle);
}
