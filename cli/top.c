/* tally top: live rates, of named maps or of rules on a target. */
#include <unistd.h>

#include "agent/maps/named_maps.h"
#include "cli/top/capture.h"
#include "cli/top/screen.h"
#include "cli/top/terminal.h"
#include "cli/watch.h"
#include "libcounter/maps.h"

#define FIRST_INTERVAL_NS (250 * NS_PER_MS)
#define LEAST_INTERVAL_NS (10 * NS_PER_MS)
#define REPORT_ROWS 10

struct top {
	/* One of these two is the source. */
	struct named_maps maps;
	struct watch watch;

	uint64_t start_ns, duration_ns;
	struct terminal terminal;
	struct capture capture;
	struct board board;
	struct view view;
};

static void parse(struct top *top, int argc, char **argv)
{
	static const struct option options[] = {
		{ "interval", required_argument, NULL, 'I' },
		{ "dir", required_argument, NULL, OPTION_DIR },
		WATCH_OPTIONS,
		CLI_OPTIONS_END,
	};

	while (watch_next_option(&top->watch, &top->maps, argc, argv, "+I:" WATCH_SHORT_OPTIONS,
				 options) != -1)
		top->view.interval_ns = cli_parse_duration("--interval", optarg);
	/* It limits the screen's time. A command is still served afterwards. */
	top->duration_ns = top->watch.duration_ns;
	top->watch.duration_ns = 0;
	if (top->view.interval_ns < LEAST_INTERVAL_NS)
		cli_usage_error("--interval must be 10ms at least");
	/* Rates must not depend on who resets the maps meanwhile. */
	top->maps.options.how = TALLY_READ_TOTAL;
}

static void read_named(struct named_maps *maps, struct snapshot *snapshot)
{
	named_maps_read(maps, snapshot);
	vector_each(fault, &maps->faults)
		snapshot_note(snapshot, "", *fault);
	named_maps_forget_faults(maps);
}

static void note_unmatched(const struct rule *rule, struct snapshot *snapshot)
{
	char *text = rule_text_alone(rule), *note = xasprintf("nothing matches '%s' yet", text);

	snapshot_note(snapshot, "", note);
	free(note);
	free(text);
}

static void read_target(struct agent *agent, struct snapshot *snapshot)
{
	const struct rule_set *rules = &agent->ledger->rules;
	struct error error;

	if (ledger_read(agent->ledger, LEDGER_SO_FAR, snapshot, &error) != 0 ||
	    agent_remarks(agent, snapshot, &error) != 0)
		snapshot_note(snapshot, "", error.text);
	for (size_t i = 0; agent->programs_seen && i < rules->rules.count; i++)
		if (!agent_outcome(agent, i)->has_matched)
			note_unmatched(&rules->rules.items[i], snapshot);
}

static void take_reading(struct top *top)
{
	struct snapshot *snapshot = xcalloc(1, sizeof(*snapshot));

	snapshot->elapsed_ns = clock_now_ns() - top->start_ns;
	if (top->watch.has_target)
		read_target(&top->watch.agent, snapshot);
	else
		read_named(&top->maps, snapshot);
	board_update(&top->board, snapshot);
	view_arrange(&top->view, &top->board);
}

static uint64_t next_reading(const struct top *top)
{
	uint64_t interval = top->view.interval_ns;

	if (top->view.is_paused)
		return CLOCK_NEVER;
	return top->start_ns + top->board.snapshot->elapsed_ns +
	       (top->board.intervals ? interval : clock_earliest(interval, FIRST_INTERVAL_NS));
}

/* Gives false once the target has gone. */
static bool wait_until(struct top *top, uint64_t deadline_ns)
{
	if (top->watch.has_target)
		return watch_wait(&top->watch, deadline_ns, top->terminal.events) != WATCH_OVER;
	clock_poll(&(struct pollfd){ top->terminal.events, POLLIN, 0 }, 1, deadline_ns);
	return true;
}

static void show(struct top *top)
{
	uint64_t end = top->duration_ns ? top->start_ns + top->duration_ns : CLOCK_NEVER;
	bool has_changed = true;

	terminal_enter(&top->terminal, top->capture.fd, !top->watch.has_target);
	take_reading(top);
	while (!top->view.must_quit && clock_now_ns() < end) {
		if (has_changed)
			screen_draw(&top->view, &top->board);
		if (!wait_until(top, clock_earliest(next_reading(top), end)))
			break;
		capture_read(&top->capture);
		has_changed = terminal_read(&top->terminal, &top->view, &top->board);
		if (clock_now_ns() >= next_reading(top)) {
			take_reading(top);
			has_changed = true;
		}
	}
	terminal_leave(&top->terminal);
}

