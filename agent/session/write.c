/*
 * A map is written as an ordinary channel, which every release of LTTng reads, if that says all.
 * Otherwise it is a map channel of 2.16, with a trigger for each rule.
 */
#include <inttypes.h>
#include <string.h>

#include "abi/event.h"
#include "agent/session/event.h"
#include "agent/session/session.h"
#include "agent/session/xml.h"
#include "util/file.h"

#define MAX_DEPTH 16

struct held_rule {
	const struct rule *rule;
	struct event_rule event;
};

struct map {
	const struct rule *leader;
	VECTOR(struct held_rule) rules;
	bool needs_triggers;
	bool has_domain[2]; /* by whether it is the kernel's, where probes are */
};

struct writer {
	struct text_stream out;
	struct arena arena;
	const char *session;
	VECTOR(struct map) maps; /* one for each rule; only those of leaders are used */
	const char *open[MAX_DEPTH];
	size_t depth;
};

static FILE *indent(struct writer *writer)
{
	for (size_t i = 0; i < writer->depth; i++)
		fputc('\t', writer->out.file);
	return writer->out.file;
}

static void begin(struct writer *writer, const char *name)
{
	fprintf(indent(writer), "<%s>\n", name);
	writer->open[writer->depth++] = name;
}

static void end(struct writer *writer, size_t count)
{
	while (count--) {
		const char *name = writer->open[--writer->depth];

		fprintf(indent(writer), "</%s>\n", name);
	}
}

/* Writes nothing for a text that is NULL. */
static void put(struct writer *writer, const char *name, const char *text)
{
	FILE *out = writer->out.file;

	if (!text)
		return;
	fprintf(indent(writer), "<%s>", name);
	for (; *text; text++) {
		if (strchr("&<>", *text))
			fputs(*text == '&' ? "&amp;" : *text == '<' ? "&lt;" : "&gt;", out);
		else
			fputc(*text, out);
	}
	fprintf(out, "</%s>\n", name);
}

static void put_number(struct writer *writer, const char *name, uint64_t number)
{
	fprintf(indent(writer), "<%s>%" PRIu64 "</%s>\n", name, number, name);
}

static void put_hint(struct writer *writer, const struct rule *rule)
{
	char *text = rule_spell(rule, "");

	if (xml_keeps(text) && !strstr(text, "?>"))
		fprintf(indent(writer), "<?" XML_HINT " %s?>\n", text);
	free(text);
}

static void put_exclusions(struct writer *writer, const char *list, const char *item,
			   const struct event_rule *event)
{
	if (!event->exclusion_count)
		return;
	begin(writer, list);
	for (size_t i = 0; i < event->exclusion_count; i++)
		put(writer, item, event->exclusions[i]);
	end(writer, 1);
}

static void put_probe(struct writer *writer, const struct event_rule *event, const char *function)
{
	put(writer, "binary_path", event->path);
	put(writer, "provider_name", event->provider);
	put(writer, event->provider ? "probe_name" : function, event->symbol);
}

static void put_event(struct writer *writer, const struct held_rule *held)
{
	static const char *const tests[] = { "ALL", "RANGE", "SINGLE" };
	const struct event_rule *event = &held->event;

	begin(writer, "event");
	put_hint(writer, held->rule);
	put(writer, "name", event->name);
	put(writer, "enabled", "true");
	put(writer, "type", event->path ? "USERSPACE_PROBE" : "TRACEPOINT");
	if (event->path) {
		begin(writer, "attributes");
		begin(writer, event->provider ? "userspace_probe_tracepoint_attributes"
					      : "userspace_probe_function_attributes");
		put(writer, "lookup_method", event->provider ? "SDT" : "ELF");
		put_probe(writer, event, "function_name");
		end(writer, 3);
		return;
	}
	put(writer, "loglevel_type", tests[event->level_test]);
	if (event->level_test)
		put_number(writer, "loglevel", (uint64_t)event->level);
	put(writer, "filter", event->filter);
	put_exclusions(writer, "exclusions", "exclusion", event);
	end(writer, 1);
}

