/* What LTTng-UST calls when one of the program's tracepoints is hit. */
#pragma once

#include "runtime/sites.h"

/* The start of struct lttng_ust_event_common, which is all that a probe reads before it filters. */
struct ust_event {
	uint32_t size;
	void *private;
	int type;
	void *child;
	int is_enabled;
	int has_filter;
	int (*filter)(struct ust_event *event, const uint64_t *words);

	/* Ours. */
	struct site *site;
	const struct abi_fields *fields;
};

/* A tracepoint calls the function with the data, and then with its own arguments. */
struct ust_callback {
	void (*function)(void);
	void *data;
};

/* Sets the event up for the site. It must last as long as the callback can be called. */
struct ust_callback ust_hits_prepare(struct ust_event *event, struct site *site,
				     const struct abi_tracepoint *tracepoint);
