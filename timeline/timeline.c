#include "timeline/timeline.h"

#include <errno.h>

#include "timeline/model.h"
#include "util/clock.h"

/* How often to ask whether the output has failed. */
#define EVENTS_PER_CHECK 1024

static void take_event(struct timeline *timeline, struct cpu *cpu, const struct event *event)
{
	switch (event->kind) {
	case EVENT_SWITCH:
		return scheduler_switch(timeline, cpu, event);
	case EVENT_WAKEUP:
		return scheduler_wake(timeline, cpu, event);
	case EVENT_MIGRATE:
		return activity_migrate(timeline, cpu, event);
	case EVENT_FORK:
		return task_fork(timeline, cpu, event);
	case EVENT_EXEC:
		return task_exec(timeline, cpu, event);
	case EVENT_FREE:
		return task_free(timeline, event);
	case EVENT_EXIT:
	case EVENT_TASK_NAME:
		return task_describe(timeline, cpu, event);
	case EVENT_CALL_ENTRY:
		return activity_enter_call(timeline, cpu, event);
	case EVENT_CALL_EXIT:
		return activity_exit_call(timeline, cpu, event);
	case EVENT_SIGNAL_SENT:
	case EVENT_SIGNAL_DELIVERED:
		return activity_signal(timeline, cpu, event);
	case EVENT_PAGE_FAULT:
		return activity_fault(timeline, cpu, event);
	case EVENT_IRQ_ENTRY ... EVENT_TASKLET_EXIT:
		return handlers_take(timeline, cpu, event);
	case EVENT_TIMER_ENTRY:
	case EVENT_TIMER_EXIT:
		return cpu_timer(timeline, cpu, event);
	case EVENT_INTERVAL_START:
	case EVENT_INTERVAL_STOP:
		return user_interval(timeline, cpu, event);
	case EVENT_MESSAGE:
		return user_message(timeline, event);
	default:
		return;
	}
}

/* Returns false, and stays, if that time has passed. */
static bool move_to(struct timeline *timeline, int64_t time_ns)
{
	uint64_t now_ns = (uint64_t)time_ns - (uint64_t)timeline->origin_ns;

	if (time_ns < timeline->origin_ns || now_ns < timeline->now_ns)
		return false;
	if (now_ns >= timeline->window_end_ns)
		cpus_close_windows(timeline, now_ns);
	timeline->now_ns = now_ns;
	waveform_advance(timeline->waveform, now_ns);
	return true;
}

/* The exits of whatever is open may be among what was lost, and later ones would not be theirs. */
static void take_loss(struct timeline *timeline, struct cpu *cpu, const struct event *event)
{
	diagnose_loss(timeline, cpu, event);
	if (!event->from_kernel)
		return;
	handlers_abandon_all(timeline, cpu);
	activity_abandon_call(cpu->task);
	cpu_redraw(timeline, cpu);
}

static bool visit_event(void *context, const struct event *event)
{
	struct timeline *timeline = context;
	struct cpu *cpu;

	if (event->cpu >= timeline->cpus.count)
		cpus_add(timeline, event->cpu);
	cpu = timeline->cpus.items[event->cpu];
	if (event->kind == EVENT_STREAM)
		return true;
	if (event->kind == EVENT_LOST_EVENTS || event->kind == EVENT_LOST_PACKETS) {
		take_loss(timeline, cpu, event);
		return true;
	}
	if (!timeline->started) {
		timeline->started = true;
		timeline->origin_ns = event->time_ns;
	}
	if (!move_to(timeline, event->time_ns))
		diagnose(timeline, TIME_REVERSED, cpu,
			 "the clock went back; the event is drawn here");
	if (event->own_tid >= 0 && event->from_kernel) {
		scheduler_confirm(timeline, cpu, event->own_tid);
		task_set_pid(cpu->task, event->own_pid);
	}
	take_event(timeline, cpu, event);
	return ++cpu->events % EVENTS_PER_CHECK || !waveform_failed(timeline->waveform);
}

static void count_class(void *context, const struct trace_class *class)
{
	struct snapshot *snapshot = context;

	statistic_add(snapshot, STATISTIC_EVENTS, class->name, NULL, class->count);
	statistic_add(snapshot, STATISTIC_TRACE, "events", NULL, class->count);
	if (class->missing_field) {
		char *note = xasprintf("not drawn: it has no field %s of the usual type",
				       class->missing_field);

		snapshot_note(snapshot, class->name, note);
		free(note);
	}
}

static void count_extent(const struct timeline *timeline)
{
	struct snapshot *snapshot = timeline->snapshot;

	statistic_add(snapshot, STATISTIC_TRACE, "first_ns", NULL, timeline->origin_ns);
	statistic_add(snapshot, STATISTIC_TRACE, "last_ns", NULL,
		      (wide_int)timeline->origin_ns + timeline->now_ns);
	statistic_add(snapshot, STATISTIC_TRACE, "span_ns", NULL, timeline->now_ns);
}

static int explain_end(const struct timeline *timeline, int err, struct error *error)
{

	if (!timeline->started)
		return -ENODATA;
	return error_set(error, err, "%s\nThe waveform ends there, at %" PRIu64 ".%09" PRIu64 " s.",
			 error->text, timeline->now_ns / NS_PER_SECOND,
			 timeline->now_ns % NS_PER_SECOND);
}

int timeline_draw(struct trace *trace, struct timeline_options *options, struct waveform *waveform,
		  struct snapshot *snapshot, struct error *error)
{
	struct timeline timeline = {
		.options = options,
		.waveform = waveform,
		.snapshot = snapshot,
		.window_end_ns = options->load_window_ns,
		.diagnostics_row =
			waveform_declare(waveform, "machine", "diagnostics", WAVEFORM_TEXT),
	};
	int err;

	statistics_begin(snapshot);
	err = trace_read(trace, visit_event, &timeline, error);
	trace_each_class(trace, count_class, snapshot);
	count_extent(&timeline);
	user_end(&timeline);
	handlers_end(&timeline);
	scheduler_end(&timeline);
	activity_end(&timeline);
	tasks_end(&timeline);
	cpus_end(&timeline);
	diagnostics_end(&timeline);
	statistics_end(snapshot);
	return err ? explain_end(&timeline, err, error) : 0;
}