static void put_channel(struct writer *writer, const struct map *map, bool is_kernel)
{
	begin(writer, "channel");
	put(writer, "name", map->leader->map);
	put(writer, "enabled", "true");
	put(writer, "read_timer_interval", is_kernel ? "200000" : "0");
	put(writer, "output_type", is_kernel ? "SPLICE" : "MMAP");
	begin(writer, "events");
	vector_each(held, &map->rules)
		if (!!held->event.path == is_kernel)
			put_event(writer, held);
	end(writer, 2);
}

static void put_map_channel(struct writer *writer, const struct map *map, bool is_kernel)
{
	const struct map_settings *settings = &map->leader->settings;
	bool is_per_process = map->rules.items->event.is_per_process;

	begin(writer, "map_channel");
	put(writer, "name", map->leader->map);
	put(writer, "key_type", "STRING");
	put(writer, "value_type",
	    settings->width ? arena_format(&writer->arena, "SIGNED_INT_%u", settings->width)
			    : "SIGNED_INT_MAX");
	put(writer, "update_policy", "PER_RULE_MATCH");
	fprintf(indent(writer), "<max_entry_count>%" PRIu64 "%s</max_entry_count>\n",
		settings->capacity ?: EVENT_DEFAULT_CAPACITY,
		settings->capacity ? "" : "<?" XML_HINT " default?>");
	if (!is_kernel)
		put(writer, "buffer_ownership", is_per_process ? "PER_PID" : "PER_UID");
	if (is_per_process)
		put(writer, "dead_group_policy", "SUM_INTO_SHARED");
	end(writer, 1);
}

/* Before 2.16, even an empty list of map channels is refused. */
static void put_channels(struct writer *writer, bool is_kernel)
{
	size_t depth = writer->depth;

	begin(writer, "channels");
	vector_each(map, &writer->maps)
		if (map->has_domain[is_kernel] && !map->needs_triggers)
			put_channel(writer, map, is_kernel);
	end(writer, 1);
	vector_each(map, &writer->maps) {
		if (!map->has_domain[is_kernel] || !map->needs_triggers)
			continue;
		if (writer->depth == depth)
			begin(writer, "map_channels");
		put_map_channel(writer, map, is_kernel);
	}
	end(writer, writer->depth - depth);
}

/* Even an empty kernel domain would make LTTng need root. */
static void put_domain(struct writer *writer, bool is_kernel)
{
	bool is_used = false;

	vector_each(map, &writer->maps)
		is_used |= map->has_domain[is_kernel];
	if (!is_used)
		return;
	begin(writer, "domain");
	put(writer, "type", is_kernel ? "KERNEL" : "UST");
	put(writer, "buffer_type", is_kernel ? "GLOBAL" : "PER_UID");
	put_channels(writer, is_kernel);
	end(writer, 1);
}

static void put_probe_rule(struct writer *writer, const struct event_rule *event)
{
	begin(writer, "event_rule_kernel_uprobe");
	put(writer, "event_name", event->name);
	begin(writer, "userspace_probe_location");
	begin(writer, event->provider ? "userspace_probe_location_tracepoint"
				      : "userspace_probe_location_function");
	put_probe(writer, event, "name");
	put(writer, "instrumentation_type", event->provider ? NULL : "ENTRY");
	begin(writer, "userspace_probe_location_lookup_method");
	fprintf(indent(writer), "<userspace_probe_location_lookup_method_%s/>\n",
		event->provider ? "tracepoint_sdt" : "function_elf");
	end(writer, 4);
}

static void put_tracepoint_rule(struct writer *writer, const struct event_rule *event)
{
	begin(writer, "event_rule_user_tracepoint");
	put(writer, "name_pattern", event->name);
	put(writer, "filter_expression", event->filter);
	if (event->level_test) {
		begin(writer, "log_level_rule");
		begin(writer, event->level_test == LEVEL_EXACTLY
				      ? "log_level_rule_exactly"
				      : "log_level_rule_at_least_as_severe_as");
		put_number(writer, "level", (uint64_t)event->level);
		end(writer, 2);
	}
	put_exclusions(writer, "name_pattern_exclusions", "name_pattern_exclusion", event);
	end(writer, 1);
}

