/* What the tracers call their events and fields. */
#pragma once

#include "timeline/event.h"

/* The members of struct event that come from fields: first the numbers, then the texts. */
enum role {
	ROLE_TID,
	ROLE_PID,
	ROLE_OTHER,
	ROLE_NUMBER,
	ROLE_VALUE,
	ROLE_ADDRESS,
	ROLE_COMM,
	ROLE_TEXT,
	ROLE_COUNT,
};

/* Patterns are those of fnmatch() with FNM_EXTMATCH. */
struct dialect {
	const char *pattern;
	enum event_kind kind;
	/* Each role takes the first field that matches, but for the tid's. ?(...) is optional. */
	const char *fields[ROLE_COUNT];
	const char *name; /* for event.name; a lone '*' is what the pattern's own '*' matches */
};

bool dialect_matches(const char *pattern, const char *text);

/* NULL for an event that is not drawn. Gives event.name or NULL, for the caller to free. */
const struct dialect *dialect_of(const char *event_name, char **name);

/* The meaning of sched_switch's prev_state, in the kernel of that KERNEL_VERSION(). */
enum departure dialect_departure(int64_t state, unsigned kernel_version);
