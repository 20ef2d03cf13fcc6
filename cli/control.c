/* `enable`, `disable`, `status`, `save` and `load`: each is one request to the running agent. */
#include "agent/daemon/request.h"
#include "agent/rule_file.h"
#include "cli/cli.h"
#include "util/file.h"
#include "util/text.h"

static const struct option no_options[] = { CLI_OPTIONS_END };

static void print_rules(const char *what, const struct rule_list *list)
{
	vector_each(rule, &list->rules) {
		char *safe = text_escape(rule->text);

		printf("%s %s\n", what, safe);
		free(safe);
	}
}

/* A line that starts with a blank belongs to the warning before it. */
static void print_warnings(const char *text)
{
	while (*text) {
		const char *end = strchrnul(text, '\n');

		while (*end && end[1] == ' ')
			end = strchrnul(end + 1, '\n');
		cli_warn("%.*s", (int)(end - text), text);
		text = end + (*end == '\n');
	}
}

/* Frees the rules. */
static int change(enum request_kind kind, struct rule_list *rules)
{
	struct reply reply;
	struct error error;
	int status = request_send(kind, rules, &reply, &error) ? cli_fail("%s", error.text) : 0;

	if (!status) {
		print_rules("disabled", &reply.removed);
		if (kind != REQUEST_DISABLE)
			print_rules("enabled", &reply.rules);
		fflush(stdout);
		print_warnings(reply.text);
	}
	reply_free(&reply);
	rule_list_free(rules);
	return status;
}

static int change_by_words(enum request_kind kind, int argc, char **argv,
			   const struct map_settings *settings)
{
	struct rule_list rules = { 0 };

	if (optind == argc)
		cli_usage_error("%s needs %s", argv[0],
				kind == REQUEST_ENABLE ? "a rule" : "the name of a rule");
	for (int i = optind; i < argc; i++) {
		struct scanner word = { .text = argv[i] };

		/* Forgotten quotes would make a pending rule of each word. */
		if (i > optind && scanner_at_keyword(&word) && !argv[i][scanner_peek(&word).end])
			cli_usage_error(
				"a rule is one word: put quotes around it, or write a function called %s as %s=%s",
				argv[i], argv[i], argv[i]);
		rule_list_add_typed(&rules, argv[i], NULL, settings);
	}
	return change(kind, &rules);
}

static int run_enable(int argc, char **argv)
{
	static const struct option options[] = { CLI_MAP_OPTIONS, CLI_OPTIONS_END };
	struct map_settings settings = { 0 };

	for (int option; (option = cli_next_option(argc, argv, "", options)) != -1;)
		cli_map_option(&settings, option);
	return change_by_words(REQUEST_ENABLE, argc, argv, &settings);
}

static int run_disable(int argc, char **argv)
{
	cli_next_option(argc, argv, "", no_options);
	return change_by_words(REQUEST_DISABLE, argc, argv, NULL);
}

static int run_status(int argc, char **argv)
{
	static const struct option options[] = {
		{ "output", required_argument, NULL, 'o' },
		{ "format", required_argument, NULL, OPTION_FORMAT },
		CLI_OPTIONS_END,
	};
	struct cli_output output = { 0 };
	struct reply reply;
	struct error error;
	enum request_kind kind;
	int err;

	for (int option; (option = cli_next_option(argc, argv, "o:", options)) != -1;)
		cli_output_option(&output, option);
	if (optind < argc)
		cli_usage_error("status takes no '%s'", argv[optind]);
	cli_need_table_or_json(&output, "the status");
	kind = cli_output_format(&output) == FORMAT_JSON ? REQUEST_STATUS_JSON : REQUEST_STATUS;
	err = request_send(kind, NULL, &reply, &error);
	err = err ?: file_replace(output.path ?: "-", reply.text, strlen(reply.text), 0, &error);
	reply_free(&reply);
	return err ? cli_fail("%s", error.text) : 0;
}

static const char *only_file(int argc, char **argv)
{
	if (optind + 1 != argc)
		cli_usage_error("%s needs one file, or '-'", argv[0]);
	return argv[optind];
}

