/* `tally timeline`, a program of its own: libbabeltrace2 brings GLib with it. */
#include "timeline/timeline.h"

#include <errno.h>
#include <signal.h>

#include "cli/cli.h"
#include "util/clock.h"
#include "util/file.h"

#define TABLE_ROWS 20

enum {
	OPTION_LONG_IRQ = OPTION_OWN,
	OPTION_LONG_SOFTIRQ,
	OPTION_PERIODIC,
	OPTION_JITTER,
	OPTION_LOAD_WINDOW,
	OPTION_SYMBOLS,
	OPTION_WARNINGS,
};

struct request {
	const char *directory, *path;
	VECTOR(char *) symbol_files;
	struct timeline_options options;
	struct cli_output output;
};

static struct periodic parse_periodic(char *text)
{
	char *period = strrchr(text, '=');

	if (period)
		*period++ = '\0';
	if (!*text)
		cli_usage_error("--periodic needs the number or name of an irq");
	return (struct periodic){ text, period ? cli_parse_duration("--periodic", period) : 0,
				  false };
}

static void take_option(struct request *request, int option)
{
	struct timeline_options *options = &request->options;

	switch (option) {
	case 'o':
		request->path = optarg;
		break;
	case OPTION_LONG_IRQ:
		options->long_irq_ns = cli_parse_duration("--long-irq", optarg);
		break;
	case OPTION_LONG_SOFTIRQ:
		options->long_softirq_ns = cli_parse_duration("--long-softirq", optarg);
		break;
	case OPTION_PERIODIC:
		vector_push(&options->periodic, parse_periodic(optarg));
		break;
	case OPTION_JITTER:
		options->jitter_ns = cli_parse_duration("--jitter", optarg);
		break;
	case OPTION_LOAD_WINDOW:
		options->load_window_ns = cli_parse_duration("--load-window", optarg);
		break;
	case OPTION_SYMBOLS:
		vector_push(&request->symbol_files, optarg);
		break;
	case OPTION_WARNINGS:
		options->warning_limit = cli_parse_number("--warnings", optarg, 0, UINT64_MAX);
		break;
	default:
		cli_output_option(&request->output, option);
	}
}

static void parse(int argc, char **argv, struct request *request)
{
	static const struct option longs[] = {
		{ "long-irq", required_argument, NULL, OPTION_LONG_IRQ },
		{ "long-softirq", required_argument, NULL, OPTION_LONG_SOFTIRQ },
		{ "periodic", required_argument, NULL, OPTION_PERIODIC },
		{ "jitter", required_argument, NULL, OPTION_JITTER },
		{ "load-window", required_argument, NULL, OPTION_LOAD_WINDOW },
		{ "symbols", required_argument, NULL, OPTION_SYMBOLS },
		{ "warnings", required_argument, NULL, OPTION_WARNINGS },
		CLI_OUTPUT_OPTIONS,
		CLI_OPTIONS_END,
	};

	for (int option; (option = cli_next_option(argc, argv, "o:", longs)) != -1;)
		take_option(request, option);
	if (argc - optind != 1)
		cli_usage_error("timeline takes one directory of traces");
	if (!request->path)
		cli_usage_error("timeline needs a file for the waveforms, as in -o trace.vcd");
	request->directory = argv[optind];
	if (!request->output.selection.limit && cli_output_format(&request->output) == FORMAT_TABLE)
		request->output.selection.limit = TABLE_ROWS;
}

/* FILE, or FILE@0xOFFSET. */
static int add_symbols(struct symbols *symbols, char *text, struct error *error)
{
	char *at = strrchr(text, '@'), *end;
	uint64_t offset = 0;

	if (at && strncmp(at, "@0x", 3) == 0) {
		errno = 0;
		offset = strtoull(at + 1, &end, 16);
		if (*end || errno)
			cli_usage_error("--symbols: '%s' is not a hexadecimal offset of 64 bits",
					at + 1);
		*at = '\0';
	}
	return symbols_add(symbols, text, offset, error);
}

static int draw(struct request *request, struct trace *trace)
{
	struct snapshot snapshot = { 0 };
	struct waveform *waveform;
	struct error error;
	int err, status = 0;

	if (waveform_open(request->path, &waveform, &error))
		return cli_fail("%s", error.text);
	err = timeline_draw(trace, &request->options, waveform, &snapshot, &error);
	if (err)
		status = cli_fail("%s", error.text);
	if (err == -ENODATA)
		waveform_abandon(waveform);
	else if (waveform_close(waveform, &error))
		status = cli_fail("%s", error.text);
	status = status ?: cli_output_open(&request->output, stdout)
		?: cli_output_write(&request->output, &snapshot);
	snapshot_free(&snapshot);
	vector_each(periodic, &request->options.periodic)
		if (!status && !periodic->found)
			status = cli_fail("--periodic: the trace has no irq or softirq '%s'",
					  periodic->handler);
	return status;
}

static int run(int argc, char **argv)
{
	struct request request = { .options = {
					   .long_irq_ns = 100 * NS_PER_US,
					   .long_softirq_ns = 700 * NS_PER_US,
					   .jitter_ns = 100 * NS_PER_US,
					   .load_window_ns = 10 * NS_PER_MS,
					   .warning_limit = 10,
					   .warn = cli_warn,
				   } };
	struct trace *trace;
	struct error error;
	int err = 0, status;

	parse(argc, argv, &request);
	/* Every stream is an open file, and a large machine has many. */
	file_raise_limit();
	signal(SIGXFSZ, SIG_IGN);
	vector_each(file, &request.symbol_files)
		err = err ?: add_symbols(&request.options.symbols, *file, &error);
	if (err || trace_open(request.directory, &trace, &error)) {
		status = cli_fail("%s", error.text);
	} else {
		status = draw(&request, trace);
		trace_close(trace);
	}
	symbols_free(&request.options.symbols);
	vector_free(&request.options.periodic);
	vector_free(&request.symbol_files);
	return status;
}

static const struct command timeline_command = {
	.name = "timeline",
	.help = "Usage: tally timeline TRACE-DIR -o OUT [OPTION]...\n"
		"Draw the CTF traces of LTTng or perf under TRACE-DIR as waveforms, report what looks\n"
		"wrong in them, and print their statistics.\n\n"
		"  -o, --output OUT          the waveforms: .vcd, .fst or .svg\n"
		"      --symbols FILE[@0xN]  name addresses from an ELF file or kallsyms, moved by N\n"
		"      --load-window TIME    average the load of CPUs over so long (default 10ms)\n"
		"      --long-irq TIME       report irqs that take longer (default 100us)\n"
		"      --long-softirq TIME   report softirqs that take longer (default 700us)\n"
		"      --periodic IRQ[=TIME] this irq, by number or name, should come at a steady rate\n"
		"      --jitter TIME         report it when it is further off (default 100us)\n"
		"      --warnings N          print N diagnostics of each kind (default 10)\n"
		"      --format FORMAT       table, json, csv, prometheus, openmetrics or sql\n"
		"      --sort ORDER          value (largest first; the default), sum, key or none\n"
		"      --limit N             only the first N series of each map (in a table, 20)\n"
		"      --non-zero            leave out series that are zero\n",
	.operands = OPERANDS_DIRECTORIES,
	.run = run,
};

int main(int argc, char **argv)
{
	return cli_run(&timeline_command, argc, argv);
}
