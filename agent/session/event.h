/* What a session file's event, or a trigger and its increment, says: in LTTng's own terms. */
#pragma once

#include "probe/rule/rule.h"

#define EVENT_DEFAULT_KEY "{event_name}"
#define EVENT_NAME_MAX 255

/* LTTng's own default. It allocates all at once, so ours would cost it gigabytes. */
#define EVENT_DEFAULT_CAPACITY 4096

enum level_test {
	LEVEL_ANY,
	LEVEL_AT_MOST,
	LEVEL_EXACTLY,
};

/* Its texts belong to an arena. */
struct event_rule {
	const char *name; /* a tracepoint's pattern, or what a probe is called */
	const char *key;  /* a template */
	bool is_per_process;

	const char *path;     /* NULL for a tracepoint */
	const char *provider; /* NULL for a function */
	const char *symbol;   /* the function or the marker */

	const char **exclusions;
	size_t exclusion_count;
	enum level_test level_test;
	int level;
	const char *filter; /* or NULL */
};

/* Gives NULL, or why LTTng cannot say what the rule does. */
const char *event_from_rule(struct arena *arena, const struct rule *rule, struct event_rule *event);

/* Whether it has only what the names of tracepoints have, and stars. */
bool event_is_pattern(const char *text);
