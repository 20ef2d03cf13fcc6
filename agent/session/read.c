/* From sessions, channels and triggers to maps and their feeds, and from those to rules. */
#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <string.h>
#include <tally/tally.h>

#include "agent/session/reader.h"

#define NOT_UNDERSTOOD "a part of it is unknown"
#define MAX_TRACKED 100

struct domain {
	const char *session, *type;
	struct feed_map trackers; /* what they mean for each of its maps */
	size_t tracked;		  /* processes, in all of them */
};

static void skip(struct reader *reader, size_t line, const char *what, const char *why)
{
	reader->has_skipped = true;
	reader_warn(reader, line, "skipped %.300s: %s", what, why);
}

static void read_pids(struct reader *reader, const struct element *tracker, struct domain *domain)
{
	struct feed_map *map = &domain->trackers;
	bool is_old = element_is(tracker, "pid_tracker");
	const struct element *list =
		reader_child(reader, tracker, is_old ? "targets" : "process_attr_values");
	char *any = NULL;

	for (const struct element *value = list->first; value && ++domain->tracked <= MAX_TRACKED;
	     value = value->next)
		xappend(&any, "%s$pid == %" PRId64, any ? " || " : "",
			reader_number(reader, reader_child(reader, value, is_old ? "pid" : "id"), 0,
				      INT_MAX));
	if (domain->tracked > MAX_TRACKED) {
		map->obstacle = arena_format(
			&reader->arena, "its session tracks more than %d processes", MAX_TRACKED);
	} else if (!any) {
		map->obstacle = "its session tracks no process";
	} else {
		reader_warn(reader, tracker->line,
			    "only these processes count, which may have ended: %s", any);
		map->processes =
			arena_format(&reader->arena, list->first->next ? "%s%s(%s)" : "%s%s%s",
				     map->processes ?: "", map->processes ? " && " : "", any);
	}
	free(any);
}

static void read_trackers(struct reader *reader, const struct element *list, struct domain *domain)
{
	struct feed_map *map = &domain->trackers;

	for (const struct element *tracker = element_first(list); tracker;
	     tracker = tracker->next) {
		if (!map->obstacle && (element_is(tracker, "pid_tracker") ||
				       element_is(tracker, "pid_process_attr_tracker") ||
				       element_is(tracker, "vpid_process_attr_tracker")))
			read_pids(reader, tracker, domain);
		else if (!map->obstacle)
			map->obstacle = arena_format(&reader->arena,
						     "rules cannot test the <%s> of line %zu",
						     tracker->name, tracker->line);
	}
}

/* Channels of one name share a map only if they are the kernel's and user space's of one session.
 */
static void name_map(struct reader *reader, const struct element *channel,
		     const struct domain *domain, struct feed_map *map)
{
	const char *given = reader_text(reader, channel, "name");
	char *stem = arena_format(&reader->arena, "%.*s", RULE_MAX_NAME_LENGTH, given);
	char *kind = arena_format(&reader->arena, "%s %d %u %" PRIu64 " %s/%s", channel->name,
				  map->is_per_process, map->settings.width, map->settings.capacity,
				  domain->session, given);
	struct dictionary_entry *entry;
	bool is_new;

	for (char *at = stem; *at; at++)
		if (!is_identifier_char(*at) && (at == stem || !strchr("-.", *at)))
			*at = '_';
	entry = dictionary_add(&reader->map_names, stem, strlen(stem), &is_new);
	for (size_t number = reader->map_names.entries.count + 1;
	     !is_new && strcmp(entry->pointer, kind) != 0; number++) {
		const char *name = arena_format(&reader->arena, "%.90s_%zu", stem, number);

		entry = dictionary_add(&reader->map_names, name, strlen(name), &is_new);
	}
	entry->pointer = kind;
	map->name = entry->key;
	if (strcmp(map->name, given) != 0)
		reader_warn(reader, channel->line, "the channel '%s' is the map %s", given,
			    map->name);
}

static struct feed_map *new_map(struct reader *reader, const struct domain *domain)
{
	return arena_copy(&reader->arena, &domain->trackers, sizeof(domain->trackers));
}

