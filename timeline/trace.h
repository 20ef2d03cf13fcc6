/* Reads every CTF trace under a directory, through libbabeltrace2, as one series of events. */
#pragma once

#include "timeline/event.h"
#include "util/error.h"

struct trace;

struct trace_class {
	const char *name;
	uint64_t count;
	const char *missing_field; /* what its events lack to be more than EVENT_OTHER, or NULL */
};

/* Returns whether to go on. */
typedef bool trace_event_visitor(void *context, const struct event *event);
typedef void trace_class_visitor(void *context, const struct trace_class *class);

int trace_open(const char *directory, struct trace **out, struct error *error);

/* Visits the events in order of time, as far as each stream is in that order. Call it once. */
int trace_read(struct trace *trace, trace_event_visitor *visit, void *context, struct error *error);

/* Visits the classes of the events that were read. Several may have one name. */
void trace_each_class(const struct trace *trace, trace_class_visitor *visit, void *context);

void trace_close(struct trace *trace);
