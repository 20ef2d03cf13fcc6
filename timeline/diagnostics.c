/* Each diagnostic is counted and drawn, and the first few of each kind are printed too. */
#include <stdarg.h>
#include <stdio.h>

#include "timeline/model.h"
#include "util/clock.h"

static const char *const names[DIAGNOSTIC_COUNT] = {
	[LONG_IRQ] = "long_irq",
	[LONG_SOFTIRQ] = "long_softirq",
	[NESTED_IRQ] = "nested_irq",
	[REENTERED_IRQ] = "reentered_irq",
	[IRREGULAR_TIMER] = "irregular_timer",
	[LOST_EVENTS] = "lost_events",
	[LOST_PACKETS] = "lost_packets",
	[MISSING_SWITCH] = "missing_switch",
	[TIME_REVERSED] = "time_reversed",
	[UNCLOSED_IRQ] = "unclosed_irq",
	[UNCLOSED_SOFTIRQ] = "unclosed_softirq",
	[UNCLOSED_TASKLET] = "unclosed_tasklet",
	[UNCLOSED_SYSCALL] = "unclosed_syscall",
	[UNCLOSED_INTERVAL] = "unclosed_interval",
	[UNMATCHED_IRQ_EXIT] = "unmatched_irq_exit",
	[UNMATCHED_SOFTIRQ_EXIT] = "unmatched_softirq_exit",
	[UNMATCHED_TASKLET_EXIT] = "unmatched_tasklet_exit",
	[UNMATCHED_SYSCALL_EXIT] = "unmatched_syscall_exit",
	[UNMATCHED_INTERVAL_STOP] = "unmatched_interval_stop",
};

void diagnose(struct timeline *timeline, enum diagnostic kind, const struct cpu *cpu,
	      const char *format, ...)
{
	char text[2 * LINE_ROOM];
	int start = snprintf(text, sizeof(text), "cpu %" PRIu32 ": ", cpu->number);
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(text + start, sizeof(text) - (size_t)start, format, arguments);
	va_end(arguments);
	text[strcspn(text, "\n")] = '\0'; /* a name from the trace must not begin a line */
	timeline->diagnostics[kind]++;
	waveform_set_text(timeline->waveform, timeline->diagnostics_row, text, strlen(text));
	if (timeline->warnings[kind]++ < timeline->options->warning_limit)
		timeline->options->warn("%" PRIu64 ".%09" PRIu64 " s, %s",
					timeline->now_ns / NS_PER_SECOND,
					timeline->now_ns % NS_PER_SECOND, text);
}

void diagnose_loss(struct timeline *timeline, const struct cpu *cpu, const struct event *event)
{
	enum diagnostic kind = event->kind == EVENT_LOST_EVENTS ? LOST_EVENTS : LOST_PACKETS;

	diagnose(timeline, kind, cpu, "the tracer lost %" PRIu64 " %s%s", (uint64_t)event->number,
		 kind == LOST_EVENTS ? "event" : "packet", event->number == 1 ? "" : "s");
	timeline->diagnostics[kind] += (uint64_t)event->number - 1;
}

void diagnostics_end(struct timeline *timeline)
{
	uint64_t limit = timeline->options->warning_limit;

	for (enum diagnostic kind = 0; kind < DIAGNOSTIC_COUNT; kind++) {
		statistic_add(timeline->snapshot, STATISTIC_DIAGNOSTICS, names[kind], NULL,
			      timeline->diagnostics[kind]);
		if (limit && timeline->warnings[kind] > limit)
			timeline->options->warn("%" PRIu64
						" more of the kind %s are in the waveform",
						timeline->warnings[kind] - limit, names[kind]);
	}
	if (timeline->diagnostics[LOST_EVENTS] || timeline->diagnostics[LOST_PACKETS])
		snapshot_note(timeline->snapshot, "",
			      "the tracer lost events, which these figures lack");
	if (timeline->diagnostics[MISSING_SWITCH])
		snapshot_note(
			timeline->snapshot, "",
			"the trace lacks some task switches, so the times of tasks are too low");
}
