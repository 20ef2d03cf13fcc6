#include "cli/watch.h"

#include <limits.h>

#include "agent/obstacles.h"
#include "agent/process.h"
#include "agent/rule_file.h"
#include "agent/troubles.h"
#include "probe/compile/compile.h"
#include "probe/elf/module.h"

/* How long we wait for descendants that outlive the target, some of which never end. */
#define LINGER_NS (2 * NS_PER_SECOND)

static void add_rules(struct rule_set *rules, const char *text)
{
	size_t first = rules->rules.count;
	struct error error;
	int err = rule_set_add(rules, text, &error);

	for (size_t i = first; !err && i < rules->rules.count; i++)
		err = rule_check(&rules->rules.items[i], &error);
	if (err)
		exit(cli_fail("%s", error.text));
}

static void add_file_of_rules(struct watch *watch, const char *path)
{
	struct rule_list list = { 0 };
	struct error error;

	if (rule_file_read(path, &list, cli_warn, &error) ||
	    rule_list_compile(&list, &watch->rules, &error))
		exit(cli_fail("%s", error.text));
	if (!list.rules.count)
		exit(cli_fail("%s has no rules", path));
	watch->lacks_rules |= list.is_partial;
	rule_list_free(&list);
}

bool watch_option(struct watch *watch, int option)
{
	if (option == 'e')
		add_rules(&watch->rules, optarg);
	else if (option == OPTION_CONFIG)
		add_file_of_rules(watch, optarg);
	else if (option == 'p' && watch->pid)
		cli_usage_error("-p takes one process, whose descendants come with it");
	else if (option == 'p')
		watch->pid = (pid_t)cli_parse_number("--pid", optarg, 1, INT_MAX);
	else if (option == 'd')
		watch->duration_ns = cli_parse_duration("--duration", optarg);
	else
		return cli_map_option(&watch->settings, option);
	return true;
}

void watch_take_command(struct watch *watch, char **words)
{
	if (!*words && !watch->pid)
		cli_usage_error("no command to run, and no -p PID to join");
	if (*words && watch->pid)
		cli_usage_error("both -p and a command, '%s'; give one of them", *words);
	watch->command = words;
}

static void choose_source(struct watch *watch, struct named_maps *maps, char **words)
{
	if (watch->has_target && (watch->globs.count || maps->sources.count))
		cli_usage_error("give either named maps or rules, not both");
	if (watch->has_target) {
		watch_take_command(watch, words);
		return;
	}
	cli_add_own_directory(maps);
	maps->patterns = watch->globs.items;
	maps->pattern_count = watch->globs.count;
}

