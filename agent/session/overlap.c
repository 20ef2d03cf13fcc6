/* Rewriting the feeds of a per-event map so that no two of them match one event. */
#include <string.h>

#include "abi/event.h"
#include "agent/session/feed.h"

/* Patterns that all cross each other take time in the fourth power of their number. */
#define MAX_STEPS 4000000000
#define STEPS_PER_COMPARISON 100 /* beside the product of the lengths */

struct work {
	struct arena *arena;
	feeds_t pieces;
	uint64_t steps;
};

/* Once the steps are spent, no patterns seem to overlap, so the work soon ends. */
static bool may_compare(struct work *work, const char *a, const char *b)
{
	if (work->steps <= MAX_STEPS)
		work->steps += STEPS_PER_COMPARISON + strlen(a) * strlen(b);
	return work->steps <= MAX_STEPS;
}

/* Most patterns part before their first stars, which is cheap to see. */
static bool meet(struct work *work, const char *a, const char *b)
{
	size_t same = 0;

	while (a[same] && a[same] == b[same] && a[same] != '*')
		same++;
	work->steps += 1 + same;
	if (a[same] != b[same] && a[same] != '*' && b[same] != '*')
		return false;
	return may_compare(work, a, b) && abi_patterns_meet(a, b);
}

/* Only a star of `outer` can match one of `inner`. */
static bool covers(struct work *work, const char *outer, const char *inner)
{
	return may_compare(work, outer, inner) && abi_pattern_matches(outer, inner);
}

static bool excludes(struct work *work, const struct feed *feed, const char *pattern)
{
	vector_each(exclusion, &feed->exclusions)
		if (covers(work, *exclusion, pattern))
			return true;
	return false;
}

/* Whether `outer` excludes nothing that `inner` matches. */
static bool spares(struct work *work, const struct feed *outer, const struct feed *inner)
{
	vector_each(exclusion, &outer->exclusions)
		if (meet(work, *exclusion, inner->place) && !excludes(work, inner, *exclusion))
			return false;
	return true;
}

/* A text that is too long for a rule already need not grow. */
static void also_when(struct arena *arena, struct feed *feed, const char *condition)
{
	if (!condition || !feed->condition)
		feed->condition = NULL;
	else if (strlen(condition) > RULE_MAX_LENGTH)
		feed->condition = condition;
	else if (strcmp(feed->condition, condition) != 0 &&
		 strlen(feed->condition) <= RULE_MAX_LENGTH)
		feed->condition = arena_format(arena, "(%s || %s)", feed->condition, condition);
}

static void leave_to(struct work *work, struct feed *feed, const struct feed *other)
{
	if (covers(work, other->place, feed->place))
		feed->is_absorbed = true;
	else
		vector_push(&feed->exclusions, other->place);
}

/* Whether each of its exclusions lies wholly inside the pattern, or wholly outside. */
static bool has_simple_holes(struct work *work, const struct feed *feed, const char *pattern)
{
	vector_each(hole, &feed->exclusions)
		if (meet(work, pattern, *hole) && !covers(work, pattern, *hole))
			return false;
	return feed->exclusions.count < FEED_MAX_EXCLUSIONS;
}

static void copy_holes(struct work *work, struct feed *to, const struct feed *from)
{
	vector_each(hole, &from->exclusions)
		if (meet(work, *hole, to->place) && !excludes(work, to, *hole))
			vector_push(&to->exclusions, *hole);
}

/* Makes a piece of `feed` for each hole that `other` has inside the pattern. */
static void fill_holes(struct work *work, const struct feed *feed, const struct feed *other,
		       const char *pattern)
{
	vector_each(hole, &other->exclusions) {
		struct feed piece = { .map = feed->map,
				      .line = feed->line,
				      .place = *hole,
				      .condition = feed->condition,
				      .key = feed->key };

		if (covers(work, pattern, *hole) && !excludes(work, feed, *hole))
			copy_holes(work, vector_push(&work->pieces, piece), feed);
	}
}

static void separate(struct work *work, struct feed *wide, struct feed *narrow)
{
	if (!wide->condition && spares(work, wide, narrow)) {
		leave_to(work, narrow, wide);
	} else if (!narrow->condition && spares(work, narrow, wide)) {
		leave_to(work, wide, narrow);
	} else if (covers(work, wide->place, narrow->place) &&
		   has_simple_holes(work, wide, narrow->place) &&
		   has_simple_holes(work, narrow, narrow->place) &&
		   work->pieces.count < RULE_SET_MAX_RULES) {
		/* The narrow one becomes just the events that both match. */
		fill_holes(work, wide, narrow, narrow->place);
		fill_holes(work, narrow, wide, narrow->place);
		copy_holes(work, narrow, wide);
		also_when(work->arena, narrow, wide->condition);
		leave_to(work, wide, narrow);
	} else {
		narrow->rival_line = wide->line;
		leave_to(work, narrow, wide);
	}
}

static bool is_glob(const struct feed *feed)
{
	return !feed->is_probe && strchr(feed->place, '*');
}

/* A pattern that covers another has no more than its letters. */
static size_t narrowness(const struct feed *feed)
{
	size_t letters = 0;

	for (const char *at = feed->place; *at; at++)
		letters += *at != '*';
	return is_glob(feed) ? letters : SIZE_MAX;
}

static int compare_groups(const struct feed *a, const struct feed *b)
{
	return COMPARE((uintptr_t)a->map, (uintptr_t)b->map) ?: strcmp(a->key, b->key);
}

static int compare_feeds(const void *one, const void *other)
{
	const struct feed *a = *(struct feed *const *)one, *b = *(struct feed *const *)other;
	int order = compare_groups(a, b) ?: COMPARE(narrowness(a), narrowness(b));

	order = order ?: strcmp(a->place, b->place);
	return order ?: COMPARE(a, b);
}

static void separate_from_later(struct work *work, struct feed **feed, struct feed **end)
{
	struct feed *a = *feed;
	bool a_is_glob = is_glob(a);

	while (++feed < end && work->steps <= MAX_STEPS && !a->is_absorbed &&
	       compare_groups(a, *feed) == 0) {
		struct feed *b = *feed;

		if (!a_is_glob && strcmp(a->place, b->place) != 0)
			break;
		if (a->is_probe)
			b->is_absorbed = true;
		else if (!b->is_absorbed && !b->is_probe && meet(work, a->place, b->place) &&
			 !excludes(work, a, b->place) && !excludes(work, b, a->place))
			separate(work, a, b);
	}
}

static void separate_all(struct work *work, const feeds_t *feeds)
{
	VECTOR(struct feed *) order = { 0 };

	vector_each(feed, feeds)
		if (feed->map->is_per_event)
			vector_push(&order, feed);
	vector_sort(&order, compare_feeds);
	vector_each(feed, &order)
		separate_from_later(work, feed, order.items + order.count);
	vector_free(&order);
}

/* New pieces may overlap other feeds in their turn, but are narrower each time. */
bool feeds_separate(struct arena *arena, feeds_t *feeds)
{
	struct work work = { .arena = arena };
	size_t done = 0;

	do {
		while (done < work.pieces.count)
			vector_push(feeds, work.pieces.items[done++]);
		separate_all(&work, feeds);
	} while (done < work.pieces.count);
	vector_free(&work.pieces);
	return work.steps <= MAX_STEPS;
}
