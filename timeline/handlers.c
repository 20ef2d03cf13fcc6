/* Irqs, the processor's own interrupt vectors, softirqs and tasklets. */
#include "timeline/model.h"

struct family {
	const char *name;
	enum event_kind entry;
	enum statistic statistic; /* the first of three */
	enum diagnostic unclosed, unmatched;
};

static const struct family irqs = { "irq", EVENT_IRQ_ENTRY, STATISTIC_IRQ, UNCLOSED_IRQ,
				    UNMATCHED_IRQ_EXIT };
static const struct family vectors = { "vector", EVENT_VECTOR_ENTRY, STATISTIC_VECTOR, UNCLOSED_IRQ,
				       UNMATCHED_IRQ_EXIT };
static const struct family softirqs = { "softirq", EVENT_SOFTIRQ_ENTRY, STATISTIC_SOFTIRQ,
					UNCLOSED_SOFTIRQ, UNMATCHED_SOFTIRQ_EXIT };
static const struct family tasklets = { "tasklet", EVENT_TASKLET_ENTRY, STATISTIC_TASKLET,
					UNCLOSED_TASKLET, UNMATCHED_TASKLET_EXIT };

struct handler_key {
	const struct family *family;
	int64_t number;
	struct cpu *cpu; /* NULL in the key of a source */
};

/* What the handlers of one number share, whichever CPU they are on. */
struct source {
	struct line number;
	struct line names; /* with commas between them: devices may share an irq */
	struct line title;
	struct dictionary seen_names;
	const struct periodic *periodic;
};

struct handler {
	struct handler_key key;
	struct source *source;
	struct state_row row;
	struct handler *below; /* the irq that this one has interrupted */
	bool open, raised, has_run;
	uint64_t since_ns, period_ns;
	struct timing timing;
};

static void retitle(struct timeline *timeline, const struct family *family, struct source *source,
		    const char *name)
{
	source->title.length = 0;
	line_add(&source->title, family->name);
	if (family != &tasklets) {
		line_add(&source->title, " ");
		line_add(&source->title, line_text(&source->number));
	}
	line_add(&source->title, source->names.length ? " " : "");
	line_add(&source->title, line_text(&source->names));
	line_text(&source->title);
	vector_each(periodic, &timeline->options->periodic) {
		if (strcmp(periodic->handler, name) == 0 ||
		    (family == &irqs && strcmp(periodic->handler, source->number.text) == 0)) {
			source->periodic = periodic;
			periodic->found = true;
		}
	}
}

static void add_name(struct timeline *timeline, const struct family *family, struct source *source,
		     const char *name)
{
	bool added = false;

	if (source->names.length < LINE_ROOM)
		dictionary_add(&source->seen_names, name, strlen(name), &added);
	if (!added)
		return;
	line_add(&source->names, source->names.length && *name ? "," : "");
	line_add(&source->names, name);
	retitle(timeline, family, source, name);
}

static struct source *new_source(struct timeline *timeline, const struct family *family,
				 int64_t number)
{
	static const char *const softirq_names[] = { "HI",	"TIMER",    "NET_TX",  "NET_RX",
						     "BLOCK",	"IRQ_POLL", "TASKLET", "SCHED",
						     "HRTIMER", "RCU" };
	struct source *source = xcalloc(1, sizeof(*source));
	struct line name = { 0 };

	if (family == &tasklets) {
		line_add_hex(&source->number, (uint64_t)number);
		symbols_describe(&timeline->options->symbols, (uint64_t)number, &name);
	} else {
		line_add_decimal(&source->number, number);
	}
	if (family == &softirqs && (uint64_t)number < ARRAY_SIZE(softirq_names))
		line_add(&name, softirq_names[number]);
	add_name(timeline, family, source, line_text(&name));
	return source;
}

static struct handler *handler_of(struct timeline *timeline, struct cpu *cpu,
				  const struct family *family, int64_t number)
{
	struct handler_key key = { family, number, cpu };
	struct dictionary_entry *entry =
		dictionary_add(&timeline->handlers, &key, sizeof(key), NULL);
	struct handler *handler = entry->pointer;

	if (handler)
		return handler;
	entry->pointer = handler = xcalloc(1, sizeof(*handler));
	handler->key = key;
	key.cpu = NULL;
	entry = dictionary_add(&timeline->handler_sources, &key, sizeof(key), NULL);
	if (!entry->pointer)
		entry->pointer = new_source(timeline, family, number);
	handler->source = entry->pointer;
	state_row_declare(timeline, &handler->row, cpu->scope, handler->source->title.text);
	return handler;
}

