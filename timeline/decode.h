/* From libbabeltrace2's events to ours. All zeroes is a new decoder. */
#pragma once

#include <babeltrace2/babeltrace.h>

#include "timeline/line.h"
#include "timeline/trace.h"
#include "util/dictionary.h"

struct decoder {
	struct dictionary classes; /* by the address of the library's event class */
	struct line call;
};

/* Fills in all but the time, and the CPU if the event has one. Texts last until the next call. */
void decode_event(struct decoder *decoder, const bt_event *from, struct event *event);

/* The cpu_id of a packet, or zero. */
uint32_t decode_cpu(const bt_packet *packet);

void decoder_each_class(const struct decoder *decoder, trace_class_visitor *visit, void *context);
void decoder_free(struct decoder *decoder);
