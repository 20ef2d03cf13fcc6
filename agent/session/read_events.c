/* A channel's events and a trigger's conditions, which spell the same things in different ways. */
#include <limits.h>
#include <string.h>

#include "agent/session/reader.h"

#define IN_KERNEL "Tally does not count in the kernel"
#define IN_AGENT "Tally does not count the events of Java and Python loggers"

static void read_exclusions(struct reader *reader, const struct element *list, const char *name,
			    struct event_rule *event)
{
	size_t room = 1;

	if (list && *list->text)
		reader_fail(reader, list->line, "<%s> must hold <%s> elements", list->name, name);
	for (const struct element *child = element_first(list); child; child = child->next)
		room++;
	event->exclusions = arena_alloc(&reader->arena, room * sizeof(*event->exclusions));
	reader_each(exclusion, reader, list, name)
		event->exclusions[event->exclusion_count++] = exclusion->text;
}

static int read_level(struct reader *reader, const struct element *parent, const char *name)
{
	return (int)reader_number(reader, reader_child(reader, parent, name), INT_MIN, INT_MAX);
}

static void read_marker(struct reader *reader, const struct element *block,
			struct event_rule *event)
{
	event->provider = reader_text(reader, block, "provider_name");
	event->symbol = reader_text(reader, block, "probe_name");
}

static void check_method(struct reader *reader, const struct element *block, bool fits)
{
	if (!fits)
		reader_fail(reader, block->line, "the lookup method does not fit <%s>",
			    block->name);
}

static void read_attributes(struct reader *reader, const struct element *block,
			    struct event_rule *event)
{
	const char *method = reader_text(reader, block, "lookup_method");

	event->path = reader_text(reader, block, "binary_path");
	if (element_is(block, "userspace_probe_tracepoint_attributes")) {
		reader_expect(reader, block, "lookup_method binary_path provider_name probe_name");
		read_marker(reader, block, event);
		check_method(reader, block, strcmp(method, "SDT") == 0);
	} else {
		reader_expect(reader, block, "lookup_method binary_path function_name");
		event->symbol = reader_text(reader, block, "function_name");
		check_method(reader, block,
			     strcmp(method, "ELF") == 0 || strcmp(method, "DEFAULT") == 0);
	}
}

const char *read_event(struct reader *reader, const struct element *element, const char *domain,
		       struct event_rule *event)
{
	enum {
		TRACEPOINT,
		ALL,
		USERSPACE_PROBE
	};
	int type = reader_choice(
		reader, element, "type",
		"TRACEPOINT ALL USERSPACE_PROBE PROBE FUNCTION FUNCTION_ENTRY NOOP SYSCALL KPROBE KRETPROBE");
	int test = reader_choice(reader, element, "loglevel_type", "ALL RANGE SINGLE");

	reader_expect(reader, element,
		      "name enabled type loglevel_type loglevel filter exclusions attributes");
	event->name = type == ALL ? reader_optional_text(reader, element, "name") ?: "*"
				  : reader_text(reader, element, "name");
	event->key = EVENT_DEFAULT_KEY;
	event->filter = reader_optional_text(reader, element, "filter");
	read_exclusions(reader, reader_optional(reader, element, "exclusions"), "exclusion", event);
	if (test > 0) {
		event->level_test = (enum level_test)test;
		event->level = read_level(reader, element, "loglevel");
	}
	if (type == USERSPACE_PROBE) {
		read_attributes(
			reader,
			reader_only_child(reader, reader_child(reader, element, "attributes")),
			event);
		return NULL;
	}
	if (strcmp(domain, "UST") == 0 && type <= ALL)
		return NULL;
	return strcmp(domain, "KERNEL") == 0 || type > ALL ? IN_KERNEL : IN_AGENT;
}

static void read_location(struct reader *reader, const struct element *block,
			  struct event_rule *event)
{
	const struct element *method = reader_only_child(
		reader, reader_child(reader, block, "userspace_probe_location_lookup_method"));
	bool is_marker = element_is(block, "userspace_probe_location_tracepoint");

	event->path = reader_text(reader, block, "binary_path");
	if (is_marker) {
		read_marker(reader, block, event);
	} else {
		event->symbol = reader_text(reader, block, "name");
		reader_choice(reader, block, "instrumentation_type", "ENTRY");
	}
	reader_expect(reader, block,
		      "userspace_probe_location_lookup_method binary_path provider_name probe_name "
		      "name instrumentation_type");
	check_method(
		reader, block,
		strstr(method->name, is_marker ? "_method_tracepoint_sdt" : "_method_function_"));
}

static void read_tracepoint(struct reader *reader, const struct element *rule,
			    struct event_rule *event)
{
	const struct element *level = reader_optional(reader, rule, "log_level_rule");

	reader_expect(reader, rule,
		      "name_pattern filter_expression log_level_rule name_pattern_exclusions");
	event->name = reader_text(reader, rule, "name_pattern");
	event->filter = reader_optional_text(reader, rule, "filter_expression");
	read_exclusions(reader, reader_optional(reader, rule, "name_pattern_exclusions"),
			"name_pattern_exclusion", event);
	if (!level)
		return;
	reader_expect(reader, level, "log_level_rule_exactly log_level_rule_at_least_as_severe_as");
	level = reader_only_child(reader, level);
	event->level_test =
		element_is(level, "log_level_rule_exactly") ? LEVEL_EXACTLY : LEVEL_AT_MOST;
	event->level = read_level(reader, level, "level");
}

const char *read_condition(struct reader *reader, const struct element *condition,
			   struct event_rule *event)
{
	const struct element *rule;

	if (!element_is(condition, "condition_event_rule_matches"))
		return "its condition is not an event";
	reader_expect(reader, condition, "event_rule capture_descriptors");
	rule = reader_only_child(reader, reader_child(reader, condition, "event_rule"));
	if (element_is(rule, "event_rule_user_tracepoint")) {
		read_tracepoint(reader, rule, event);
	} else if (element_is(rule, "event_rule_kernel_uprobe")) {
		reader_expect(reader, rule, "event_name userspace_probe_location");
		event->name = reader_text(reader, rule, "event_name");
		read_location(reader,
			      reader_only_child(reader, reader_child(reader, rule,
								     "userspace_probe_location")),
			      event);
	} else if (strstr(rule->name, "_logging")) {
		return IN_AGENT;
	} else {
		return strstr(rule->name, "_kernel_") ? IN_KERNEL : "its event rule is unknown";
	}
	return NULL;
}
