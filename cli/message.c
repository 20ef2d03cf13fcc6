#include <stdarg.h>

#include "cli/cli.h"
#include "util/text.h"

const struct command *cli_command;

static int exit_status(int ordinary)
{
	return cli_command && cli_command->wraps ? EXIT_WRAPPER : ordinary;
}

void cli_warn(const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	text_print_message(format, arguments);
	va_end(arguments);
}

int cli_fail(const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	text_print_message(format, arguments);
	va_end(arguments);
	return exit_status(EXIT_FAILURE);
}

void cli_usage_error(const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	text_print_message(format, arguments);
	va_end(arguments);
	if (cli_command)
		fprintf(stderr, "Try 'tally %s --help'.\n", cli_command->name);
	else
		fputs("Try 'tally --help'.\n", stderr);
	exit(exit_status(EXIT_USAGE));
}
