/* Which task has which CPU, and which wait for one. */
#include "timeline/model.h"

struct switch_state {
	int64_t prev_state, departure;
};

void scheduler_draw_owner(struct timeline *timeline, struct cpu *cpu)
{
	struct line line;

	line.length = 0;
	if (cpu->task->tid > 0) {
		line_add(&line, cpu->task->comm);
		line_add(&line, " ");
		line_add_decimal(&line, cpu->task->tid);
	}
	waveform_set_text(timeline->waveform, cpu->task_row, line.text, line.length);
	cpu_redraw(timeline, cpu);
}

/* The task left at some time that the trace does not tell, so that turn is not counted. */
static void lose_task(struct timeline *timeline, struct cpu *cpu)
{
	struct task *task = cpu->task;

	task->cpu = NULL;
	task->dead |= task->exiting;
	task_draw(timeline, task, task->dead ? WAVEFORM_DEAD : WAVEFORM_IDLE);
	cpu->task = &cpu->unknown_task;
	cpu->use = CPU_UNKNOWN;
	cpu->missed_switch = true;
}

static void seat(struct timeline *timeline, struct cpu *cpu, struct task *task)
{
	struct cpu *former = task->cpu;

	if (former && former != cpu) {
		diagnose(timeline, MISSING_SWITCH, former,
			 "task %" PRId64 " left without a switch in the trace", task->tid);
		task->exiting = false;
		lose_task(timeline, former);
		scheduler_draw_owner(timeline, former);
	}
	task->cpu = cpu;
	task->waiting = false;
	task->since_ns = timeline->now_ns;
	cpu->task = task;
	scheduler_draw_owner(timeline, cpu);
}

/* What was seen of the CPU's unknown task was this one's doing. */
static void identify(struct cpu *cpu, struct task *task)
{
	struct task *unknown = &cpu->unknown_task;

	if (unknown->call || unknown->in_user_space) {
		activity_abandon_call(task);
		task->call = unknown->call;
		task->call_since_ns = unknown->call_since_ns;
		task->in_user_space = unknown->in_user_space;
	}
	task->faults += unknown->faults;
	if (cpu->softirq_task == unknown)
		cpu->softirq_task = task;
	*unknown = (struct task){ .tid = NO_TASK, .cpu = cpu, .activity = unknown->activity };
}

void scheduler_confirm(struct timeline *timeline, struct cpu *cpu, int64_t tid)
{
	struct task *task;

	if (cpu->task->tid == tid)
		return;
	task = task_of(timeline, cpu, tid, NULL);
	if (cpu->task == &cpu->unknown_task) {
		identify(cpu, task);
	} else if (task != cpu->task) {
		diagnose(timeline, MISSING_SWITCH, cpu,
			 "task %" PRId64 " follows task %" PRId64 " without a switch in the trace",
			 tid, cpu->task->tid);
		lose_task(timeline, cpu);
	}
	seat(timeline, cpu, task);
}

static void depart(struct timeline *timeline, struct task *task, enum departure departure)
{
	static const enum waveform_state states[] = {
		[DEPARTURE_ASLEEP] = WAVEFORM_IDLE,
		[DEPARTURE_PREEMPTED] = WAVEFORM_PREEMPTED,
		[DEPARTURE_DEAD] = WAVEFORM_DEAD,
	};

	task->switches++;
	task->run_ns += timeline->now_ns - task->since_ns;
	task->since_ns = timeline->now_ns;
	task->cpu = NULL;
	task->waiting = departure == DEPARTURE_PREEMPTED;
	task->dead = departure == DEPARTURE_DEAD;
	task_draw(timeline, task, states[departure]);
}

static void count_switch(struct timeline *timeline, struct cpu *cpu, const struct event *event)
{
	struct switch_state state = { event->number, event->value };
	enum cpu_use use = cpu->missed_switch ? CPU_UNKNOWN : event->tid ? CPU_BUSY : CPU_IDLE;

	dictionary_add(&timeline->switch_states, &state, sizeof(state), NULL)->number++;
	if (cpu->has_switched)
		cpu->held_ns[use] += timeline->now_ns - cpu->last_switch_ns;
	cpu->has_switched = true;
	cpu->missed_switch = false;
	cpu->last_switch_ns = timeline->now_ns;
}

void scheduler_switch(struct timeline *timeline, struct cpu *cpu, const struct event *event)
{
	struct task *next;

	handlers_abandon_irqs(timeline, cpu);
	scheduler_confirm(timeline, cpu, event->tid > 0 ? event->tid : 0);
	count_switch(timeline, cpu, event);
	depart(timeline, task_of(timeline, cpu, event->tid, event->comm),
	       (enum departure)event->value);
	next = task_of(timeline, cpu, event->other, event->text);
	next->switches++;
	if (next->waiting)
		next->wait_ns += timeline->now_ns - next->since_ns;
	seat(timeline, cpu, next);
}

void scheduler_wake(struct timeline *timeline, struct cpu *cpu, const struct event *event)
{
	struct task *task = task_of(timeline, cpu, event->tid, event->comm);

	if (task->cpu || task->waiting)
		return;
	task->waiting = true;
	task->since_ns = timeline->now_ns;
	task_draw(timeline, task, WAVEFORM_WAITING);
}

void scheduler_end(struct timeline *timeline)
{
	static const char *const meanings[] = {
		[DEPARTURE_ASLEEP] = "asleep",
		[DEPARTURE_PREEMPTED] = "runnable",
		[DEPARTURE_DEAD] = "dead",
	};

	/* With switches missing, a task that seems to run until the end may have left long ago. */
	if (!timeline->diagnostics[MISSING_SWITCH])
		vector_each(cpu, &timeline->cpus)
			(*cpu)->task->run_ns += timeline->now_ns - (*cpu)->task->since_ns;
	vector_each(entry, &timeline->switch_states.entries) {
		const struct switch_state *state = (const void *)entry->key;

		statistic_add(timeline->snapshot, STATISTIC_SWITCH_STATES,
			      DECIMAL(state->prev_state), meanings[state->departure],
			      entry->number);
	}
	dictionary_free(&timeline->switch_states);
}
