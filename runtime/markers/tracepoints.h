/*
 * The names of TALLY_EVENT markers: what a control daemon sees as the program's tracepoints.
 * A name stays known, with its keys, after its module has gone. Changes need the control lock.
 */
#pragma once

#include <stdint.h>
#include <tally/abi.h>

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

/* TRACEPOINT_LIST and FIELD_LIST: gives a handle. */
struct controller;
int listing_new(struct controller *owner, uint32_t command);

/* TRACEPOINT_LIST_GET and FIELD_LIST_GET: -ENOENT after the last. */
struct object;
int listing_next(struct object *listing, uint32_t command, struct tally_abi_reply *reply);