/* All the increments of a trigger repeat its event, so a small file can mean much text. */
static void count_rule(struct reader *reader, size_t line, const struct event_rule *event,
		       const struct feed_map *map)
{
	const char *texts[] = { event->name,   event->key,    event->path,   event->provider,
				event->symbol, event->filter, map->processes };
	struct error cause;

	for (size_t i = 0; i < ARRAY_SIZE(texts); i++)
		reader->bytes += strlen(texts[i] ?: "");
	for (size_t i = 0; i < event->exclusion_count; i++)
		reader->bytes += strlen(event->exclusions[i]) + 1;
	if (rule_set_check_size(reader->feeds.count + 1, reader->bytes, &cause))
		reader_fail(reader, line, "%s", cause.text);
}

/* `obstacle` is why it must stay out, although it could be a rule. */
static void add_feed(struct reader *reader, const struct element *element, const char *what,
		     const struct event_rule *event, const struct feed_map *map,
		     const char *obstacle)
{
	struct feed feed = { .map = map, .line = element->line, .hint = element->hint };
	const char *refusal = feed_from_event(&reader->arena, event, &feed);

	obstacle = obstacle ?: map->obstacle;
	count_rule(reader, feed.line, event, map);
	if (refusal)
		skip(reader, feed.line, what, obstacle ?: refusal);
	else if (obstacle)
		skip(reader, feed.line,
		     arena_format(&reader->arena, "%s=%s", map->name,
				  feed_text(&reader->arena, &feed)),
		     obstacle);
	if (refusal || obstacle)
		vector_free(&feed.exclusions);
	else
		vector_push(&reader->feeds, feed);
}

/* Gives NULL, or why it is off. */
static const char *read_enabled(struct reader *reader, const struct element *element)
{
	const char *text = reader_optional_text(reader, element, "enabled");

	if (!text)
		return arena_format(&reader->arena, "the %s lacks <enabled>, so it is disabled",
				    element->name);
	if (strcmp(text, "true") == 0 || strcmp(text, "1") == 0)
		return NULL;
	if (strcmp(text, "false") != 0 && strcmp(text, "0") != 0)
		reader_fail(reader, reader_child(reader, element, "enabled")->line,
			    "<enabled> is '%s', not true or false", text);
	return arena_format(&reader->arena, "the %s is disabled", element->name);
}

static void read_channel(struct reader *reader, const struct element *channel,
			 const struct domain *domain)
{
	struct feed_map *map = new_map(reader, domain);

	reader_expect(
		reader, channel,
		"name enabled events contexts overwrite_mode subbuffer_size subbuffer_count "
		"switch_timer_interval read_timer_interval output_type blocking_timeout "
		"monitor_timer_interval tracefile_size tracefile_count live_timer_interval "
		"watchdog_timer_interval allocation_policy preallocation_policy reclaim_policy");
	map->is_per_event = true;
	map->obstacle = read_enabled(reader, channel) ?: map->obstacle;
	name_map(reader, channel, domain, map);
	reader_each(element, reader, reader_optional(reader, channel, "events"), "event") {
		size_t unknowns = reader->unknowns;
		struct event_rule event = { 0 };
		const char *refusal = read_event(reader, element, domain->type, &event);
		const char *obstacle = read_enabled(reader, element);

		if (refusal || reader->unknowns > unknowns)
			skip(reader, element->line, event.name, refusal ?: NOT_UNDERSTOOD);
		else
			add_feed(reader, element, event.name, &event, map, obstacle);
	}
}

static struct dictionary_entry *map_channel(struct reader *reader, const char *session,
					    bool is_kernel, const char *name)
{
	const char *key = arena_format(&reader->arena, "%d%s/%s", is_kernel, session, name);

	return dictionary_add(&reader->map_channels, key, strlen(key), NULL);
}

static uint64_t read_capacity(struct reader *reader, const struct element *element)
{
	int64_t count = reader_number(reader, element, 1, INT64_MAX);

	if (count > TALLY_CAPACITY_MAX) {
		reader_warn(reader, element->line, "a map has room for %d keys at most",
			    TALLY_CAPACITY_MAX);
		return TALLY_CAPACITY_MAX;
	}
	return element->hint && count == EVENT_DEFAULT_CAPACITY ? 0 : (uint64_t)count;
}

