/* One of our rules in the making, which feeds a map with the hits of an event rule. */
#pragma once

#include "agent/session/event.h"

/* More would not fit in a rule. */
#define FEED_MAX_EXCLUSIONS 1024

struct feed_map {
	const char *name;
	struct map_settings settings;
	bool is_per_process;
	bool is_per_event;     /* an event that several feeds match counts once under each key */
	const char *processes; /* a condition for all its feeds, or NULL */
	const char *obstacle;  /* why it gets no feeds, or NULL */
};

struct feed {
	const struct feed_map *map;
	size_t line;
	const char *hint; /* the rule as it was spelt when it was saved, or NULL */

	bool is_probe;
	const char *place;		 /* a probe's in full, or a tracepoint's pattern */
	VECTOR(const char *) exclusions; /* they match the whole of provider:name */
	const char *condition;		 /* or NULL */
	const char *key;		 /* a clause, or "" */

	bool is_absorbed;  /* others count all that it would */
	size_t rival_line; /* of a feed to which it had to leave their common events, or 0 */
};

typedef VECTOR(struct feed) feeds_t;

/* Fills in all from `is_probe` on. Gives NULL, or why no rule can do what the event rule does. */
const char *feed_from_event(struct arena *arena, const struct event_rule *event, struct feed *feed);

/* The rule without its name. That is the hint, if the feed is still what the hint would give. */
const char *feed_text(struct arena *arena, const struct feed *feed);

/* Makes sure that no hit counts twice under one key of a per-event map; or gives up. */
bool feeds_separate(struct arena *arena, feeds_t *feeds);
