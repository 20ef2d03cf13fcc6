#include "agent/session/feed.h"

#include <fnmatch.h>
#include <string.h>

#include "agent/session/filter.h"
#include "probe/loglevel.h"
#include "util/file.h"

/* More would not fit in a rule. */
#define MAX_EXCLUSIONS (RULE_MAX_LENGTH / 16)

static const char *close_into(struct arena *arena, struct text_stream *out)
{
	const char *text = arena_string(arena, text_stream_close(out));

	free(out->text);
	return text;
}

static const char *quote(struct arena *arena, const char *name)
{
	char *quoted = place_quote(name);
	const char *copy = arena_string(arena, quoted);

	free(quoted);
	return copy;
}

static const char *both(struct arena *arena, const char *a, const char *b)
{
	return a && b ? arena_format(arena, "%s && %s", a, b) : a ?: b;
}

static void put_key_text(FILE *out, const char *text, size_t length)
{
	for (size_t i = 0; i < length; i++)
		fprintf(out, strchr("{\"\\", text[i]) ? "\\%c" : "%c", text[i]);
}

static const char *take_key(struct arena *arena, const struct event_rule *event, struct feed *feed)
{
	struct scanner scanner = { .text = event->key };
	const char *refusal = NULL, *usual = "{provider_name}:{event_name}", *key;
	struct text_stream out;

	text_stream_open(&out);
	for (const char *at; !refusal && *(at = scanner_rest(&scanner));) {
		if (scanner_take(&scanner, EVENT_DEFAULT_KEY)) {
			if (event->path)
				put_key_text(out.file, event->name, strlen(event->name));
			else
				fputs(usual, out.file);
		} else if (!event->path && scanner_take(&scanner, "{provider_name}")) {
			fputs("{provider_name}", out.file);
		} else if (strchr("{}", *at) && at[1] != *at) {
			refusal = "its key has a placeholder that means nothing here";
		} else {
			put_key_text(out.file, at, 1);
			scanner.at += strchr("{}", *at) ? 2 : 1;
		}
	}
	key = close_into(arena, &out);
	if (event->path)
		usual = event->provider
				? arena_format(arena, "%s:%s", event->provider, event->symbol)
				: event->symbol;
	feed->key = strcmp(key, usual) == 0 ? "" : arena_format(arena, " key \"%s\"", key);
	return refusal;
}

static const char *take_probe(struct arena *arena, const struct event_rule *event,
			      struct feed *feed)
{
	const char *path = quote(arena, event->path), *symbol = quote(arena, event->symbol);

	feed->place = event->provider ? arena_format(arena, "sdt:%s:%s:%s", path,
						     quote(arena, event->provider), symbol)
				      : arena_format(arena, "elf:%s:%s", path, symbol);
	return event->filter || event->level_test || event->exclusion_count
		       ? "a probe can have no filter, level or exclusion"
		       : NULL;
}

static const char *take_tracepoint(struct arena *arena, const struct event_rule *event,
				   struct feed *feed)
{
	const char *refusal = NULL, *level = NULL;

	feed->place = event->name;
	if (!event_is_pattern(event->name) || !strpbrk(event->name, ":*"))
		return "no tracepoint can have that name; one is called PROVIDER:NAME";
	if (event->exclusion_count > MAX_EXCLUSIONS)
		return "it has too many exclusions";
	for (size_t i = 0; i < event->exclusion_count; i++) {
		if (!event_is_pattern(event->exclusions[i]))
			return "one of its exclusions is no name or pattern";
		vector_push(&feed->exclusions, event->exclusions[i]);
	}
	if (event->level_test)
		level = arena_format(arena, LOGLEVEL_NAME " %s %s",
				     event->level_test == LEVEL_EXACTLY ? "==" : "<=",
				     loglevel_name(event->level)
					     ?: arena_format(arena, "%d", event->level));
	if (event->filter)
		refusal = filter_from_lttng(arena, event->filter, strchr(event->name, '*'),
					    &feed->condition);
	feed->condition = both(arena, level, feed->condition);
	return refusal;
}

const char *feed_from_event(struct arena *arena, const struct event_rule *event, struct feed *feed)
{
	feed->is_probe = event->path;
	return (feed->is_probe ? take_probe : take_tracepoint)(arena, event, feed)
		       ?: take_key(arena, event, feed);
}

/* Ours would match a name without its provider too, unless it says where the colon is. */
static void put_exclusion(FILE *out, const char *pattern)
{
	if (*pattern == '*' || strchr(pattern, ':')) {
		fprintf(out, " except %s", pattern);
		return;
	}
	for (const char *star = pattern; (star = strchr(star, '*')); star++)
		fprintf(out, " except %.*s*:%s", (int)(star - pattern), pattern, star);
}

static const char *spell(struct arena *arena, const struct feed *feed)
{
	const char *condition = both(arena, feed->map->processes, feed->condition);
	struct text_stream out;

	text_stream_open(&out);
	fprintf(out.file, "%s%s", feed->is_probe ? "" : "ust:", feed->place);
	vector_each(exclusion, &feed->exclusions)
		put_exclusion(out.file, *exclusion);
	fprintf(out.file, "%s%s%s%s", condition ? " if " : "", condition ?: "", feed->key,
		feed->map->is_per_process ? " by $pid" : "");
	return close_into(arena, &out);
}

