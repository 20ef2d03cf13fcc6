#include <unistd.h>

#include "cli/cli.h"
#include "cli/complete.h"
#include "config.h"
#include "util/path.h"
#include "util/text.h"

/* In the order of --help. One without `run` is a program of its own. */
/* clang-format off */
static const struct command *const commands[] = {
	&stat_command,
#ifdef HAVE_NCURSES
	&(const struct command){ .name = "top", .summary = "Show live rates, of named maps or of rules" },
#endif
	&list_command,
	&show_command,
	&add_command,
	&clear_command,
	&rm_command,
	&diff_command,
	&(const struct command){ .name = "record", .summary = "Record totals and rates over time, as waveforms" },
#ifdef HAVE_BABELTRACE
	&(const struct command){ .name = "timeline", .summary = "Draw a kernel trace as waveforms" },
#endif
	&(const struct command){ .name = "agent", .summary = "Keep rules for running programs, and serve /metrics" },
	&run_command,
	&enable_command,
	&disable_command,
	&status_command,
	&save_command,
	&load_command,
	NULL,
};
/* clang-format on */

static void print_help(FILE *file)
{
	fputs("Usage: tally COMMAND [ARGUMENT]...\n"
	      "Count things in Linux programs: exactly, cheaply and without root.\n\n",
	      file);
	for (const struct command *const *command = commands; *command; command++)
		fprintf(file, "  %-8s %s\n", (*command)->name, (*command)->summary);
	fputs("\n'tally COMMAND --help' describes a command; 'tally --version' gives the version.\n",
	      file);
}

static const struct command *find_command(const char *name)
{
	struct near_names near = { .wanted = name };

	for (const struct command *const *command = commands; *command; command++)
		if (strcmp((*command)->name, name) == 0)
			return *command;
	for (const struct command *const *command = commands; *command; command++)
		near_names_offer(&near, (*command)->name);
	cli_usage_error("unknown %s '%s'%s", *name == '-' ? "option" : "command", name,
			near_names_hint(&near));
}

static bool is_either(const char *word, const char *one, const char *other)
{
	return strcmp(word, one) == 0 || strcmp(word, other) == 0;
}

static bool asks_for_help(const char *word)
{
	return is_either(word, "--help", "-h") || strcmp(word, "help") == 0;
}

static int exec_program(const char *name, char **argv)
{
	static const char *const places[] = { ".", PKGLIBEXECDIR_FROM_BINDIR, NULL };
	char *file = xasprintf("tally-%s", name), *path;
	struct error error;

	if (path_find_own(file, places, &path, &error) == 0) {
		argv[0] = file;
		execv(path, argv);
		error_from_errno(&error, "cannot run %s", path);
	}
	free(path);
	free(file);
	return cli_fail("%s", error.text);
}

static int run(int argc, char **argv)
{
	const struct command *command = find_command(argv[0]);

	return command->run ? cli_run(command, argc, argv) : exec_program(command->name, argv);
}

/* `argv` is the option, and then the words that have been typed. */
static int complete(int argc, char **argv)
{
	if (argc > 2 && strcmp(argv[1], "help") != 0) {
		argv[0] = argv[1];
		argv[1] = COMPLETE_OPTION;
		return run(argc, argv);
	}
	puts("words");
	if (argc == 2 && argv[1][0] == '-')
		puts("--help\n--version");
	else if (argc <= 3)
		for (const struct command *const *command = commands; *command; command++)
			complete_word((*command)->name, (*command)->summary);
	return cli_flush_stdout();
}

int main(int argc, char **argv)
{
	if (argc < 2) {
		print_help(stderr);
		return EXIT_USAGE;
	}
	if (is_either(argv[1], "--version", "-V"))
		puts("tally " PACKAGE_VERSION);
	else if (strcmp(argv[1], COMPLETE_OPTION) == 0)
		return complete(argc - 1, argv + 1);
	else if (argc > 2 && strcmp(argv[1], "help") == 0 && !asks_for_help(argv[2]))
		return run(2, (char *[]){ argv[2], "--help", NULL });
	else if (asks_for_help(argv[1]))
		print_help(stdout);
	else
		return run(argc - 1, argv + 1);
	return cli_flush_stdout();
}
