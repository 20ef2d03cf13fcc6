#include "cli/cli.h"
#include "cli/list_output.h"
#include "probe/elf/libraries.h"

static void parse_options(int argc, char **argv, struct cli_output *output)
{
	static const struct option options[] = {
		{ "output", required_argument, NULL, 'o' },
		{ "format", required_argument, NULL, OPTION_FORMAT },
		CLI_OPTIONS_END,
	};
	int option;

	while ((option = cli_next_option(argc, argv, "o:", options)) != -1)
		cli_output_option(output, option);
	if (optind == argc)
		cli_usage_error("name a program or library");
	if (argc - optind > 2)
		cli_usage_error("there are too many arguments; put the place in quotes");
	cli_need_table_or_json(output, "a listing");
}

static void warn_of_limits(const struct load_order *program)
{
	const struct module *main = program->modules.items[0].module;

	vector_each(fault, &program->faults)
		cli_warn("%s", *fault);
	if (main->is_static)
		cli_warn("%s is linked statically, so nothing in it can be counted", main->path);
}

static int explain_empty(const struct load_order *program, const struct rule_set *rules)
{
	struct error error;

	vector_each(rule, &rules->rules) {
		plan_explain_no_match(rule, program->modules.items, program->modules.count, &error);
		cli_fail("%s", error.text);
	}
	if (!rules->rules.count)
		return cli_fail("%s has no named functions and no markers",
				program->modules.items[0].module->path);
	return EXIT_FAILURE;
}

static int write_listings(struct cli_output *output, const struct listing *listings, size_t count)
{
	int status = cli_output_open(output, stdout);

	status = status ?: cli_output_begin(output);
	if (!status) {
		int err = list_write(output->writer.file, output->writer.format == FORMAT_JSON,
				     listings, count);

		status = err ? cli_fail("cannot write the listing: %s", strerror(-err)) : 0;
	}
	return cli_output_close(output) ?: status;
}

/* A module that cannot be read does not hide the others. */
static int list_program(const struct load_order *program, const struct rule_set *rules,
			struct cli_output *output)
{
	struct listing *listings = xcalloc(program->modules.count, sizeof(*listings));
	struct error error;
	size_t count = 0;
	int status = 0;

	vector_each(loaded, &program->modules) {
		struct listing *listing = &listings[count];
		int err = listing_make(listing, loaded, rules, &error);

		if (err)
			status = cli_fail("%s", error.text);
		if (!err && (listing->places.count || listing->lines.count))
			count++;
		else
			listing_free(listing);
	}
	if (count)
		status = write_listings(output, listings, count) ?: status;
	else if (!status)
		status = explain_empty(program, rules);
	while (count)
		listing_free(&listings[--count]);
	free(listings);
	return status;
}

static int run(int argc, char **argv)
{
	struct cli_output output = { 0 };
	struct rule_set rules = { 0 };
	struct load_order program;
	struct error error;
	int status;

	parse_options(argc, argv, &output);
	if (argv[optind + 1] && rule_set_add(&rules, argv[optind + 1], &error))
		cli_usage_error("%s", error.text);
	if (load_order_open(&program, argv[optind], &error)) {
		status = cli_fail("%s", error.text);
	} else {
		warn_of_limits(&program);
		status = list_program(&program, &rules, &output);
	}
	load_order_close(&program);
	rule_set_free(&rules);
	return status;
}

const struct command list_command = {
	.name = "list",
	.summary = "Show what can be counted in a program",
	.help = "Usage: tally list [OPTION]... FILE [PLACE]\n"
		"Show what can be counted in a program and its libraries, without running it.\n"
		"\n"
		"With no PLACE: every function, marker and tracepoint. With a glob: those that match.\n"
		"With the name of one, or a source file or line: its sites, variables and source lines.\n"
		"\n"
		"  -o, --output FILE    write to FILE, as JSON if its name ends in .json\n"
		"      --format FORMAT  table or json\n",
	.operands = OPERANDS_PROGRAM,
	.run = run,
};