static int show_named(struct top *top)
{
	top->view.title =
		top->maps.sources.count > 1 ? "several directories" : tally_own_directory();
	top->view.absence = "There are no series yet. 'tally add' and 'tally enable' make some.";
	top->start_ns = clock_now_ns();
	show(top);
	return 0;
}

/* The screen goes with us, so the largest totals and all remarks are left behind. */
static int report(struct top *top)
{
	struct cli_output output = { .selection.limit = REPORT_ROWS };
	struct snapshot snapshot = { 0 };
	int status = watch_read(&top->watch, LEDGER_FINAL, &snapshot);

	status = status ?: cli_output_open(&output, stderr);
	status = status ?: cli_output_write(&output, &snapshot);
	snapshot_free(&snapshot);
	return watch_check_rules(&top->watch) ?: status;
}

static void pass_output_on(struct top *top)
{
	/* A pipe holds no more than the ring, which two reads go round. */
	for (int reads = 0; reads < 2; reads++)
		capture_read(&top->capture);
	capture_replay(&top->capture, top->terminal.fd);
}

static int conclude(struct top *top)
{
	bool was_ended = top->view.must_quit && watch_terminate(&top->watch);
	int failure, status;

	pass_output_on(top);
	failure = report(top);
	while (top->capture.fd >= 0 &&
	       watch_wait(&top->watch, CLOCK_NEVER, top->capture.fd) == WATCH_READABLE) {
		capture_read(&top->capture);
		capture_replay(&top->capture, top->terminal.fd);
	}
	status = watch_finish(&top->watch);
	pass_output_on(top);
	return failure ?: was_ended ? 0 : status;
}

static int start_target(struct top *top)
{
	struct error error;
	int status = watch_prepare(&top->watch), err;

	if (status || top->watch.pid)
		return status ?: watch_start(&top->watch);
	err = capture_begin(&top->capture, &error);
	status = err ? 0 : watch_start(&top->watch);
	capture_end(&top->capture);
	if (status)
		pass_output_on(top);
	return err ? cli_fail("%s", error.text) : status;
}

static int show_target(struct top *top)
{
	int status = start_target(top);

	if (status)
		return status;
	top->view.title = top->watch.path;
	top->view.absence = "Nothing has been counted yet.";
	top->start_ns = top->watch.start_ns;
	show(top);
	return conclude(top);
}

static int run(int argc, char **argv)
{
	static struct top top = { .capture.fd = -1, .view.interval_ns = NS_PER_SECOND };
	struct error error;
	int status, fd;

	parse(&top, argc, argv);
	/* Standard output may have been redirected for the command's sake. */
	fd = top.watch.has_target && !top.watch.pid && !isatty(STDOUT_FILENO) ? STDERR_FILENO
									      : STDOUT_FILENO;
	if (terminal_open(&top.terminal, fd, &error) != 0)
		status = cli_fail("%s", error.text);
	else
		status = top.watch.has_target ? show_target(&top) : show_named(&top);
	vector_free(&top.view.shown);
	board_free(&top.board);
	named_maps_free(&top.maps);
	watch_close(&top.watch);
	return status;
}

static const struct command top_command = {
	.name = "top",
	.help = "Usage: tally top [OPTION]... [MAP-GLOB]...\n"
		"       tally top [-e RULE]... [OPTION]... -- COMMAND [ARGUMENT]...\n"
		"       tally top [-e RULE]... [OPTION]... -p PID\n"
		"Show live rates: of the maps in $TALLY_DIR, or of rules on a command or a process.\n"
		"Press ? for the keys, and q to quit.\n\n"
		"  -I, --interval TIME  time between readings (default 1s)\n"
		"      --dir [NAME=]DIR read this directory too, under a 'source' label\n" WATCH_HELP
			CLI_MAP_HELP,
	.operands = OPERANDS_MAPS_OR_COMMAND,
	.run = run,
};

int main(int argc, char **argv)
{
	return cli_run(&top_command, argc, argv);
}