static void put_trigger(struct writer *writer, const struct held_rule *held)
{
	const struct event_rule *event = &held->event;

	begin(writer, "trigger");
	put(writer, "name",
	    arena_format(&writer->arena, "%s-%s-%" PRIu64, writer->session, held->rule->map,
			 held->rule->token + 1));
	begin(writer, "condition");
	begin(writer, "condition_event_rule_matches");
	begin(writer, "event_rule");
	(event->path ? put_probe_rule : put_tracepoint_rule)(writer, event);
	end(writer, 1);
	put(writer, "capture_descriptors", "");
	end(writer, 2);
	begin(writer, "action");
	begin(writer, "action_increment_map_value");
	put_hint(writer, held->rule);
	put(writer, "session_name", writer->session);
	put(writer, "channel_type", event->path ? "kernel" : "user");
	put(writer, "channel_name", held->rule->map);
	put(writer, "key_template", event->key);
	end(writer, 3);
}

static void put_document(struct writer *writer)
{
	fputs("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n", writer->out.file);
	begin(writer, "sessions");
	fputs("<?" XML_HINT " " XML_HINT_FORMAT "?>\n", indent(writer));
	begin(writer, "session");
	put(writer, "name", writer->session);
	begin(writer, "domains");
	put_domain(writer, true);
	put_domain(writer, false);
	end(writer, 1);
	put(writer, "started", "true");
	end(writer, 1);
	vector_each(map, &writer->maps) {
		if (!map->needs_triggers)
			continue;
		if (writer->depth == 1)
			begin(writer, "triggers");
		vector_each(held, &map->rules)
			put_trigger(writer, held);
	}
	end(writer, writer->depth);
}

/* A channel has an event once, however many of its rules match; and a probe's name once. */
static bool suits_channel(const struct map *map, const struct event_rule *event)
{
	if (map->leader->settings.capacity || map->leader->settings.width ||
	    event->is_per_process || strcmp(event->key, EVENT_DEFAULT_KEY) != 0)
		return false;
	vector_each(held, &map->rules)
		if (!held->event.path == !event->path &&
		    abi_patterns_meet(held->event.name, event->name))
			return false;
	return true;
}

/* Gives NULL, or why the format cannot hold the rule. */
static const char *hold(struct writer *writer, const struct rule *rule)
{
	struct held_rule held = { .rule = rule };
	const char *refusal = event_from_rule(&writer->arena, rule, &held.event);
	struct map *map;

	vector_push(&writer->maps, (struct map){ .leader = rule });
	map = &writer->maps.items[rule->leader];
	if (refusal || map->leader->settings.saturate)
		return refusal ?: "LTTng's maps cannot saturate";
	map->needs_triggers = map->needs_triggers || !suits_channel(map, &held.event);
	map->has_domain[held.event.path != NULL] = true;
	vector_push(&map->rules, held);
	return NULL;
}

/* LTTng expects a file to be called after its session. */
static const char *session_name(struct arena *arena, const char *path)
{
	char *name = arena_format(arena, "%.*s", EVENT_NAME_MAX, basename(path));

	*(strrchr(name, '.') ?: strchr(name, '\0')) = '\0';
	for (char *at = name; *at; at++)
		if (*at <= ' ' || *at > '~')
			*at = '_';
	return *name ? name : "tally";
}

int session_write(const char *path, const struct rule_list *list, warn_fn *warn,
		  struct error *error)
{
	struct writer writer = { 0 };
	struct rule_set set = { 0 };
	int err = rule_list_compile(list, &set, error);

	writer.session = session_name(&writer.arena, path);
	vector_each(rule, &set.rules) {
		const char *refusal = hold(&writer, rule);

		if (refusal)
			warn("%s leaves out %s: %s", path, rule->text, refusal);
	}
	text_stream_open(&writer.out);
	put_document(&writer);
	text_stream_close(&writer.out);
	err = err ?: file_replace(path, writer.out.text, writer.out.size, FILE_DURABLE, error);
	free(writer.out.text);
	vector_each(map, &writer.maps)
		vector_free(&map->rules);
	vector_free(&writer.maps);
	arena_free(&writer.arena);
	rule_set_free(&set);
	return err;
}
