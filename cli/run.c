/* tally run: becomes a command that the agent controls. */
#include <errno.h>
#include <unistd.h>

#include "agent/launch.h"
#include "cli/cli.h"

static int run(int argc, char **argv)
{
	static const struct option options[] = { CLI_OPTIONS_END };
	struct error error;
	char *path;

	while (cli_next_option(argc, argv, "+", options) != -1)
		continue;
	if (optind == argc)
		cli_usage_error("no command to run");
	if (launch_find(argv[optind], &path, &error) != 0)
		return cli_fail("%s", error.text);
	if (launch_preload(&error) == 0) {
		execvp(path, argv + optind);
		launch_explain(path, -errno, &error);
	}
	free(path);
	return cli_fail("%s", error.text);
}

const struct command run_command = {
	.name = "run",
	.summary = "Become a command that the agent can count in",
	.help = "Usage: tally run [--] COMMAND [ARGUMENT]...\n"
		"Become COMMAND, with libtally-preload.so added to LD_PRELOAD. It and its descendants\n"
		"obey the rules of 'tally agent', whether that starts before them or after.\n",
	.wraps = true,
	.operands = OPERANDS_COMMAND,
	.run = run,
};
