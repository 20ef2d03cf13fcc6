/*
 * The names of TALLY_EVENT markers: what a control daemon sees as the program's tracepoints.
 * A name stays known, with its keys, after its module has gone. Changes need the control lock.
 */
#pragma once

#include <stdint.h>

struct tracepoint {
	struct tracepoint *next; /* in order of discovery */
	struct tracepoint *next_in_bucket;
	uint32_t marker_count; /* in the modules that are loaded */
	uint32_t argument_count;
	struct target *targets;		 /* what a hit adds to */
	const struct shortcut *shortcut; /* the same, if a stub can do it unaided; or NULL */
	const char *provider, *name;
	char full_name[]; /* provider:name, and then the provider alone */
};

extern struct tracepoint *tracepoints;

/* NULL if memory ran out, or the name is too long for the ABI. */
struct tracepoint *tracepoint_intern(const char *provider, const char *name);