static bool hint_gives(struct arena *arena, const char *hint, const char *text)
{
	struct feed_map map = { 0 };
	struct feed feed = { .map = &map };
	struct rule_set set = { 0 };
	struct event_rule event;
	struct error ignored;
	bool is_same = !rule_set_add(&set, hint, &ignored) && set.rules.count == 1 &&
		       !set.rules.items->name.end &&
		       !event_from_rule(arena, set.rules.items, &event) &&
		       !feed_from_event(arena, &event, &feed);

	map.is_per_process = is_same && event.is_per_process;
	is_same = is_same && strcmp(spell(arena, &feed), text) == 0;
	vector_free(&feed.exclusions);
	rule_set_free(&set);
	return is_same;
}

const char *feed_text(struct arena *arena, const struct feed *feed)
{
	const char *text = spell(arena, feed);

	return feed->hint && hint_gives(arena, feed->hint, text) ? feed->hint : text;
}

/* Only a star of `outer` can match one of `inner`. */
static bool pattern_covers(const char *outer, const char *inner)
{
	return fnmatch(outer, inner, 0) == 0;
}

static bool excludes(const struct feed *feed, const char *pattern)
{
	vector_each(exclusion, &feed->exclusions)
		if (pattern_covers(*exclusion, pattern))
			return true;
	return false;
}

/* Whether `outer` excludes nothing that `inner` matches. */
static bool spares(const struct feed *outer, const struct feed *inner)
{
	vector_each(exclusion, &outer->exclusions)
		if (event_patterns_meet(*exclusion, inner->place) && !excludes(inner, *exclusion))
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

static void leave_to(struct feed *feed, const struct feed *other)
{
	if (pattern_covers(other->place, feed->place))
		feed->is_absorbed = true;
	else
		vector_push(&feed->exclusions, other->place);
}

/* Whether each of its exclusions lies wholly inside the pattern, or wholly outside. */
static bool has_simple_holes(const struct feed *feed, const char *pattern)
{
	vector_each(hole, &feed->exclusions)
		if (event_patterns_meet(pattern, *hole) && !pattern_covers(pattern, *hole))
			return false;
	return feed->exclusions.count < MAX_EXCLUSIONS;
}

static void copy_holes(struct feed *to, const struct feed *from)
{
	vector_each(hole, &from->exclusions)
		if (event_patterns_meet(*hole, to->place) && !excludes(to, *hole))
			vector_push(&to->exclusions, *hole);
}

/* Makes a piece of `feed` for each hole that `other` has inside the pattern. */
static void fill_holes(const struct feed *feed, const struct feed *other, const char *pattern,
		       feeds_t *pieces)
{
	vector_each(hole, &other->exclusions) {
		struct feed piece = { .map = feed->map,
				      .line = feed->line,
				      .place = *hole,
				      .condition = feed->condition,
				      .key = feed->key };

		if (pattern_covers(pattern, *hole) && !excludes(feed, *hole))
			copy_holes(vector_push(pieces, piece), feed);
	}
}

static void separate(struct arena *arena, struct feed *wide, struct feed *narrow, feeds_t *pieces)
{
	if (!wide->condition && spares(wide, narrow)) {
		leave_to(narrow, wide);
	} else if (!narrow->condition && spares(narrow, wide)) {
		leave_to(wide, narrow);
	} else if (pattern_covers(wide->place, narrow->place) &&
		   has_simple_holes(wide, narrow->place) &&
		   has_simple_holes(narrow, narrow->place) && pieces->count < RULE_SET_MAX_RULES) {
		/* The narrow one becomes just the events that both match. */
		fill_holes(wide, narrow, narrow->place, pieces);
		fill_holes(narrow, wide, narrow->place, pieces);
		copy_holes(narrow, wide);
		also_when(arena, narrow, wide->condition);
		leave_to(wide, narrow);
	} else {
		narrow->rival_line = wide->line;
		leave_to(narrow, wide);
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

static void separate_from_later(struct arena *arena, struct feed **feed, struct feed **end,
				feeds_t *pieces)
{
	struct feed *a = *feed;
	bool a_is_glob = is_glob(a);

	while (++feed < end && !a->is_absorbed && compare_groups(a, *feed) == 0) {
		struct feed *b = *feed;

		if (!a_is_glob && strcmp(a->place, b->place) != 0)
			break;
		if (a->is_probe)
			b->is_absorbed = true;
		else if (!b->is_absorbed && !b->is_probe &&
			 event_patterns_meet(a->place, b->place) && !excludes(a, b->place) &&
			 !excludes(b, a->place))
			separate(arena, a, b, pieces);
	}
}

static void separate_all(struct arena *arena, const feeds_t *feeds, feeds_t *pieces)
{
	VECTOR(struct feed *) order = { 0 };

	vector_each(feed, feeds)
		if (feed->map->is_per_event)
			vector_push(&order, feed);
	vector_sort(&order, compare_feeds);
	vector_each(feed, &order)
		separate_from_later(arena, feed, order.items + order.count, pieces);
	vector_free(&order);
}

/* New pieces may overlap other feeds in their turn, but are narrower each time. */
void feeds_separate(struct arena *arena, feeds_t *feeds)
{
	feeds_t pieces = { 0 };
	size_t done = 0;

	do {
		while (done < pieces.count)
			vector_push(feeds, pieces.items[done++]);
		separate_all(arena, feeds, &pieces);
	} while (done < pieces.count);
	vector_free(&pieces);
}
