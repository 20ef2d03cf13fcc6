/*
 * Answers the shells' completion scripts, from the very tables that parse the options.
 *
 * `tally --complete WORD...` is given the words after `tally`, up to the one being typed. The first
 * line of its answer is one of these:
 *
 *	words		a candidate follows on each line, with a tab before any description
 *	files		and any candidates that follow
 *	directories
 *	command N	another command line begins at word N, counted from 1
 *
 * The shell matches and quotes. After `--option=`, the answer is for the value alone.
 */
#include "cli/complete.h"

#include <dirent.h>
#include <fcntl.h>
#include <glob.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/watch.h"
#include "libcounter/maps.h"
#include "util/file.h"
#include "util/text.h"

/* A name that a terminal would act on, or that would break the line, is left out. */
void complete_word(const char *word, const char *description)
{
	char *safe_word = text_escape(word), *safe_description = text_escape(description);

	if (strcmp(safe_word, word) == 0)
		printf("%s%s%s\n", word, *description ? "\t" : "", safe_description);
	free(safe_word);
	free(safe_description);
}

static void offer_maps(void)
{
	struct tally_names list;

	puts("words");
	if (tally_list_maps(NULL, &list))
		return;
	for (size_t i = 0; i < list.count; i++)
		complete_word(list.names[i], "");
	tally_names_free(&list);
}

static void offer_programs_in(const char *path)
{
	DIR *directory = opendir(path);
	struct stat status;

	if (!directory)
		return;
	for (const struct dirent *entry; (entry = readdir(directory));)
		if (fstatat(dirfd(directory), entry->d_name, &status, 0) == 0 &&
		    S_ISREG(status.st_mode) && status.st_mode & (S_IXUSR | S_IXGRP | S_IXOTH))
			complete_word(entry->d_name, "");
	closedir(directory);
}

static void offer_programs(const char *word)
{
	char *list = xstrdup(strchr(word, '/') ? "" : getenv("PATH") ?: "");

	puts("files");
	for (char *rest = list; rest;)
		offer_programs_in(strsep(&rest, ":"));
	free(list);
}

static void offer_process(const char *comm_path)
{
	const char *digits = comm_path + strlen("/proc/");
	char *pid, *name;
	struct error error;
	struct stat status;
	size_t size;

	if (stat(comm_path, &status) || (geteuid() && status.st_uid != geteuid()) ||
	    file_read(comm_path, SIZE_MAX, &name, &size, &error))
		return;
	pid = xstrndup(digits, strcspn(digits, "/"));
	name[size ? size - 1 : 0] = '\0';
	complete_word(pid, name);
	free(pid);
	free(name);
}

static void offer_processes(void)
{
	glob_t found;

	if (glob("/proc/[0-9]*/comm", GLOB_NOSORT, NULL, &found) == 0)
		for (size_t i = 0; i < found.gl_pathc; i++)
			offer_process(found.gl_pathv[i]);
	globfree(&found);
}

/* What follows the option's name on its line of the help, for the caller to free. */
static char *help_after(const struct option *option)
{
	char *name = xasprintf(" --%s ", option->name);
	const char *line = strstr(cli_command->help, name);
	const char *rest = line ? line + strlen(name) : "";

	free(name);
	return xstrndup(rest, strcspn(rest, "\n"));
}

/* A command may take only some of them, as with formats. */
static void offer_choices(const char *help, const char *const *names, size_t count)
{
	for (size_t i = 0; i < count; i++)
		if (strstr(help, names[i]))
			complete_word(names[i], "");
}

static bool has_word(const char *text, size_t length, const char *word)
{
	return memmem(text, length, word, strlen(word));
}

