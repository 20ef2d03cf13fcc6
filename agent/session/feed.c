#include "agent/session/feed.h"

#include <string.h>

#include "agent/session/filter.h"
#include "probe/rule/loglevel.h"
#include "util/file.h"
#include "util/text.h"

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
	key = text_stream_close_into(&out, arena);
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
	if (strlen(event->name) > EVENT_NAME_MAX)
		return "its name has more than " SPELL(EVENT_NAME_MAX) " bytes";
	if (!event_is_pattern(event->name) || !strpbrk(event->name, ":*"))
		return "no tracepoint can have that name; one is called PROVIDER:NAME";
	if (event->exclusion_count > FEED_MAX_EXCLUSIONS)
		return "it has more than " SPELL(FEED_MAX_EXCLUSIONS) " exclusions";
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
	return text_stream_close_into(&out, arena);
}

static bool hint_gives(struct arena *arena, const char *hint, const char *text)
{
	struct feed_map map = { 0 };
	struct feed feed = { .map = &map };
	struct rule_set set = { 0 };
	struct event_rule event;
	struct error ignored;
	bool is_same = !strpbrk(hint, "\r\n") && !rule_set_add(&set, hint, &ignored) &&
		       set.rules.count == 1 && !set.rules.items->name.end &&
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
