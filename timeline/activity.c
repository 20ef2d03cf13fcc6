/* What tasks do and what is done to them: system calls, signals, page faults, migrations. */
#include "timeline/model.h"

/* Bits of an x86 page fault's error code. */
#define FAULT_WRITE 0x2
#define FAULT_FETCH 0x10

struct call {
	const char *name;
	uint64_t entries;
	struct timing timing;
};

static struct call *call_of(struct timeline *timeline, const char *name)
{
	struct dictionary_entry *entry = dictionary_add(&timeline->calls, name, strlen(name), NULL);

	if (!entry->pointer) {
		struct call *call = xcalloc(1, sizeof(*call));

		call->name = entry->key;
		entry->pointer = call;
	}
	return entry->pointer;
}

void activity_abandon_call(struct task *task)
{
	if (task->call)
		task->call->timing.unfinished++;
	task->call = NULL;
}

void activity_enter_call(struct timeline *timeline, struct cpu *cpu, const struct event *event)
{
	struct task *task = cpu->task;
	struct line line;

	if (task->call && task->tid != NO_TASK)
		diagnose(timeline, UNCLOSED_SYSCALL, cpu,
			 "system call %s of task %" PRId64 " has no exit", task->call->name,
			 task->tid);
	activity_abandon_call(task);
	task->call = call_of(timeline, event->name ? event->name : DECIMAL(event->number));
	task->call->entries++;
	task->call_since_ns = timeline->now_ns;
	task->in_user_space = false;
	cpu_redraw(timeline, cpu);
	line.length = 0;
	line_add(&line, event->text);
	task_say(timeline, task, &line);
}

/*
 * An exit without an entry is normal in a new task and at the start of a trace. Calls of an unknown
 * task are not timed: in a trace without switches, the entry may have been another's.
 */
void activity_exit_call(struct timeline *timeline, struct cpu *cpu, const struct event *event)
{
	struct task *task = cpu->task;
	struct line line;

	if (task->tid == NO_TASK)
		activity_abandon_call(task);
	else if (task->call)
		timing_add(&task->call->timing, timeline->now_ns - task->call_since_ns);
	else if (task->in_user_space)
		diagnose(timeline, UNMATCHED_SYSCALL_EXIT, cpu,
			 "task %" PRId64 " exits a system call without an entry", task->tid);
	task->call = NULL;
	task->in_user_space = true;
	cpu_redraw(timeline, cpu);
	line.length = 0;
	line_add(&line, "ret=");
	line_add_value(&line, event->value);
	task_say(timeline, task, &line);
}

/* A signal may be sent to a zombie, which must not come back as a new task. */
static struct task *target_of(struct timeline *timeline, struct cpu *cpu, const struct event *event)
{
	const struct dictionary_entry *entry =
		dictionary_find(&timeline->tasks_by_tid, &event->tid, sizeof(event->tid));

	return entry && entry->pointer ? entry->pointer
				       : task_of(timeline, cpu, event->tid, event->comm);
}

void activity_signal(struct timeline *timeline, struct cpu *cpu, const struct event *event)
{
	const char *name = sigabbrev_np((int)event->number);
	bool sent = event->kind == EVENT_SIGNAL_SENT;
	const char *stage = sent ? "sent" : "delivered";
	struct line line = { 0 };

	line_add(&line, "SIG");
	line_add(&line, name ? name : DECIMAL(event->number));
	statistic_add(timeline->snapshot, STATISTIC_SIGNALS, line_text(&line), stage, 1);
	line_add(&line, " ");
	line_add(&line, stage);
	task_say(timeline, sent ? target_of(timeline, cpu, event) : cpu->task, &line);
}

void activity_fault(struct timeline *timeline, struct cpu *cpu, const struct event *event)
{
	struct line line;

	cpu->task->faults++;
	line.length = 0;
	line_add(&line, event->number & FAULT_WRITE   ? "write "
			: event->number & FAULT_FETCH ? "execute "
						      : "read ");
	line_add_hex(&line, (uint64_t)event->value);
	line_add(&line, " at ");
	symbols_describe(&timeline->options->symbols, (uint64_t)event->address, &line);
	text_row_set(timeline, &cpu->fault_row, cpu->scope, "page fault", &line);
}

void activity_migrate(struct timeline *timeline, struct cpu *cpu, const struct event *event)
{
	struct line line;

	line.length = 0;
	line_add(&line, "cpu");
	line_add_decimal(&line, event->number);
	line_add(&line, " -> cpu");
	line_add_decimal(&line, event->value);
	task_say(timeline, task_of(timeline, cpu, event->tid, event->comm), &line);
}

void activity_end(struct timeline *timeline)
{
	vector_each(task, &timeline->tasks)
		activity_abandon_call(*task);
	vector_each(cpu, &timeline->cpus)
		activity_abandon_call(&(*cpu)->unknown_task);
	vector_each(entry, &timeline->calls.entries) {
		struct call *call = entry->pointer;

		statistic_add(timeline->snapshot, STATISTIC_CALLS, call->name, NULL, call->entries);
		statistic_add_timing(timeline->snapshot, STATISTIC_CALL_TIME, call->name, NULL,
				     &call->timing);
		timing_free(&call->timing);
		free(call);
	}
	dictionary_free(&timeline->calls);
}
