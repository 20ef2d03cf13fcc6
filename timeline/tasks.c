/* Who the tasks are, from fork to free, and their two rows. A tid that is reused is a new task. */
#include "timeline/model.h"

static struct dictionary_entry *slot_of(struct timeline *timeline, int64_t tid)
{
	return dictionary_add(&timeline->tasks_by_tid, &tid, sizeof(tid), NULL);
}

static struct task *new_task(struct timeline *timeline, struct dictionary_entry *slot, int64_t tid)
{
	const struct task *earlier = slot->pointer;
	struct task *task = arena_alloc(&timeline->task_memory, sizeof(*task));

	*task = (struct task){ .tid = tid, .pid = NO_TASK, .heir = earlier && !earlier->freed };
	vector_push(&timeline->tasks, task);
	return slot->pointer = task;
}

static void set_comm(struct task *task, const char *comm)
{
	if (strncmp(task->comm, comm, sizeof(task->comm) - 1) != 0) {
		strncpy(task->comm, comm, sizeof(task->comm) - 1);
		task->renamed = true;
	}
}

void task_set_pid(struct task *task, int64_t pid)
{
	if (pid > 0 && pid != task->pid) {
		task->pid = pid;
		task->renamed = true;
	}
}

struct task *task_of(struct timeline *timeline, struct cpu *cpu, int64_t tid, const char *comm)
{
	struct task *task = cpu->task;

	if (tid <= 0) {
		task = &cpu->idle_task;
	} else if (task->tid != tid) {
		struct dictionary_entry *slot = slot_of(timeline, tid);

		task = slot->pointer;
		if (!task || task->dead)
			task = new_task(timeline, slot, tid);
	}
	if (comm)
		set_comm(task, comm);
	return task;
}

/* "COMM TID", and for a thread that does not lead its process "COMM PID:TID". */
static const char *row_name(const struct task *task, struct line *line)
{
	line->length = 0;
	line_add(line, *task->comm ? task->comm : "task");
	line_add(line, " ");
	if (task->pid != NO_TASK && task->pid != task->tid) {
		line_add_decimal(line, task->pid);
		line_add(line, ":");
	}
	line_add_decimal(line, task->tid);
	return line_text(line);
}

static const char *activity_name(struct line *row_name)
{
	line_add(row_name, " info");
	return line_text(row_name);
}

static void declare_rows(struct timeline *timeline, struct task *task)
{
	struct line name;

	state_row_declare(timeline, &task->row, "tasks", row_name(task, &name));
	task->activity =
		waveform_declare(timeline->waveform, "tasks", activity_name(&name), WAVEFORM_TEXT);
	task->renamed = false;
}

void task_draw(struct timeline *timeline, struct task *task, enum waveform_state state)
{
	if (task->tid <= 0)
		return;
	if (!task->activity)
		declare_rows(timeline, task);
	state_row_set(timeline, &task->row, state);
}

void task_say(struct timeline *timeline, struct task *task, const struct line *line)
{
	if (task->tid == NO_TASK) {
		text_row_set(timeline, &task->activity, task->cpu->scope, "unknown task info",
			     line);
	} else if (task->tid) {
		if (!task->activity)
			declare_rows(timeline, task);
		waveform_set_text(timeline->waveform, task->activity, line->text, line->length);
	}
}

void task_fork(struct timeline *timeline, struct cpu *cpu, const struct event *event)
{
	struct task *child;
	struct line line;

	if (event->tid <= 0)
		return;
	child = new_task(timeline, slot_of(timeline, event->tid), event->tid);
	set_comm(child, event->comm);
	task_set_pid(child, event->pid);
	line.length = 0;
	line_add(&line, task_of(timeline, cpu, event->other, event->text)->comm);
	line_add(&line, " ");
	line_add_decimal(&line, event->other);
	line_add(&line, " -> ");
	line_add_decimal(&line, event->tid);
	text_row_set(timeline, &cpu->fork_row, cpu->scope, "fork", &line);
}

void task_exec(struct timeline *timeline, struct cpu *cpu, const struct event *event)
{
	struct task *task = cpu->task;

	/* A thread that executes a program takes over the tid of its process's leader. */
	if (event->other > 0 && event->other != event->tid && event->tid > 0 &&
	    task->tid == event->other) {
		slot_of(timeline, task->tid)->pointer = NULL;
		slot_of(timeline, event->tid)->pointer = task;
		task->tid = event->tid;
		task->renamed = true;
	}
	task_set_pid(task_of(timeline, cpu, event->tid, basename(event->text)), event->tid);
	if (task->tid == event->tid)
		scheduler_draw_owner(timeline, cpu);
}

/* This comes a grace period after the last switch, by when the tid may have a new owner. */
void task_free(struct timeline *timeline, const struct event *event)
{
	struct task *task = slot_of(timeline, event->tid)->pointer;

	if (!task)
		return;
	if (task->heir && !task->dead && !task->exiting) {
		task->heir = false;
		return;
	}
	task->dead = task->freed = true;
	if (task->activity && !task->cpu)
		task_draw(timeline, task, WAVEFORM_DEAD);
}

void task_describe(struct timeline *timeline, struct cpu *cpu, const struct event *event)
{
	const struct task *known = slot_of(timeline, event->tid)->pointer;
	struct task *task;

	/* A state dump lists zombies too. */
	if (known && known->dead)
		return;
	task = task_of(timeline, cpu, event->tid, event->comm);
	task_set_pid(task, event->pid);
	task->exiting |= event->kind == EVENT_EXIT;
}

static void count_task(struct snapshot *snapshot, const struct task *task)
{
	const char *tid = DECIMAL(task->tid);

	if (task->run_ns)
		statistic_add(snapshot, STATISTIC_TASK_TIME, tid, task->comm, task->run_ns);
	if (task->wait_ns)
		statistic_add(snapshot, STATISTIC_TASK_WAIT, tid, task->comm, task->wait_ns);
	if (task->switches)
		statistic_add(snapshot, STATISTIC_TASK_SWITCHES, tid, task->comm, task->switches);
	if (task->faults)
		statistic_add(snapshot, STATISTIC_TASK_FAULTS, tid, task->comm, task->faults);
}

void tasks_end(struct timeline *timeline)
{
	vector_each(item, &timeline->tasks) {
		const struct task *task = *item;
		struct line name;

		if (task->activity && task->renamed) {
			waveform_rename(task->row.signal, row_name(task, &name));
			waveform_rename(task->activity, activity_name(&name));
		}
		count_task(timeline->snapshot, task);
	}
	vector_free(&timeline->tasks);
	dictionary_free(&timeline->tasks_by_tid);
	arena_free(&timeline->task_memory);
}
