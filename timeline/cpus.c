/* The rows of each CPU: its idle state, its load and its timers. */
#include <stdio.h>

#include "timeline/model.h"

static void add_cpu(struct timeline *timeline)
{
	struct cpu *cpu = xcalloc(1, sizeof(*cpu));

	cpu->number = (uint32_t)timeline->cpus.count;
	snprintf(cpu->scope, sizeof(cpu->scope), "cpu%" PRIu32, cpu->number);
	cpu->unknown_task = (struct task){ .tid = NO_TASK, .cpu = cpu };
	cpu->task = &cpu->unknown_task;
	cpu->use = CPU_UNKNOWN;
	cpu->task_row = waveform_declare(timeline->waveform, cpu->scope, "task", WAVEFORM_TEXT);
	state_row_declare(timeline, &cpu->idle_row, cpu->scope, "idle");
	waveform_mark_idling(cpu->idle_row.signal);
	vector_push(&timeline->cpus, cpu);
}

/* All up to the highest, so that they are shown in order. */
void cpus_add(struct timeline *timeline, uint32_t highest)
{
	while (timeline->cpus.count <= highest)
		add_cpu(timeline);
}

static void account(struct cpu *cpu, uint64_t time_ns)
{
	uint64_t elapsed_ns = time_ns - cpu->use_since_ns;

	cpu->load.known_ns += cpu->use == CPU_UNKNOWN ? 0 : elapsed_ns;
	cpu->load.busy_ns += cpu->use == CPU_BUSY ? elapsed_ns : 0;
	cpu->use_since_ns = time_ns;
}

void cpu_redraw(struct timeline *timeline, struct cpu *cpu)
{
	struct task *task = cpu->task;
	bool interrupted = cpu->irq || (cpu->softirq && cpu->softirq_task == task);
	enum waveform_state state = interrupted		  ? WAVEFORM_INTERRUPTED
				    : task->in_user_space ? WAVEFORM_USER
							  : WAVEFORM_RUNNING;

	account(cpu, timeline->now_ns);
	if (task == &cpu->unknown_task)
		return;
	if (task == &cpu->idle_task) {
		cpu->use = interrupted ? CPU_BUSY : CPU_IDLE;
		state_row_set(timeline, &cpu->idle_row, state);
	} else {
		cpu->use = CPU_BUSY;
		state_row_set(timeline, &cpu->idle_row, WAVEFORM_IDLE);
		task_draw(timeline, task, state);
	}
}

static void draw_load(struct timeline *timeline, struct load_row *load, const char *scope)
{
	if (!load->known_ns)
		return;
	if (!load->signal)
		load->signal = waveform_declare(timeline->waveform, scope, "load", WAVEFORM_ANALOG);
	waveform_set_analog(timeline->waveform, load->signal,
			    (double)load->busy_ns / (double)load->known_ns);
	load->busy_ns = load->known_ns = 0;
}

static void close_window(struct timeline *timeline, uint64_t end_ns)
{
	waveform_advance(timeline->waveform, end_ns);
	vector_each(item, &timeline->cpus) {
		struct cpu *cpu = *item;

		account(cpu, end_ns);
		timeline->load.busy_ns += cpu->load.busy_ns;
		timeline->load.known_ns += cpu->load.known_ns;
		draw_load(timeline, &cpu->load, cpu->scope);
	}
	draw_load(timeline, &timeline->load, "machine");
}

/* Windows without an event are all alike, so a long silence costs no more than a short one. */
void cpus_close_windows(struct timeline *timeline, uint64_t time_ns)
{
	uint64_t window_ns = timeline->options->load_window_ns;
	uint64_t last_end_ns = time_ns - time_ns % window_ns;

	close_window(timeline, timeline->window_end_ns);
	if (last_end_ns > timeline->window_end_ns)
		close_window(timeline, timeline->window_end_ns + window_ns);
	vector_each(cpu, &timeline->cpus)
		(*cpu)->use_since_ns = last_end_ns;
	timeline->window_end_ns = last_end_ns + window_ns;
}

void cpu_timer(struct timeline *timeline, struct cpu *cpu, const struct event *event)
{
	struct line line;

	line.length = 0;
	if (event->kind == EVENT_TIMER_ENTRY)
		symbols_describe(&timeline->options->symbols, (uint64_t)event->address, &line);
	text_row_set(timeline, &cpu->timer_row, cpu->scope, "timer", &line);
}

static void count_cpu(struct snapshot *snapshot, const struct cpu *cpu)
{
	static const char *const uses[CPU_USE_COUNT] = { "idle", "busy", "unknown" };
	const char *number = DECIMAL(cpu->number);

	statistic_add(snapshot, STATISTIC_TRACE, "cpus", NULL, 1);
	statistic_add(snapshot, STATISTIC_CPU_EVENTS, number, NULL, cpu->events);
	for (enum cpu_use use = 0; use < CPU_USE_COUNT; use++)
		if (cpu->held_ns[use])
			statistic_add(snapshot, STATISTIC_CPU_TIME, number, uses[use],
				      cpu->held_ns[use]);
}

void cpus_end(struct timeline *timeline)
{
	close_window(timeline, timeline->now_ns);
	vector_each(cpu, &timeline->cpus) {
		if ((*cpu)->events)
			count_cpu(timeline->snapshot, *cpu);
		free(*cpu);
	}
	vector_free(&timeline->cpus);
}
