/* tally stat: runs a command under some rules, and reports the counts. */
#include <errno.h>
#include <poll.h>
#include <time.h>
#include <unistd.h>

#include "agent/agent.h"
#include "agent/launch.h"
#include "agent/obstacles.h"
#include "agent/troubles.h"
#include "cli/cli.h"
#include "probe/compile/compile.h"
#include "probe/module.h"

#define NS_PER_MS ((uint64_t)1000000)
#define NEVER UINT64_MAX

/* How long the report waits for descendants that outlive the command, some of which never end. */
#define LINGER_NS (2000 * NS_PER_MS)

/* How long a rule may go without a match before a user at a terminal hears of it. */
#define REMINDER_NS (2000 * NS_PER_MS)

enum {
	OPTION_STRICT = OPTION_OWN
};

struct stat_run {
	struct rule_set rules;
	struct cli_output output;
	struct cli_map_settings settings;
	uint64_t interval_ns;
	bool is_strict;

	struct agent agent;
	struct launch launch;
	uint64_t start_ns;
	bool is_inexact;
	int failure; /* the status for one that has been told of */
};

static uint64_t now_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (uint64_t)now.tv_sec * 1000 * NS_PER_MS + (uint64_t)now.tv_nsec;
}

static void add_rules(struct stat_run *run, const char *text)
{
	size_t first = run->rules.rules.count;
	struct error error;
	int err = rule_set_add(&run->rules, text, &error);

	for (size_t i = first; !err && i < run->rules.rules.count; i++)
		err = rule_check(&run->rules.rules.items[i], &error);
	if (err)
		exit(cli_fail("%s", error.text));
}

static void parse_options(struct stat_run *run, int argc, char **argv)
{
	static const struct option options[] = {
		{ "event", required_argument, NULL, 'e' },
		{ "interval", required_argument, NULL, 'I' },
		{ "strict", no_argument, NULL, OPTION_STRICT },
		CLI_OUTPUT_OPTIONS,
		CLI_MAP_OPTIONS,
		CLI_OPTIONS_END,
	};
	int option;

	while ((option = cli_next_option(argc, argv, "+e:I:o:", options)) != -1) {
		if (option == 'e')
			add_rules(run, optarg);
		else if (option == 'I')
			run->interval_ns = cli_parse_duration("--interval", optarg);
		else if (option == OPTION_STRICT)
			run->is_strict = true;
		else if (!cli_output_option(&run->output, option))
			cli_map_option(&run->settings, option);
	}
	if (optind == argc)
		cli_usage_error("no command to run");
	run->output.writer.stream = run->interval_ns != 0;
}

static int add_default_rule(struct rule_set *rules, const char *path, struct error *error)
{
	char *image = program_image(path);
	struct module *program;
	int err = module_open_path(image, &program, error);

	if (!err) {
		err = plan_add_import_rule(rules, program, error);
		module_close(program);
	}
	free(image);
	return err;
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
	struct snapshot snapshot = { .elapsed_ns = now_ns() - run->start_ns };
	struct error error;
	int err = ledger_read(run->agent.ledger, reading, &snapshot, &error);

	if (!err && reading == LEDGER_FINAL)
		err = agent_remarks(&run->agent, &snapshot, &error);
	run->is_inexact |= has_losses(&snapshot);
	if (!run->failure)
		run->failure = err ? cli_fail("%s", error.text)
				   : cli_output_write(&run->output, &snapshot);
	snapshot_free(&snapshot);
}

static void remind(struct stat_run *run)
{
	const struct rule_set *rules = &run->agent.ledger->rules;

	for (size_t i = 0; i < rules->rules.count; i++)
		if (!agent_outcome(&run->agent, i)->has_matched)
			cli_warn(
				"nothing matches '%s' yet; waiting for a library or program that has it",
				rules->rules.items[i].text);
}

static void wait_until(struct stat_run *run, uint64_t deadline)
{
	struct pollfd fds[] = { { agent_fd(&run->agent), POLLIN, 0 },
				{ run->launch.signals, POLLIN, 0 } };
	uint64_t now = now_ns(), left = deadline > now ? deadline - now : 0;
	struct timespec timeout = { (time_t)(left / (1000 * NS_PER_MS)),
				    (long)(left % (1000 * NS_PER_MS)) };

	ppoll(fds, ARRAY_SIZE(fds), deadline == NEVER ? NULL : &timeout, NULL);
	if (fds[0].revents)
		agent_work(&run->agent);
	if (fds[1].revents)
		launch_update(&run->launch);
}

static uint64_t earliest(uint64_t a, uint64_t b)
{
	return a < b ? a : b;
}