static const char *title(const struct handler *handler)
{
	return handler->source->title.text;
}

static void check_period(struct timeline *timeline, struct handler *handler)
{
	uint64_t interval_ns = timeline->now_ns - handler->since_ns, period_ns;

	handler->period_ns =
		handler->period_ns ?: handler->source->periodic->period_ns ?: interval_ns;
	period_ns = handler->period_ns;
	if ((interval_ns > period_ns ? interval_ns - period_ns : period_ns - interval_ns) >
	    timeline->options->jitter_ns)
		diagnose(timeline, IRREGULAR_TIMER, handler->key.cpu,
			 "irregular %s: it came after %" PRIu64 " ns instead of %" PRIu64,
			 title(handler), interval_ns, period_ns);
}

static void begin(struct timeline *timeline, struct handler *handler)
{
	if (handler->source->periodic && handler->has_run)
		check_period(timeline, handler);
	handler->open = handler->has_run = true;
	handler->raised = false;
	handler->since_ns = timeline->now_ns;
	state_row_set(timeline, &handler->row, WAVEFORM_RUNNING);
}

static void stop(struct timeline *timeline, struct handler *handler)
{
	handler->open = false;
	state_row_set(timeline, &handler->row, handler->raised ? WAVEFORM_WAITING : WAVEFORM_IDLE);
}

/* Gives its duration. */
static uint64_t finish(struct timeline *timeline, struct handler *handler)
{
	timing_add(&handler->timing, timeline->now_ns - handler->since_ns);
	stop(timeline, handler);
	return timeline->now_ns - handler->since_ns;
}

/* Takes the innermost handler, if there is one, out of one of a CPU's places for them. */
static void abandon(struct timeline *timeline, struct handler **place)
{
	struct handler *handler = *place;

	if (!handler)
		return;
	diagnose(timeline, handler->key.family->unclosed, handler->key.cpu, "%s has no exit",
		 title(handler));
	handler->timing.unfinished++;
	stop(timeline, handler);
	*place = handler->below;
}

/* Linux never runs a handler within itself. If it seems to, the first exit is missing. */
static void enter_irq(struct timeline *timeline, struct cpu *cpu, struct handler *handler)
{
	if (handler->open) {
		diagnose(timeline, REENTERED_IRQ, cpu, "%s is re-entered", title(handler));
		while (cpu->irq != handler)
			abandon(timeline, &cpu->irq);
		handler->timing.unfinished++;
	} else {
		handler->below = cpu->irq;
		cpu->irq = handler;
		if (handler->below) {
			diagnose(timeline, NESTED_IRQ, cpu, "%s is nested in %s", title(handler),
				 title(handler->below));
			state_row_set(timeline, &handler->below->row, WAVEFORM_WAITING);
		}
	}
	begin(timeline, handler);
}

static void exit_irq(struct timeline *timeline, struct cpu *cpu, struct handler *handler)
{
	uint64_t duration_ns;

	while (cpu->irq != handler)
		abandon(timeline, &cpu->irq);
	duration_ns = finish(timeline, handler);
	cpu->irq = handler->below;
	if (cpu->irq)
		state_row_set(timeline, &cpu->irq->row, WAVEFORM_RUNNING);
	else if (duration_ns > timeline->options->long_irq_ns)
		diagnose(timeline, LONG_IRQ, cpu, "long %s: %" PRIu64 " ns", title(handler),
			 duration_ns);
}

static void raise_softirq(struct timeline *timeline, struct handler *handler)
{
	handler->raised = true;
	if (!handler->open)
		state_row_set(timeline, &handler->row, WAVEFORM_WAITING);
}

static void enter_softirq(struct timeline *timeline, struct cpu *cpu, struct handler *handler)
{
	handlers_abandon_all(timeline, cpu);
	cpu->softirq = handler;
	cpu->softirq_task = cpu->task;
	cpu->last_tasklet = NULL;
	begin(timeline, handler);
}

