#include "report/compare.h"

#include <errno.h>

#include "report/names.h"

#define RANGE_FLAGS (SERIES_OVERFLOW | SERIES_UNDERFLOW)

struct pair {
	const struct snapshot_map *like;     /* either of them */
	struct snapshot_map *before, *after; /* one may be NULL */
};

static wide_int measure(const struct series *series, bool sums)
{
	if (!series)
		return 0;
	return sums ? series_detail(series)->sum : series->value;
}

/* `like` is `before` or `after`, whichever is not NULL. */
static void add_change(struct snapshot_map *map, const struct series *like,
		       const struct series *before, const struct series *after, bool sums)
{
	struct series change = *like;
	struct series_detail detail = { .before = measure(before, sums) };

	change.value = measure(after, sums) - detail.before;
	change.flags = (change.flags | (before ? before->flags : 0)) & RANGE_FLAGS;
	if (!change.value && !change.flags)
		return;
	if (!before || !after)
		change.flags |= before ? SERIES_GONE : SERIES_NEW;
	change.detail = arena_copy(map->arena, &detail, sizeof(detail));
	vector_push(&map->series, change);
}

/* Like runs have their series in much the same order. The map may be NULL. */
static const struct series *find_near(struct snapshot_map *map, const struct series *like,
				      size_t position)
{
	if (map && position < map->series.count &&
	    series_same_key(&map->series.items[position], like))
		return &map->series.items[position];
	return map ? snapshot_find(map, like) : NULL;
}

static void add_changes(struct snapshot *changes, const char *name, struct pair pair, bool sums)
{
	const struct snapshot_map *like = pair.like;
	struct snapshot_map *map =
		snapshot_add_map(changes, name, SNAPSHOT_GAUGE, like->labels, like->label_count);
	size_t earlier_count = pair.before ? pair.before->series.count : 0;
	bool *has_stayed = xcalloc(earlier_count, sizeof(*has_stayed));

	map->compared = true;
	if (sums || like->kind != SNAPSHOT_HISTOGRAM) {
		map->unit = like->unit;
		map->scale = like->scale;
	}
	for (size_t i = 0; pair.after && i < pair.after->series.count; i++) {
		const struct series *after = &pair.after->series.items[i];
		const struct series *before = find_near(pair.before, after, i);

		if (before)
			has_stayed[before - pair.before->series.items] = true;
		add_change(map, after, before, after, sums);
	}
	for (size_t i = 0; i < earlier_count; i++)
		if (!has_stayed[i])
			add_change(map, &pair.before->series.items[i],
				   &pair.before->series.items[i], NULL, sums);
	free(has_stayed);
	if (!sums && pair.after) {
		uint64_t earlier = pair.before ? pair.before->dropped : 0;

		map->dropped = pair.after->dropped > earlier ? pair.after->dropped - earlier : 0;
	}
	if (!map->series.count && !map->dropped)
		snapshot_drop_last_map(changes);
}

static void carry_caveats(struct snapshot *changes, const struct snapshot *from,
			  const struct snapshot *other, const char *side)
{
	vector_each(map, &from->maps) {
		uint64_t unfinished = 0, unreadable = 0;

		vector_each(series, &(*map)->series) {
			unfinished += series_detail(series)->unfinished;
			unreadable += series_detail(series)->unreadable;
		}
		snapshot_note_count(changes, (*map)->name, (*map)->dropped, "dropped in the %s run",
				    side);
		snapshot_note_count(changes, (*map)->name, (*map)->omitted,
				    "series cut off by --limit in the %s run", side);
		snapshot_note_count(changes, (*map)->name, unfinished, "unfinished in the %s run",
				    side);
		snapshot_note_count(changes, (*map)->name, unreadable, "unreadable in the %s run",
				    side);
	}
	vector_each(remark, &from->skipped.list) {
		char *reason = snapshot_has_remark(&other->skipped, remark)
				       ? xstrdup(remark->text)
				       : xasprintf("%s (in the %s run)", remark->text, side);

		if (!snapshot_has_remark(&changes->skipped, remark))
			snapshot_skip(changes, remark->subject, reason);
		free(reason);
	}
	vector_each(remark, &from->unobserved.list) {
		char *reason = xasprintf("%s (in the %s run)", remark->text, side);

		snapshot_unobserved(changes, remark->subject, remark->count, reason);
		free(reason);
	}
}

static int compare_pair(struct snapshot *changes, struct pair pair, struct names *names,
			struct error *error)
{
	const struct snapshot_map *map = pair.like;

	if (pair.before && !snapshot_same_shape(pair.before, map))
		return error_set(
			error, -EINVAL,
			"cannot compare '%s': its kind, labels or unit differ between the runs",
			map->name);
	add_changes(changes, map->name, pair, false);
	if (map->kind == SNAPSHOT_HISTOGRAM) {
		char *wanted = xasprintf("%s_sum", map->name),
		     *name = names_take(names, wanted, NULL);

		add_changes(changes, name, pair, true);
		free(wanted);
		free(name);
	}
	return 0;
}

static struct pair *pair_for(struct dictionary *pairs, struct arena *arena,
			     const struct snapshot_map *map)
{
	struct dictionary_entry *entry = dictionary_add(pairs, map->name, strlen(map->name), NULL);

	if (!entry->pointer)
		entry->pointer =
			arena_copy(arena, &(struct pair){ .like = map }, sizeof(struct pair));
	return entry->pointer;
}

int snapshot_compare(struct snapshot *changes, struct snapshot *before, struct snapshot *after,
		     struct error *error)
{
	struct dictionary pairs = { 0 };
	struct names names = { 0 };
	int err = 0;

	vector_each(map, &after->maps)
		pair_for(&pairs, &changes->arena, *map)->after = *map;
	vector_each(map, &before->maps)
		pair_for(&pairs, &changes->arena, *map)->before = *map;
	vector_each(entry, &pairs.entries)
		names_try(&names, entry->key, NULL);
	vector_each(entry, &pairs.entries)
		err = err ?: compare_pair(changes, *(struct pair *)entry->pointer, &names, error);
	changes->compared = true;
	carry_caveats(changes, before, after, "first");
	carry_caveats(changes, after, before, "second");
	dictionary_free(&pairs);
	names_free(&names);
	return err;
}