static void read_map_channel(struct reader *reader, const struct element *channel,
			     const struct domain *domain)
{
	struct feed_map *map = new_map(reader, domain);
	struct dictionary_entry *entry =
		map_channel(reader, domain->session, strcmp(domain->type, "KERNEL") == 0,
			    reader_text(reader, channel, "name"));
	size_t unknowns = reader->unknowns;
	int type = reader_choice(reader, channel, "value_type",
				 "SIGNED_INT_MAX SIGNED_INT_32 SIGNED_INT_64");

	if (entry->pointer)
		reader_fail(reader, channel->line, "an earlier map channel has this name");
	entry->pointer = map;
	reader_expect(reader, channel,
		      "name key_type value_type update_policy max_entry_count buffer_ownership "
		      "dead_group_policy");
	reader_choice(reader, channel, "key_type", "STRING");
	map->settings.width = type > 0 ? 32 * (unsigned)type : 0;
	map->settings.capacity =
		read_capacity(reader, reader_child(reader, channel, "max_entry_count"));
	map->is_per_event =
		!reader_choice(reader, channel, "update_policy", "PER_EVENT PER_RULE_MATCH");
	map->is_per_process = reader_choice(reader, channel, "buffer_ownership", "PER_UID PER_PID");
	name_map(reader, channel, domain, map);
	if (reader_choice(reader, channel, "dead_group_policy", "SUM_INTO_SHARED DROP") > 0)
		reader_warn(reader, channel->line,
			    "%s keeps the counts of processes that have ended, despite DROP",
			    map->name);
	if (reader->unknowns > unknowns)
		map->obstacle = "a part of its map channel is unknown";
}

static void read_domain(struct reader *reader, const struct element *element, const char *session)
{
	struct domain domain = { .session = session, .type = reader_text(reader, element, "type") };
	size_t unknowns = reader->unknowns;

	reader_choice(reader, element, "type", "KERNEL UST JUL LOG4J LOG4J2 PYTHON");
	reader_expect(reader, element,
		      "type buffer_type channels map_channels process_attr_trackers trackers");
	if (reader->unknowns > unknowns)
		domain.trackers.obstacle = "a part of its domain is unknown";
	read_trackers(reader, reader_optional(reader, element, "trackers"), &domain);
	read_trackers(reader, reader_optional(reader, element, "process_attr_trackers"), &domain);
	reader_each(channel, reader, reader_optional(reader, element, "channels"), "channel")
		read_channel(reader, channel, &domain);
	reader_each(channel, reader, reader_optional(reader, element, "map_channels"),
		    "map_channel")
		read_map_channel(reader, channel, &domain);
}

static void read_session(struct reader *reader, const struct element *session)
{
	const char *name = reader_text(reader, session, "name");

	if (strlen(name) > EVENT_NAME_MAX)
		reader_fail(reader, session->line, "a session's name has at most %d bytes",
			    EVENT_NAME_MAX);
	reader_expect(reader, session,
		      "name shared_memory_path trace_format domains started attributes output");
	reader_each(domain, reader, reader_optional(reader, session, "domains"), "domain")
		read_domain(reader, domain, name);
}

struct trigger {
	const char *title;
	const char *refusal;
	struct event_rule event;
};

static void read_increment(struct reader *reader, const struct element *action,
			   struct trigger *trigger)
{
	size_t unknowns = reader->unknowns;
	const char *session = reader_text(reader, action, "session_name");
	const char *channel = reader_text(reader, action, "channel_name");
	bool is_kernel = reader_choice(reader, action, "channel_type", "user kernel") > 0;
	const struct feed_map *map = map_channel(reader, session, is_kernel, channel)->pointer;

	reader_expect(reader, action, "session_name channel_type channel_name key_template");
	trigger->event.key = reader_text(reader, action, "key_template");
	if (trigger->refusal || reader->unknowns > unknowns)
		skip(reader, action->line, trigger->title, trigger->refusal ?: NOT_UNDERSTOOD);
	else if (!map)
		skip(reader, action->line, trigger->title,
		     arena_format(&reader->arena,
				  "the file has no map channel '%s' in a session '%s'", channel,
				  session));
	else
		add_feed(reader, action, trigger->title, &trigger->event, map, NULL);
}

static void read_action(struct reader *reader, const struct element *holder,
			struct trigger *trigger)
{
	const struct element *action = reader_only_child(reader, holder);

	if (element_is(action, "action_increment_map_value"))
		read_increment(reader, action, trigger);
	else if (!element_is(action, "action_list"))
		reader_warn(reader, action->line, "skipped <%s> of %s: Tally only counts",
			    action->name, trigger->title);
	else
		reader_each(item, reader, action, "action")
			read_action(reader, item, trigger);
}

