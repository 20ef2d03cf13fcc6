/*
 * What the parts of a timeline share: the traced machine as it is at one moment.
 *
 * Each part has functions that take events, and an _end() that settles what is still open at the
 * end of the trace, adds to the statistics and frees the part's memory.
 */
#pragma once

#include <inttypes.h>

#include "timeline/statistics.h"
#include "timeline/timeline.h"

enum diagnostic {
	LONG_IRQ,
	LONG_SOFTIRQ,
	NESTED_IRQ,
	REENTERED_IRQ,
	IRREGULAR_TIMER,
	LOST_EVENTS,
	LOST_PACKETS,
	MISSING_SWITCH,
	TIME_REVERSED,
	UNCLOSED_IRQ,
	UNCLOSED_SOFTIRQ,
	UNCLOSED_TASKLET,
	UNCLOSED_SYSCALL,
	UNCLOSED_INTERVAL,
	UNMATCHED_IRQ_EXIT,
	UNMATCHED_SOFTIRQ_EXIT,
	UNMATCHED_TASKLET_EXIT,
	UNMATCHED_SYSCALL_EXIT,
	UNMATCHED_INTERVAL_STOP,
	DIAGNOSTIC_COUNT,
};

/* A row of states, which is written to only when its state changes. */
struct state_row {
	struct waveform_signal *signal;
	enum waveform_state state;
};

struct load_row {
	struct waveform_signal *signal;
	uint64_t busy_ns, known_ns; /* in the present window */
};

struct task {
	int64_t tid, pid; /* tid is NO_TASK for whoever has a CPU before the trace says who */
	char comm[16];
	struct state_row row; /* both rows are declared when either is needed */
	struct waveform_signal *activity;
	bool renamed;

	struct cpu *cpu;   /* while it runs */
	uint64_t since_ns; /* it has run, or waited, from then on */
	bool waiting, in_user_space, exiting, dead;
	bool heir; /* an earlier task with its tid has yet to be freed */
	bool freed;
	struct call *call; /* the system call that it is in */
	uint64_t call_since_ns;

	uint64_t run_ns, wait_ns, switches, faults;
};

enum cpu_use {
	CPU_IDLE,
	CPU_BUSY,
	CPU_UNKNOWN,
	CPU_USE_COUNT,
};

struct cpu {
	uint32_t number;
	char scope[16];
	uint64_t events;
	struct task *task; /* never NULL */
	struct task idle_task, unknown_task;

	struct handler *irq; /* the innermost */
	struct handler *softirq, *tasklet;
	struct handler *last_tasklet; /* in this softirq */
	struct task *softirq_task;    /* a real-time kernel may switch away from a softirq */

	struct waveform_signal *task_row, *fork_row, *fault_row, *timer_row;
	struct state_row idle_row;
	struct load_row load;
	enum cpu_use use; /* for the load, in which handlers are work */
	uint64_t use_since_ns;

	bool has_switched, missed_switch;
	uint64_t last_switch_ns;
	uint64_t held_ns[CPU_USE_COUNT];
};

struct timeline {
	struct timeline_options *options;
	struct waveform *waveform;
	struct snapshot *snapshot;

	bool started;
	int64_t origin_ns; /* of the first event, on the trace's clock */
	uint64_t now_ns;   /* since then */

	VECTOR(struct cpu *) cpus; /* by number */
	struct load_row load;
	uint64_t window_end_ns;

	VECTOR(struct task *) tasks;
	struct arena task_memory;
	struct dictionary tasks_by_tid;
	struct dictionary switch_states;
	struct dictionary calls;
	struct dictionary handlers, handler_sources;
	struct dictionary intervals, message_rows;

	uint64_t diagnostics[DIAGNOSTIC_COUNT], warnings[DIAGNOSTIC_COUNT];
	struct waveform_signal *diagnostics_row;
};

static inline void state_row_declare(struct timeline *timeline, struct state_row *row,
				     const char *scope, const char *name)
{
	row->signal = waveform_declare(timeline->waveform, scope, name, WAVEFORM_STATES);
	row->state = WAVEFORM_IDLE;
}

