#include "cli/cli.h"
#include "report/compare.h"
#include "report/reader.h"

#define EXIT_GREW 3

/* The threshold is a whole number of these, so that growth of exactly 0.1% is not above 0.1%. */
#define BILLION 1000000000

enum {
	OPTION_FAIL_ABOVE = OPTION_OWN,
};

struct threshold {
	const char *text; /* NULL if there is none */
	wide_int billionths;
};

static struct threshold parse_threshold(const char *text)
{
	long double percent;
	const char *unit = cli_scan_decimal(text, &percent);

	if (!unit || (strcmp(unit, "%") != 0 && (*unit || percent != 0)) || percent > 1e9L)
		cli_usage_error("--fail-above: '%s' is not a percentage such as 10%%", text);
	return (struct threshold){ text, (wide_int)(percent / 100 * BILLION + 0.5L) };
}

/* A value out of its range could have grown by any amount. */
static bool grew_too_much(const struct series *change, const struct threshold *threshold)
{
	wide_int before = series_detail(change)->before;

	return change->flags & SERIES_OVERFLOW ||
	       change->value * BILLION > threshold->billionths * (before < 0 ? -before : before);
}

static char *name_culprit(const struct snapshot_map *map, const struct series *series, size_t count,
			  const struct threshold *threshold)
{
	struct buffer key = { 0 };
	char *text;

	series_join_key(&key, series, " ");
	text = xasprintf("%zu series grew by more than %s%s %s%s%s", count, threshold->text,
			 count > 1 ? ", among them" : ":", map->name, series->key_size ? " " : "",
			 key.bytes);
	free(key.bytes);
	return text;
}

/*
 * Gives the reason to fail, or NULL. Elapsed times differ from run to run, so only how often
 * something was timed is judged.
 */
static char *judge(const struct snapshot *changes, const struct threshold *threshold)
{
	const struct snapshot_map *worst_map = NULL;
	const struct series *worst = NULL;
	size_t count = 0;

	vector_each(map, &changes->maps) {
		if ((*map)->dropped)
			return xasprintf(
				"%s dropped more than before, so any series may have grown",
				(*map)->name);
		vector_each(series, &(*map)->series) {
			if ((*map)->unit == SNAPSHOT_NANOSECONDS ||
			    !grew_too_much(series, threshold))
				continue;
			count++;
			if (!worst || series->value > worst->value) {
				worst_map = *map;
				worst = series;
			}
		}
	}
	return worst ? name_culprit(worst_map, worst, count, threshold) : NULL;
}

static int report(struct cli_output *output, struct snapshot *changes,
		  const struct threshold *threshold)
{
	int status = cli_output_open(output, stdout);
	char *verdict;

	if (status)
		return status;
	/* Before --limit hides any series. */
	verdict = threshold->text ? judge(changes, threshold) : NULL;
	status = cli_output_write(output, changes);
	status = cli_output_close(output) ?: status;
	if (verdict && !status) {
		cli_warn("%s", verdict);
		status = EXIT_GREW;
	}
	free(verdict);
	return status;
}

static int run(int argc, char **argv)
{
	static const struct option options[] = {
		{ "fail-above", required_argument, NULL, OPTION_FAIL_ABOVE },
		CLI_OUTPUT_OPTIONS,
		CLI_OPTIONS_END,
	};
	struct snapshot before = { 0 }, after = { 0 }, changes = { 0 };
	struct threshold threshold = { 0 };
	struct cli_output output = { 0 };
	struct error error;
	int status;

	for (int option; (option = cli_next_option(argc, argv, "o:", options)) != -1;)
		if (!cli_output_option(&output, option))
			threshold = parse_threshold(optarg);
	if (argc - optind != 2)
		cli_usage_error("diff compares two reports, and got %d", argc - optind);

	if (report_read(&before, argv[optind], &error) ||
	    report_read(&after, argv[optind + 1], &error) ||
	    snapshot_compare(&changes, &before, &after, &error))
		status = cli_fail("%s", error.text);
	else
		status = report(&output, &changes, &threshold);
	snapshot_free(&changes);
	snapshot_free(&after);
	snapshot_free(&before);
	return status;
}

const struct command diff_command = {
	.name = "diff",
	.summary = "Show what changed between two JSON reports",
	.help = "Usage: tally diff [OPTION]... BEFORE.json AFTER.json\n"
		"Show the series that changed between two reports, largest change first.\n\n"
		"      --fail-above N%  exit with 3 if a series grew by more than that\n" CLI_OUTPUT_HELP,
	.operands = OPERANDS_FILES,
	.run = run,
};