int watch_next_option(struct watch *watch, struct named_maps *maps, int argc, char **argv,
		      const char *shorts, const struct option *longs)
{
	for (;;) {
		int option = cli_next_option(argc, argv, shorts, longs);

		if (option == -1) {
			watch->has_target |= strcmp(argv[optind - 1], "--") == 0;
			if (watch->has_target || optind == argc)
				break;
			vector_push(&watch->globs, argv[optind++]);
		} else if (option == OPTION_DIR) {
			cli_add_directory(maps, optarg);
		} else if (watch_option(watch, option)) {
			watch->has_target |= watch_needs_target(option);
		} else {
			return option;
		}
	}
	choose_source(watch, maps, argv + optind);
	return -1;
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

int watch_prepare(struct watch *watch)
{
	struct error error;
	int err = watch->pid ? join_open(&watch->join, watch->pid, &watch->path, &error)
			     : launch_find(*watch->command, &watch->path, &error);

	if (!err && !watch->rules.rules.count)
		err = add_default_rule(&watch->rules, watch->path, &error);
	return err ? cli_fail("%s", error.text) : 0;
}

static void serve_once(struct watch *watch, uint64_t deadline_ns, struct pollfd *other)
{
	struct pollfd fds[] = { { agent_fd(&watch->agent), POLLIN, 0 },
				{ watch->launch.signals, POLLIN, 0 },
				{ watch->pid && !watch->has_ended ? watch->join.end : -1, POLLIN,
				  0 },
				*other };

	clock_poll(fds, ARRAY_SIZE(fds), deadline_ns);
	*other = fds[3];
	if (fds[0].revents)
		agent_work(&watch->agent);
	if (fds[1].revents)
		launch_update(&watch->launch);
	watch->has_ended |= watch->pid ? fds[2].revents != 0 : watch->launch.has_ended;
	if (watch->has_ended)
		watch->end_ns = clock_earliest(watch->end_ns, clock_now_ns() + LINGER_NS);
}

static bool has_processes(const struct watch *watch)
{
	return watch->pid ? !watch->has_ended || watch->agent.programs.count
			  : watch->launch.has_descendants;
}

static int start_process(struct watch *watch, struct error *error)
{
	int err = launch_nothing(&watch->launch, error);

	err = err ?: join_start(&watch->join, &watch->agent, error);
	free(watch->path);
	watch->path = process_program(watch->join.pid);
	watch->start_ns = clock_now_ns();
	return err;
}

static int start_command(struct watch *watch, struct error *error)
{
	int err;

	watch->start_ns = clock_now_ns();
	err = launch_start(&watch->launch, watch->path, watch->command, watch->agent.address,
			   error);
	if (!err)
		troubles_add(&watch->agent.troubles, ABI_TROUBLE_EXEC, watch->launch.program, "");
	return err;
}

int watch_start(struct watch *watch)
{
	struct tally_options settings = cli_map_options(&watch->settings);
	struct error error;
	int err;

	launch_init(&watch->launch);
	watch->is_open = true;
	watch->end_ns = CLOCK_NEVER;
	err = agent_open(&watch->agent, watch->pid ? AGENT_OF_PROCESS : AGENT_OF_COMMAND, &error);
	if (!err)
		err = agent_set_rules(&watch->agent, &watch->rules, &settings, &error);
	if (!err)
		err = watch->pid ? start_process(watch, &error) : start_command(watch, &error);
	if (err)
		return cli_fail("%s", error.text);
	if (watch->duration_ns)
		watch->end_ns = watch->start_ns + watch->duration_ns;
	return 0;
}

enum watch_event watch_wait(struct watch *watch, uint64_t deadline_ns, int fd)
{
	struct pollfd other = { fd, POLLIN, 0 };

	for (;;) {
		uint64_t now;

		serve_once(watch, clock_earliest(deadline_ns, watch->end_ns), &other);
		now = clock_now_ns();
		if (!has_processes(watch) || watch->launch.is_interrupted || watch->agent.mistake ||
		    now >= watch->end_ns)
			return WATCH_OVER;
		if (other.revents)
			return WATCH_READABLE;
		if (now >= deadline_ns)
			return WATCH_DEADLINE;
	}
}

int watch_read(struct watch *watch, enum ledger_reading reading, struct snapshot *snapshot)
{
	struct error error;
	int err;

	if (watch->agent.mistake)
		return cli_fail("%s", watch->agent.mistake);
	snapshot->elapsed_ns = clock_now_ns() - watch->start_ns;
	err = ledger_read(watch->agent.ledger, reading, snapshot, &error);
	if (!err && reading == LEDGER_FINAL) {
		if (watch->has_ended && has_processes(watch))
			troubles_add(
				&watch->agent.troubles, ABI_TROUBLE_UNOBSERVED, watch->path,
				"it left processes running, whose later hits are not in this report");
		err = agent_remarks(&watch->agent, snapshot, &error);
	}
	return err ? cli_fail("%s", error.text) : 0;
}

int watch_check_rules(struct watch *watch)
{
	struct error error;
	int status = 0;

	/* Then the command never ran, and watch_read() has said why. */
	if (watch->agent.mistake)
		return 0;
	for (size_t i = 0; i < watch->agent.ledger->rules.rules.count; i++)
		if (agent_judge(&watch->agent, i, &error) != 0)
			status = cli_fail("%s", error.text);
	return status;
}

bool watch_terminate(struct watch *watch)
{
	return !watch->launch.has_ended && kill(watch->launch.pid, SIGTERM) == 0;
}

int watch_finish(struct watch *watch)
{
	if (watch->agent.mistake) {
		launch_cancel(&watch->launch);
		return 0;
	}
	while (!watch->launch.has_ended)
		serve_once(watch, CLOCK_NEVER, &(struct pollfd){ .fd = -1 });
	return watch->launch.exit_status;
}

void watch_close(struct watch *watch)
{
	if (watch->is_open) {
		if (watch->pid)
			join_end(&watch->agent);
		else
			agent_close(&watch->agent);
		launch_close(&watch->launch);
	}
	join_close(&watch->join);
	rule_set_free(&watch->rules);
	vector_free(&watch->globs);
	free(watch->path);
}
