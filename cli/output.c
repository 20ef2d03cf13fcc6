#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/cli.h"

const char *const cli_orders[] = {
	[SNAPSHOT_BY_VALUE] = "value",
	[SNAPSHOT_BY_SUM] = "sum",
	[SNAPSHOT_BY_KEY] = "key",
	[SNAPSHOT_UNSORTED] = "none",
};

bool cli_output_option(struct cli_output *output, int option)
{
	switch (option) {
	case 'o':
		output->path = optarg;
		return true;
	case OPTION_FORMAT:
		output->writer.format = (enum format)cli_parse_choice("--format", optarg,
								      format_names, FORMAT_COUNT);
		output->format_chosen = true;
		return true;
	case OPTION_SORT:
		output->selection.order = (enum snapshot_order)cli_parse_choice(
			"--sort", optarg, cli_orders, ARRAY_SIZE(cli_orders));
		output->order_chosen = true;
		return true;
	case OPTION_LIMIT:
		output->selection.limit = cli_parse_number("--limit", optarg, 1, SIZE_MAX);
		return true;
	case OPTION_NON_ZERO:
		output->selection.non_zero = true;
		return true;
	default:
		return false;
	}
}

enum format cli_output_format(const struct cli_output *output)
{
	return output->path && !output->format_chosen ? format_of_path(output->path)
						      : output->writer.format;
}

void cli_need_table_or_json(const struct cli_output *output, const char *what)
{
	enum format format = cli_output_format(output);

	if (format != FORMAT_TABLE && format != FORMAT_JSON)
		cli_usage_error("%s is a table or JSON, not %s", what, format_names[format]);
}

static int fail_to_write(const struct cli_output *output, int number)
{
	return cli_fail("cannot write %s: %s", output->owns_file ? output->path : "the output",
			strerror(number));
}

static bool names_stream(const char *path, FILE *stream)
{
	struct stat named, actual;

	return stat(path, &named) == 0 && fstat(fileno(stream), &actual) == 0 &&
	       named.st_dev == actual.st_dev && named.st_ino == actual.st_ino;
}

/* Opening /dev/stderr anew would write over what others have put there. */
static FILE *standard_stream(const char *path)
{
	if (strcmp(path, "-") == 0 || names_stream(path, stdout))
		return stdout;
	return names_stream(path, stderr) ? stderr : NULL;
}

int cli_output_open(struct cli_output *output, FILE *standard)
{
	int descriptor;

	output->writer.format = cli_output_format(output);
	if (!output->order_chosen) {
		bool any_order =
			format_is_metrics(output->writer.format) && !output->selection.limit;

		output->selection.order = any_order ? SNAPSHOT_UNSORTED : SNAPSHOT_BY_VALUE;
	}
	output->writer.file = output->path ? standard_stream(output->path) : standard;
	if (output->writer.file)
		return 0;
	output->owns_file = true;
	descriptor = open(output->path, O_WRONLY | O_CREAT | O_CLOEXEC | O_NOCTTY, 0666);
	output->writer.file = descriptor < 0 ? NULL : fdopen(descriptor, "w");
	return output->writer.file ? 0 : fail_to_write(output, errno);
}

int cli_output_begin(struct cli_output *output)
{
	int descriptor = fileno(output->writer.file);
	struct stat status;

	if (!output->owns_file || output->emptied)
		return 0;
	output->emptied = true;
	if (fstat(descriptor, &status) || (S_ISREG(status.st_mode) && ftruncate(descriptor, 0)))
		return fail_to_write(output, errno);
	return 0;
}

int cli_output_write(struct cli_output *output, struct snapshot *snapshot)
{
	int err = cli_output_begin(output);

	if (err)
		return err;
	snapshot_select(snapshot, &output->selection);
	err = format_write(&output->writer, snapshot);
	return err ? fail_to_write(output, -err) : 0;
}

int cli_output_close(struct cli_output *output)
{
	FILE *file = output->writer.file;

	output->writer.file = NULL;
	return file && output->owns_file && fclose(file) ? fail_to_write(output, errno) : 0;
}

int cli_flush_stdout(void)
{
	if (fflush(stdout) || ferror(stdout))
		return cli_fail("cannot write the output: %s", strerror(errno));
	return 0;
}
