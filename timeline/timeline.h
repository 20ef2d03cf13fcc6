/* Draws a trace as waveforms in one pass, and gathers its statistics. */
#pragma once

#include "report/snapshot.h"
#include "timeline/symbols.h"
#include "timeline/trace.h"
#include "timeline/waveform.h"

/* A handler that should run at a steady rate on each CPU. */
struct periodic {
	const char *handler; /* an irq's number, or the name of an irq or softirq */
	uint64_t period_ns;  /* zero for the first interval that is seen */
	bool found;
};

struct timeline_options {
	uint64_t long_irq_ns, long_softirq_ns;
	VECTOR(struct periodic) periodic;
	uint64_t jitter_ns;
	uint64_t load_window_ns;
	struct symbols symbols;
	uint64_t warning_limit; /* for each kind of diagnostic */
	warn_fn *warn;
};

/*
 * Adds the statistics to an empty snapshot. After a failure both it and the waveform hold what was
 * read until then; it is -ENODATA if that is nothing. A waveform that fails ends the reading, but
 * is no failure here.
 */
int timeline_draw(struct trace *trace, struct timeline_options *options, struct waveform *waveform,
		  struct snapshot *snapshot, struct error *error);