static void read_trigger(struct reader *reader, const struct element *element)
{
	size_t unknowns = reader->unknowns;
	struct trigger trigger = { .title = arena_format(&reader->arena, "the trigger '%.255s'",
							 reader_text(reader, element, "name")) };

	reader_expect(reader, element, "name condition action");
	trigger.refusal = read_condition(
		reader, reader_only_child(reader, reader_child(reader, element, "condition")),
		&trigger.event);
	if (reader->unknowns > unknowns)
		trigger.refusal = NOT_UNDERSTOOD;
	read_action(reader, reader_child(reader, element, "action"), &trigger);
}

static void read_root(struct reader *reader, const struct element *root)
{
	if (!element_is(root, "sessions"))
		reader_fail(reader, root->line, "a session file begins with <sessions>, not <%s>",
			    root->name);
	reader_expect(reader, root, "session triggers");
	for (const struct element *child = root->first; child; child = child->next)
		if (element_is(child, "session"))
			read_session(reader, child);
	reader_each(trigger, reader, reader_optional(reader, root, "triggers"), "trigger")
		read_trigger(reader, trigger);
}

static void add_rule(struct reader *reader, const struct feed *feed, const char *text,
		     struct rule_list *list)
{
	struct listed_rule rule = { .text = (char *)text };
	struct rule_set set = { 0 };
	struct error cause;

	if (rule_list_compile(&(struct rule_list){ .rules = { &rule, 1, 1 } }, &set, &cause))
		skip(reader, feed->line, text, cause.text);
	else
		rule_list_add_typed(
			list, text,
			arena_format(&reader->arena, "%s:%zu", reader->path, feed->line),
			&feed->map->settings);
	rule_set_free(&set);
}

/* A rule that is given twice counts once, so equal feeds of a per-match map become a sum. */
static void add_rules(struct reader *reader, struct rule_list *list)
{
	VECTOR(const struct feed *) firsts = { 0 };
	struct dictionary repeats = { 0 };

	vector_each(feed, &reader->feeds) {
		if (feed->is_absorbed && !feed->rival_line)
			continue;

		const char *name = feed->map->name;
		const char *text = arena_format(&reader->arena, "%s%s=%s", name,
						strncmp(name, "operator", 8) == 0 ? " " : "",
						feed_text(&reader->arena, feed));

		if (feed->rival_line)
			skip(reader, feed->line, text,
			     arena_format(
				     &reader->arena,
				     "only where its pattern overlaps that of line %zu, or events could count twice",
				     feed->rival_line));
		if (!feed->is_absorbed &&
		    !dictionary_add(&repeats, text, strlen(text), NULL)->number++)
			vector_push(&firsts, feed);
	}
	for (size_t i = 0; i < firsts.count; i++) {
		const struct dictionary_entry *entry = &repeats.entries.items[i];
		bool is_sum = entry->number > 1 && !firsts.items[i]->map->is_per_event;

		add_rule(reader, firsts.items[i],
			 is_sum ? arena_format(&reader->arena, "%s sum %" PRIu64, entry->key,
					       entry->number)
				: entry->key,
			 list);
	}
	vector_free(&firsts);
	dictionary_free(&repeats);
}

int session_read(const char *text, size_t size, const char *path, struct rule_list *list,
		 warn_fn *warn, struct error *error)
{
	struct reader reader = { .path = path, .warn = warn, .error = error };
	const struct element *root;

	reader.err = xml_parse(&reader.arena, text, size, path, &root, error);
	if (!reader.err && root->hint && strcmp(root->hint, XML_HINT_FORMAT) != 0)
		reader.err =
			error_set(error, -EPROTONOSUPPORT,
				  "%s is from another version of tally: it has %s, and %s is known",
				  path, root->hint, XML_HINT_FORMAT);
	if (!reader.err)
		read_root(&reader, root);
	if (!reader.err && !feeds_separate(&reader.arena, &reader.feeds))
		reader_fail(
			&reader, root->line,
			"its channels have too many patterns to compare, or too many that overlap");
	if (!reader.err) {
		add_rules(&reader, list);
		list->is_partial |= reader.has_skipped;
	}
	vector_each(feed, &reader.feeds)
		vector_free(&feed->exclusions);
	vector_free(&reader.feeds);
	dictionary_free(&reader.map_channels);
	dictionary_free(&reader.map_names);
	arena_free(&reader.arena);
	return reader.err;
}
