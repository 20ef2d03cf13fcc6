/* What LTTng-UST calls when one of the program's tracepoints is hit. */
#pragma once

#include "runtime/patch/sites.h"

/* A site that an event's hits can be passed to. */
struct ust_listener {
	struct ust_listener *next;
	struct site *site;
	const struct abi_fields *fields;
};

/* The start of struct lttng_ust_event_common, which is all that a probe reads before it filters. */
struct ust_event {
	uint32_t size;
	void *private;
	int type;
	void *child;
	int is_enabled;
	int has_filter;
	int (*filter)(struct ust_event *event, const uint64_t *words);

	struct ust_listener *listeners; /* ours */
};

/* A tracepoint calls it with an event, and then with its own arguments. */
typedef void (*ust_callback)(void);

/*
 * Sets up an event whose listeners all use fields, or none of them does. It must last as long as
 * the callback can be called, and so must whatever has listened to it.
 */
ust_callback ust_hits_prepare(struct ust_event *event, const struct module *module,
			      const struct abi_tracepoint *tracepoint);

/* These need the control lock. Hits may go on meanwhile. */
void ust_hits_listen(struct ust_event *event, struct ust_listener *listener);
void ust_hits_ignore(struct ust_event *event, const struct ust_listener *listener);
