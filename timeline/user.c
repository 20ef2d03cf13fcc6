/* What programmers put in a trace themselves: intervals and messages. */
#include "timeline/model.h"

struct interval {
	struct state_row row;
	const char *title;
	size_t name_length; /* of the title without the thread */
	const struct cpu *cpu;
	uint64_t since_ns;
	struct timing timing;
};

/* Each thread has a row of its own, if the trace tells them apart. */
static struct interval *interval_of(struct timeline *timeline, const struct event *event)
{
	struct line title = { 0 };
	struct dictionary_entry *entry;
	struct interval *interval;
	size_t name_length;

	line_add(&title, event->name);
	line_add(&title, event->text ? event->text : DECIMAL(event->number));
	name_length = title.length;
	if (event->own_tid != NO_TASK && !event->from_kernel) {
		line_add(&title, " in ");
		line_add_decimal(&title, event->own_tid);
	}
	entry = dictionary_add(&timeline->intervals, title.text, title.length, NULL);
	if (entry->pointer)
		return entry->pointer;
	entry->pointer = interval = xcalloc(1, sizeof(*interval));
	interval->title = entry->key;
	interval->name_length = name_length;
	state_row_declare(timeline, &interval->row, "intervals", interval->title);
	return interval;
}

static void abandon(struct timeline *timeline, struct interval *interval)
{
	if (interval->row.state != WAVEFORM_RUNNING)
		return;
	diagnose(timeline, UNCLOSED_INTERVAL, interval->cpu, "%s has no stop", interval->title);
	interval->timing.unfinished++;
}

void user_interval(struct timeline *timeline, struct cpu *cpu, const struct event *event)
{
	struct interval *interval = interval_of(timeline, event);
	bool starts = event->kind == EVENT_INTERVAL_START;

	if (starts)
		abandon(timeline, interval);
	else if (interval->row.state == WAVEFORM_RUNNING)
		timing_add(&interval->timing, timeline->now_ns - interval->since_ns);
	else
		diagnose(timeline, UNMATCHED_INTERVAL_STOP, cpu, "%s stops without a start",
			 interval->title);
	interval->cpu = cpu;
	interval->since_ns = timeline->now_ns;
	state_row_set(timeline, &interval->row, starts ? WAVEFORM_RUNNING : WAVEFORM_IDLE);
}

void user_message(struct timeline *timeline, const struct event *event)
{
	struct dictionary_entry *row =
		dictionary_add(&timeline->message_rows, event->name, strlen(event->name), NULL);
	size_t length = strlen(event->text);

	if (!row->pointer)
		row->pointer =
			waveform_declare(timeline->waveform, "machine", event->name, WAVEFORM_TEXT);
	waveform_set_text(timeline->waveform, row->pointer, event->text,
			  length - (length && event->text[length - 1] == '\n'));
}

void user_end(struct timeline *timeline)
{
	vector_each(entry, &timeline->intervals.entries) {
		struct interval *interval = entry->pointer;
		char *name = xstrndup(interval->title, interval->name_length);

		abandon(timeline, interval);
		statistic_add_timing(timeline->snapshot, STATISTIC_INTERVALS, name, NULL,
				     &interval->timing);
		timing_free(&interval->timing);
		free(interval);
		free(name);
	}
	dictionary_free(&timeline->intervals);
	dictionary_free(&timeline->message_rows);
}