/* The help's name for a value says what it is. */
static void offer_value(const struct option *option)
{
	static const char *const buses[] = { "system", "session" }, *const nowhere[] = { "none" };
	char *help = help_after(option);
	size_t length = strcspn(help, " ");

	if (has_word(help, length, "FILE") || has_word(help, length, "OUT"))
		puts("files");
	else
		puts(has_word(help, length, "DIR") ? "directories" : "words");

	if (has_word(help, length, "PID"))
		offer_processes();
	else if (has_word(help, length, "FORMAT"))
		offer_choices(help, format_names, FORMAT_COUNT);
	else if (has_word(help, length, "ORDER"))
		offer_choices(help, cli_orders, ARRAY_SIZE(cli_orders));
	else if (option->val == OPTION_WIDTH)
		offer_choices(help, cli_widths, ARRAY_SIZE(cli_widths));
	else if (has_word(help, length, "BUS"))
		offer_choices(help, buses, ARRAY_SIZE(buses));
	else if (has_word(help, length, "PORT"))
		offer_choices(help, nowhere, ARRAY_SIZE(nowhere));
	free(help);
}

static void offer_options(const struct option *longs)
{
	puts("words");
	for (; longs->name; longs++) {
		char *name = xasprintf("--%s", longs->name), *help = help_after(longs);
		const char *text = help + (longs->has_arg ? strcspn(help, " ") : 0);

		complete_word(name, text + strspn(text, " "));
		free(name);
		free(help);
	}
}

static const struct option *find_by_value(const struct option *longs, int value)
{
	while (longs->name && longs->val != value)
		longs++;
	return longs->name ? longs : NULL;
}

/* What the words before the last have settled. */
struct context {
	const struct option *wanting; /* the option whose value is being typed */
	int command;		      /* where a command line begins, or zero */
	int operands;
	bool options_ended, has_target, has_process;
};

static bool takes_command(const struct context *context)
{
	return cli_command->operands == OPERANDS_COMMAND ||
	       (cli_command->operands == OPERANDS_MAPS_OR_COMMAND &&
		(context->has_target || context->options_ended));
}

static struct context read_context(int last, char **argv, const char *shorts,
				   const struct option *longs)
{
	/* With '-', getopt gives each operand in its turn, as the option 1. */
	char *all = xasprintf("-:%s", shorts + (*shorts == '+'));
	struct context context = { 0 };
	int option;

	while (!context.command && (option = getopt_long(last, argv, all, longs, NULL)) != -1) {
		context.wanting = option == ':' ? find_by_value(longs, optopt) : NULL;
		context.has_target |= watch_needs_target(option);
		context.has_process |= option == 'p';
		context.operands += option == 1;
		if (option == 1 && takes_command(&context))
			context.command = optind - 1;
	}
	context.options_ended = !context.command && strcmp(argv[optind - 1], "--") == 0;
	if (context.options_ended && takes_command(&context))
		context.command = optind;
	free(all);
	return context;
}

static void offer_operand(const struct context *context, int last, const char *word)
{
	enum operands operands = cli_command->operands;
	bool takes_one = operands == OPERANDS_MAP || operands == OPERANDS_PROGRAM;

	if (operands == OPERANDS_NONE || context->has_process || (takes_one && context->operands))
		puts("words");
	else if (takes_command(context))
		printf("command %d\n", last + 1);
	else if (operands == OPERANDS_FILES)
		puts("files");
	else if (operands == OPERANDS_DIRECTORIES)
		puts("directories");
	else if (operands == OPERANDS_PROGRAM)
		offer_programs(word);
	else
		offer_maps();
}

static void offer_attached_value(const char *word, const struct option *longs)
{
	size_t length = strcspn(word, "=");

	while (longs->name && (strncmp(longs->name, word, length) != 0 || longs->name[length]))
		longs++;
	if (longs->name && longs->has_arg)
		offer_value(longs);
	else
		puts("words");
}

void complete_arguments(int argc, char **argv, const char *shorts, const struct option *longs)
{
	struct context context = read_context(argc - 1, argv, shorts, longs);
	const char *word = argv[argc - 1];

	if (context.command)
		printf("command %d\n", context.command + 1);
	else if (context.wanting)
		offer_value(context.wanting);
	else if (context.options_ended || word[0] != '-')
		offer_operand(&context, argc - 1, word);
	else if (word[1] == '-' && strchr(word, '='))
		offer_attached_value(word + 2, longs);
	else
		offer_options(longs);
}