static inline void state_row_set(struct timeline *timeline, struct state_row *row,
				 enum waveform_state state)
{
	if (state != row->state)
		waveform_set_state(timeline->waveform, row->signal, row->state = state);
}

/* Declares the row when it gets its first text. */
static inline void text_row_set(struct timeline *timeline, struct waveform_signal **row,
				const char *scope, const char *name, const struct line *line)
{
	if (!*row)
		*row = waveform_declare(timeline->waveform, scope, name, WAVEFORM_TEXT);
	waveform_set_text(timeline->waveform, *row, line->text, line->length);
}

/* diagnostics.c */
void diagnose(struct timeline *timeline, enum diagnostic kind, const struct cpu *cpu,
	      const char *format, ...) __attribute__((format(printf, 4, 5)));
void diagnose_loss(struct timeline *timeline, const struct cpu *cpu, const struct event *event);
void diagnostics_end(struct timeline *timeline);

/* cpus.c */
void cpus_add(struct timeline *timeline, uint32_t highest);
/* Shows what the CPU's task is doing, after any change to either. */
void cpu_redraw(struct timeline *timeline, struct cpu *cpu);
/* Draws the load of the windows that end by then. */
void cpus_close_windows(struct timeline *timeline, uint64_t time_ns);
void cpu_timer(struct timeline *timeline, struct cpu *cpu, const struct event *event);
void cpus_end(struct timeline *timeline);

/* tasks.c */
/* The living task of a tid, which is new if need be. `comm` may be NULL. */
struct task *task_of(struct timeline *timeline, struct cpu *cpu, int64_t tid, const char *comm);
void task_draw(struct timeline *timeline, struct task *task, enum waveform_state state);
void task_say(struct timeline *timeline, struct task *task, const struct line *line);
void task_fork(struct timeline *timeline, struct cpu *cpu, const struct event *event);
void task_exec(struct timeline *timeline, struct cpu *cpu, const struct event *event);
void task_free(struct timeline *timeline, const struct event *event);
void task_describe(struct timeline *timeline, struct cpu *cpu, const struct event *event);
void task_set_pid(struct task *task, int64_t pid);
void tasks_end(struct timeline *timeline);

/* scheduler.c */
/* The event was caused by this task, so it runs, whatever the switches have said. */
void scheduler_confirm(struct timeline *timeline, struct cpu *cpu, int64_t tid);
void scheduler_draw_owner(struct timeline *timeline, struct cpu *cpu);
void scheduler_switch(struct timeline *timeline, struct cpu *cpu, const struct event *event);
void scheduler_wake(struct timeline *timeline, struct cpu *cpu, const struct event *event);
void scheduler_end(struct timeline *timeline);

/* activity.c */
void activity_enter_call(struct timeline *timeline, struct cpu *cpu, const struct event *event);
void activity_exit_call(struct timeline *timeline, struct cpu *cpu, const struct event *event);
void activity_abandon_call(struct task *task);
void activity_signal(struct timeline *timeline, struct cpu *cpu, const struct event *event);
void activity_fault(struct timeline *timeline, struct cpu *cpu, const struct event *event);
void activity_migrate(struct timeline *timeline, struct cpu *cpu, const struct event *event);
void activity_end(struct timeline *timeline);

/* handlers.c */
void handlers_take(struct timeline *timeline, struct cpu *cpu, const struct event *event);
/* For when the exits of its open irqs, or of all its handlers, will never come. */
void handlers_abandon_irqs(struct timeline *timeline, struct cpu *cpu);
void handlers_abandon_all(struct timeline *timeline, struct cpu *cpu);
void handlers_end(struct timeline *timeline);

/* user.c */
void user_interval(struct timeline *timeline, struct cpu *cpu, const struct event *event);
void user_message(struct timeline *timeline, const struct event *event);
void user_end(struct timeline *timeline);