static int run_save(int argc, char **argv)
{
	struct reply reply;
	struct error error;
	const char *path;
	int err;

	cli_next_option(argc, argv, "", no_options);
	path = only_file(argc, argv);
	err = request_send(REQUEST_RULES, NULL, &reply, &error);
	err = err ?: rule_file_write(path, &reply.rules, cli_warn, &error);
	reply_free(&reply);
	return err ? cli_fail("%s", error.text) : 0;
}

/* Needs no agent, since the maps tell which names are taken. */
static int rehearse(const struct rule_list *typed, struct error *error)
{
	struct rule_list named = { 0 };
	struct rule_set set = { 0 };
	int err = rule_list_name(&named, typed, &(struct rule_list){ 0 }, error);

	err = err ?: rule_list_compile(&named, &set, error);
	if (!err) {
		char *text = rule_file_text(&named);
		char *safe = xcalloc(strlen(text) + 1, TEXT_ESCAPE_GROWTH);

		text_escape_into(safe, text, strlen(text), TEXT_ESCAPE_LINES);
		fputs(safe, stdout);
		free(safe);
		free(text);
	}
	rule_set_free(&set);
	rule_list_free(&named);
	return err;
}

static int run_load(int argc, char **argv)
{
	static const struct option options[] = {
		{ "dry-run", no_argument, NULL, 'n' },
		CLI_OPTIONS_END,
	};
	struct rule_list typed = { 0 };
	bool is_dry = false;
	struct error error;
	int err;

	while (cli_next_option(argc, argv, "n", options) != -1)
		is_dry = true;
	err = rule_file_read(only_file(argc, argv), &typed, cli_warn, &error);
	if (!err && !is_dry)
		return change(REQUEST_LOAD, &typed);
	err = err ?: rehearse(&typed, &error);
	rule_list_free(&typed);
	return err ? cli_fail("%s", error.text) : 0;
}

const struct command enable_command = {
	.name = "enable",
	.summary = "Give the agent a rule, for running and future programs",
	.help = "Usage: tally enable [OPTION]... RULE...\n"
		"Have the agent's programs count for a rule, into a map that 'tally show' reads.\n"
		"Returns once they do. A map that does not exist is made with these options:\n\n" CLI_MAP_HELP,
	.run = run_enable,
};

const struct command disable_command = {
	.name = "disable",
	.summary = "Take a rule from the agent",
	.help = "Usage: tally disable NAME...\n"
		"Stop counting for the rules of that name, or for a rule as it was given to 'enable'.\n"
		"Returns once running programs have stopped. The map stays.\n",
	.operands = OPERANDS_MAPS,
	.run = run_disable,
};

const struct command status_command = {
	.name = "status",
	.summary = "Show the agent's rules and programs",
	.help = "Usage: tally status [OPTION]...\n"
		"Show the agent's rules, their sites, its programs, and whatever is not counted.\n\n"
		"  -o, --output FILE    write to FILE, in the format that its extension implies\n"
		"      --format FORMAT  table or json\n",
	.run = run_status,
};

const struct command save_command = {
	.name = "save",
	.summary = "Write the agent's rules to a file",
	.help = "Usage: tally save FILE\n"
		"Write the agent's rules to FILE, or with '-' to standard output, one a line.\n"
		"A FILE that ends in .lttng becomes an LTTng session file, with the rules that one can hold.\n",
	.operands = OPERANDS_FILES,
	.run = run_save,
};

const struct command load_command = {
	.name = "load",
	.summary = "Replace the agent's rules with those of a file",
	.help = "Usage: tally load [OPTION]... FILE\n"
		"Replace the agent's rules with those of FILE, or with '-' of standard input: all or\n"
		"nothing. A line holds what would follow 'tally enable', and '#' starts a comment.\n"
		"FILE may also be one of LTTng's session files.\n\n"
		"  -n, --dry-run        check the file and print its rules; needs no agent\n",
	.operands = OPERANDS_FILES,
	.run = run_load,
};