static void exit_softirq(struct timeline *timeline, struct cpu *cpu, struct handler *handler)
{
	const struct handler *tasklet = cpu->last_tasklet;
	uint64_t duration_ns = finish(timeline, handler);

	cpu->softirq = NULL;
	handlers_abandon_all(timeline, cpu);
	if (duration_ns > timeline->options->long_softirq_ns)
		diagnose(timeline, LONG_SOFTIRQ, cpu, "long %s: %" PRIu64 " ns%s%s", title(handler),
			 duration_ns, tasklet ? ", last in " : "", tasklet ? title(tasklet) : "");
}

static void enter(struct timeline *timeline, struct cpu *cpu, struct handler *handler)
{
	if (handler->key.family == &softirqs) {
		enter_softirq(timeline, cpu, handler);
	} else if (handler->key.family == &tasklets) {
		abandon(timeline, &cpu->tasklet);
		cpu->tasklet = cpu->last_tasklet = handler;
		begin(timeline, handler);
	} else {
		enter_irq(timeline, cpu, handler);
	}
}

static void leave(struct timeline *timeline, struct cpu *cpu, struct handler *handler)
{
	if (!handler->open) {
		diagnose(timeline, handler->key.family->unmatched, cpu, "%s exits without an entry",
			 title(handler));
	} else if (handler->key.family == &softirqs) {
		exit_softirq(timeline, cpu, handler);
	} else if (handler->key.family == &tasklets) {
		finish(timeline, handler);
		cpu->tasklet = NULL;
	} else {
		exit_irq(timeline, cpu, handler);
	}
}

static const struct family *family_of(enum event_kind kind)
{
	switch (kind) {
	case EVENT_IRQ_ENTRY ... EVENT_IRQ_EXIT:
		return &irqs;
	case EVENT_VECTOR_ENTRY ... EVENT_VECTOR_EXIT:
		return &vectors;
	case EVENT_SOFTIRQ_RAISE ... EVENT_SOFTIRQ_EXIT:
		return &softirqs;
	default:
		return &tasklets;
	}
}

void handlers_take(struct timeline *timeline, struct cpu *cpu, const struct event *event)
{
	const struct family *family = family_of(event->kind);
	struct handler *handler = handler_of(timeline, cpu, family, event->number);
	const char *name = event->text ?: event->name;

	if (name)
		add_name(timeline, family, handler->source, name);
	if (event->kind == EVENT_SOFTIRQ_RAISE)
		raise_softirq(timeline, handler);
	else if (event->kind == family->entry)
		enter(timeline, cpu, handler);
	else
		leave(timeline, cpu, handler);
	cpu_redraw(timeline, cpu);
}

void handlers_abandon_irqs(struct timeline *timeline, struct cpu *cpu)
{
	while (cpu->irq)
		abandon(timeline, &cpu->irq);
}

void handlers_abandon_all(struct timeline *timeline, struct cpu *cpu)
{
	handlers_abandon_irqs(timeline, cpu);
	abandon(timeline, &cpu->tasklet);
	abandon(timeline, &cpu->softirq);
}

static void count_handler(struct snapshot *snapshot, const struct handler *handler)
{
	const char *number = handler->source->number.text, *cpu = DECIMAL(handler->key.cpu->number);
	enum statistic first = handler->key.family->statistic;

	statistic_add_timing(snapshot, first, number, handler->source->names.text,
			     &handler->timing);
	statistic_add_timing(snapshot, first + 1, number, cpu, &handler->timing);
	if (handler->timing.count)
		statistic_add(snapshot, first + 2, number, cpu, handler->timing.longest);
}

void handlers_end(struct timeline *timeline)
{
	vector_each(cpu, &timeline->cpus)
		handlers_abandon_all(timeline, *cpu);
	vector_each(entry, &timeline->handlers.entries) {
		struct handler *handler = entry->pointer;

		waveform_rename(handler->row.signal, title(handler));
		count_handler(timeline->snapshot, handler);
		timing_free(&handler->timing);
		free(handler);
	}
	vector_each(entry, &timeline->handler_sources.entries) {
		dictionary_free(&((struct source *)entry->pointer)->seen_names);
		free(entry->pointer);
	}
	dictionary_free(&timeline->handlers);
	dictionary_free(&timeline->handler_sources);
}
