#include <signal.h>

#include "agent/maps/named_maps.h"
#include "cli/cli.h"
#include "libcounter/maps.h"

enum {
	OPTION_PER_CPU = OPTION_OWN,
	OPTION_PER_NODE,
	OPTION_RESET,
	OPTION_INFO,
};

static void take_option(struct named_maps *maps, int option)
{
	struct collect_options *options = &maps->options;
	enum collect_split split = option == OPTION_PER_CPU ? COLLECT_PER_CPU : COLLECT_PER_NODE;

	switch (option) {
	case OPTION_PER_CPU:
	case OPTION_PER_NODE:
		if (options->split != COLLECT_SUMMED && options->split != split)
			cli_usage_error("choose one of --per-cpu and --per-node");
		options->split = split;
		break;
	case OPTION_RESET:
		options->how = TALLY_READ_RESET;
		break;
	case OPTION_INFO:
		options->info_only = true;
		break;
	default:
		cli_add_directory(maps, optarg);
	}
}

static void parse(int argc, char **argv, struct named_maps *maps, struct cli_output *output)
{
	static const struct option options[] = {
		{ "per-cpu", no_argument, NULL, OPTION_PER_CPU },
		{ "per-node", no_argument, NULL, OPTION_PER_NODE },
		{ "reset", no_argument, NULL, OPTION_RESET },
		{ "info", no_argument, NULL, OPTION_INFO },
		{ "dir", required_argument, NULL, OPTION_DIR },
		CLI_OUTPUT_OPTIONS,
		CLI_OPTIONS_END,
	};

	for (int option; (option = cli_next_option(argc, argv, "o:", options)) != -1;)
		if (!cli_output_option(output, option))
			take_option(maps, option);
	cli_add_own_directory(maps);
	maps->patterns = argv + optind;
	maps->pattern_count = (size_t)(argc - optind);

	if (maps->options.how && (output->selection.limit || maps->options.info_only))
		cli_usage_error("--reset with %s would throw away counts that are not shown",
				maps->options.info_only ? "--info" : "--limit");
	if (format_is_metrics(cli_output_format(output))) {
		if (maps->options.how)
			cli_usage_error("--reset does not go with %s, whose counters never fall",
					format_names[cli_output_format(output)]);
		maps->options.how = TALLY_READ_TOTAL;
	}
}

/* The maps whose reset is to be taken back if we end before the output is written. */
static const struct named_maps *volatile unsaved;

static void undo_reset(void)
{
	sigset_t all, mask;

	if (!unsaved)
		return;
	/* A signal that ended us halfway through would lose the cell in hand. */
	sigfillset(&all);
	sigprocmask(SIG_BLOCK, &all, &mask);
	named_maps_undo_reset(unsaved);
	sigprocmask(SIG_SETMASK, &mask, NULL);
}

static void undo_and_die(int number)
{
	undo_reset();
	signal(number, SIG_DFL);
	raise(number);
}

static void read_and_reset(struct named_maps *maps, struct snapshot *snapshot)
{
	static const int endings[] = {
		SIGHUP, SIGINT, SIGQUIT, SIGPIPE, SIGALRM, SIGTERM, SIGXFSZ
	};
	struct sigaction action = { .sa_handler = undo_and_die }, earlier;
	sigset_t mask;

	for (size_t i = 0; i < ARRAY_SIZE(endings); i++)
		sigaddset(&action.sa_mask, endings[i]);
	sigprocmask(SIG_BLOCK, &action.sa_mask, &mask);
	for (size_t i = 0; i < ARRAY_SIZE(endings); i++)
		if (sigaction(endings[i], NULL, &earlier) == 0 && earlier.sa_handler != SIG_IGN)
			sigaction(endings[i], &action, NULL);
	/* Running out of memory exits. */
	atexit(undo_reset);
	unsaved = maps;
	named_maps_read(maps, snapshot);
	sigprocmask(SIG_SETMASK, &mask, NULL);
}

static void explain_gaps(const struct named_maps *maps, const struct cli_output *output,
			 struct snapshot *snapshot)
{
	bool only_own = maps->sources.count == 1 && !maps->sources.items->directory;

	if (!snapshot->maps.count && !maps->faults.count)
		cli_warn("there are no maps in %s",
			 only_own ? tally_own_directory() : "these directories");
	/* Whoever reads a table on the screen sees standard error too. */
	if (output->writer.format != FORMAT_TABLE || output->owns_file)
		vector_each(fault, &maps->faults)
			snapshot_note(snapshot, "", *fault);
}

static int show(struct named_maps *maps, struct cli_output *output)
{
	struct snapshot snapshot = { 0 };
	int status;

	if (maps->options.how & TALLY_READ_RESET)
		read_and_reset(maps, &snapshot);
	else
		named_maps_read(maps, &snapshot);
	explain_gaps(maps, output, &snapshot);
	status = cli_output_write(output, &snapshot);
	status = cli_output_close(output) ?: status;
	if (status)
		undo_reset();
	unsaved = NULL;
	vector_each(fault, &maps->faults)
		status = cli_fail("%s", *fault);
	snapshot_free(&snapshot);
	return status;
}

static int run(int argc, char **argv)
{
	struct cli_output output = { 0 };
	struct named_maps maps = { 0 };
	int status;

	parse(argc, argv, &maps, &output);
	status = cli_output_open(&output, stdout) ?: show(&maps, &output);
	named_maps_free(&maps);
	return status;
}

const struct command show_command = {
	.name = "show",
	.summary = "Print the values of named maps",
	.help = "Usage: tally show [OPTION]... [MAP-GLOB]...\n"
		"Print the values of the maps in $TALLY_DIR: all, or those that match.\n\n"
		"      --per-cpu        split counters by CPU\n"
		"      --per-node       split counters by NUMA node\n"
		"      --reset          start again from zero, losing nothing in between\n"
		"      --info           print each map's bytes, keys, capacity and drops\n"
		"      --dir [NAME=]DIR read this directory too, under a 'source' label\n" CLI_OUTPUT_HELP,
	.operands = OPERANDS_MAPS,
	.run = run,
};