static void follow(struct stat_run *run)
{
	uint64_t next_report = run->interval_ns ? run->start_ns + run->interval_ns : NEVER;
	uint64_t reminder = isatty(STDERR_FILENO) ? run->start_ns + REMINDER_NS : NEVER;
	uint64_t end = NEVER, now = run->start_ns;

	while (run->launch.has_descendants && !run->launch.is_interrupted && now < end) {
		if (now >= reminder) {
			remind(run);
			reminder = NEVER;
		}
		if (now >= next_report) {
			/* A scraped counter must never fall. */
			report(run, format_is_metrics(run->output.writer.format) ? LEDGER_SO_FAR
										 : LEDGER_INTERVAL);
			next_report += ((now_ns() - next_report) / run->interval_ns + 1) *
				       run->interval_ns;
		}
		wait_until(run, earliest(earliest(next_report, reminder), end));
		now = now_ns();
		if (run->launch.has_ended && end == NEVER)
			end = now + LINGER_NS;
		if (run->agent.mistake)
			return;
	}
}

static void check_rules(struct stat_run *run)
{
	struct error error;

	for (size_t i = 0; i < run->agent.ledger->rules.rules.count; i++)
		if (agent_judge(&run->agent, i, &error) != 0)
			run->failure = cli_fail("%s", error.text);
}

static int conclude(struct stat_run *run, const char *path)
{
	if (run->agent.mistake) {
		launch_cancel(&run->launch);
		return cli_fail("%s", run->agent.mistake);
	}
	if (run->launch.has_descendants)
		troubles_add(&run->agent.troubles, ABI_TROUBLE_UNOBSERVED, path,
			     "it left processes running, whose later hits are not in this report");
	report(run, LEDGER_FINAL);
	check_rules(run);
	if (run->is_strict && run->is_inexact && !run->failure)
		return cli_fail(
			"--strict: a site was skipped, a count dropped or a process unobserved");
	return run->failure ? run->failure : run->launch.exit_status;
}

static int count_in(struct stat_run *run, const char *path, char **argv)
{
	struct tally_options settings = cli_map_options(&run->settings);
	struct error error;
	int status, err;

	launch_init(&run->launch);
	err = agent_open(&run->agent, AGENT_OF_COMMAND, &error);
	if (!err)
		err = agent_set_rules(&run->agent, &run->rules, &settings, &error);
	if (!err) {
		troubles_add(&run->agent.troubles, ABI_TROUBLE_EXEC, path, "");
		run->start_ns = now_ns();
		err = launch_start(&run->launch, path, argv, run->agent.address, &error);
	}
	if (!err)
		follow(run);
	status = err ? cli_fail("%s", error.text) : conclude(run, path);
	agent_close(&run->agent);
	launch_close(&run->launch);
	return status;
}

static int run_stat(int argc, char **argv)
{
	struct stat_run run = { 0 };
	struct error error;
	char *path = NULL;
	int status, err;

	parse_options(&run, argc, argv);
	err = launch_find(argv[optind], &path, &error);
	if (!err && !run.rules.rules.count)
		err = add_default_rule(&run.rules, path, &error);
	status = err ? cli_fail("%s", error.text) : cli_output_open(&run.output, stderr);
	if (!status)
		status = count_in(&run, path, argv + optind);
	if (cli_output_close(&run.output) != 0)
		status = EXIT_WRAPPER;
	rule_set_free(&run.rules);
	free(path);
	return status;
}

const struct command stat_command = {
	.name = "stat",
	.summary = "run a command, and count calls, markers or lines in it",
	.help = "Usage: tally stat [-e RULE]... [OPTION]... [--] COMMAND [ARGUMENT]...\n"
		"Run COMMAND and its descendants under the rules, then report to standard error.\n"
		"With no rule, count the library functions that COMMAND imports. The exit status is\n"
		"COMMAND's, or 125 if tally fails or a rule matches nothing.\n\n"
		"  -e, --event RULE     what to count: [NAME=]PLACE [except GLOB]... [if EXPR]\n"
		"                         [key \"TEMPLATE\"] [by [LABEL=]EXPR, ...]\n"
		"                         [sum EXPR | hist EXPR | time [to PLACE]]\n"
		"  -I, --interval TIME  also report what is new every TIME, such as 1s or 250ms\n"
		"      --strict         fail on any skipped site, drop or unobserved process\n" CLI_OUTPUT_HELP
			CLI_MAP_HELP "\nExamples:\n"
		"  tally stat -e 'sqlite3_*' -- sqlite3 :memory: 'select 1'\n"
		"  tally stat -e 'malloc by user_caller sum arg0' -- ./server\n"
		"  tally stat -e 'parse.c:120' -e 'handle_request time' -- ./server\n"
		"'tally list FILE' shows the places in a program.\n",
	.wraps = true,
	.run = run_stat,
};
