/* tally stat: counts in a program under some rules, and reports. */
#include <unistd.h>

#include "cli/watch.h"

/* How long a rule may go without a match before a user at a terminal hears of it. */
#define REMINDER_NS (2 * NS_PER_SECOND)

enum {
	OPTION_STRICT = OPTION_OWN
};

struct stat_run {
	struct watch watch;
	struct cli_output output;
	uint64_t interval_ns;
	bool is_strict;

	bool is_inexact;
	int failure; /* the status for one that has been told of */
};

static void parse_options(struct stat_run *run, int argc, char **argv)
{
	static const struct option options[] = {
		{ "interval", required_argument, NULL, 'I' },
		{ "strict", no_argument, NULL, OPTION_STRICT },
		WATCH_OPTIONS,
		CLI_OUTPUT_OPTIONS,
		CLI_OPTIONS_END,
	};
	int option;

	while ((option = cli_next_option(argc, argv, "+I:o:" WATCH_SHORT_OPTIONS, options)) != -1) {
		if (option == 'I')
			run->interval_ns = cli_parse_duration("--interval", optarg);
		else if (option == OPTION_STRICT)
			run->is_strict = true;
		else if (!cli_output_option(&run->output, option))
			watch_option(&run->watch, option);
	}
	watch_take_command(&run->watch, argv + optind);
	run->output.writer.stream = run->interval_ns != 0;
}

static bool has_losses(const struct snapshot *snapshot)
{
	vector_each(map, &snapshot->maps)
		if ((*map)->dropped)
			return true;
	return snapshot->skipped.list.count || snapshot->unobserved.list.count;
}

static void report(struct stat_run *run, enum ledger_reading reading)
{
	struct snapshot snapshot = { 0 };

	if (!run->failure)
		run->failure = watch_read(&run->watch, reading, &snapshot);
	run->is_inexact |= has_losses(&snapshot);
	if (!run->failure)
		run->failure = cli_output_write(&run->output, &snapshot);
	snapshot_free(&snapshot);
}

static void remind(struct agent *agent)
{
	const struct rule_set *rules = &agent->ledger->rules;

	for (size_t i = 0; i < rules->rules.count; i++) {
		char *text = rule_text_alone(&rules->rules.items[i]);

		if (!agent_outcome(agent, i)->has_matched)
			cli_warn(
				"nothing matches '%s' yet; waiting for a library or program that has it",
				text);
		free(text);
	}
}

static void follow(struct stat_run *run)
{
	uint64_t start = run->watch.start_ns;
	uint64_t next_report = run->interval_ns ? start + run->interval_ns : CLOCK_NEVER;
	uint64_t reminder = isatty(STDERR_FILENO) ? start + REMINDER_NS : CLOCK_NEVER;
	/* A scraped counter must never fall. */
	enum ledger_reading reading =
		format_is_metrics(run->output.writer.format) ? LEDGER_SO_FAR : LEDGER_INTERVAL;

	if (run->watch.pid && !run->watch.duration_ns && isatty(STDERR_FILENO))
		cli_warn("counting in %s; Ctrl-C ends it", run->watch.path);
	while (!run->failure &&
	       watch_wait(&run->watch, clock_earliest(next_report, reminder), -1) != WATCH_OVER) {
		if (reminder <= next_report) {
			remind(&run->watch.agent);
			reminder = CLOCK_NEVER;
		} else {
			report(run, reading);
			next_report = clock_next_tick(start, run->interval_ns);
		}
	}
}

static int count(struct stat_run *run)
{
	int status;

	follow(run);
	report(run, LEDGER_FINAL);
	run->failure = watch_check_rules(&run->watch) ?: run->failure;
	if (run->is_strict && (run->is_inexact || run->watch.lacks_rules) && !run->failure)
		run->failure = cli_fail(
			"--strict: a rule or site was skipped, a count dropped or a process unobserved");
	run->failure = cli_output_close(&run->output) ?: run->failure;
	status = watch_finish(&run->watch);
	return run->failure ?: status;
}

static int run_stat(int argc, char **argv)
{
	struct stat_run run = { 0 };
	int status;

	parse_options(&run, argc, argv);
	status = watch_prepare(&run.watch) ?: cli_output_open(&run.output, stderr);
	status = status ?: watch_start(&run.watch);
	if (status)
		cli_output_close(&run.output);
	else
		status = count(&run);
	watch_close(&run.watch);
	return status;
}

const struct command stat_command = {
	.name = "stat",
	.summary = "Count calls, markers or lines in a command or a running process",
	.help = "Usage: tally stat [-e RULE]... [OPTION]... [--] COMMAND [ARGUMENT]...\n"
		"       tally stat [-e RULE]... [OPTION]... -p PID\n"
		"Run COMMAND and its descendants under the rules, then report to standard error.\n"
		"With no rule, count the library functions that COMMAND imports. The exit status is\n"
		"COMMAND's, or 125 if tally fails or a rule matches nothing.\n\n" WATCH_HELP
		"  -I, --interval TIME  also report what is new every TIME, such as 1s or 250ms\n"
		"      --strict         fail on any skipped site, drop or unobserved process\n" CLI_OUTPUT_HELP
			CLI_MAP_HELP "\nExamples:\n"
		"  tally stat -e 'sqlite3_*' -- sqlite3 :memory: 'select 1'\n"
		"  tally stat -e 'malloc by user_caller sum arg0' -- ./server\n"
		"  tally stat -e 'parse.c:120' -e 'handle_request time' -- ./server\n"
		"  tally stat -e 'handle_request time' -p 4242 -d 10s\n"
		"'tally list FILE' shows the places in a program.\n",
	.wraps = true,
	.operands = OPERANDS_COMMAND,
	.run = run_stat,
};
