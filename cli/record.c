/* tally record: samples named maps, or rules on a target, into a waveform. */
#include <malloc.h>
#include <unistd.h>

#include "agent/maps/sampler.h"
#include "cli/watch.h"
#include "timeline/recording.h"

#define DEFAULT_INTERVAL_NS (10 * NS_PER_MS)
#define FLUSH_INTERVAL_NS (100 * NS_PER_MS) /* the most that a killed recording loses */
#define KEPT_MEMORY (32 << 20)

struct record {
	const char *path;
	uint64_t interval_ns;
	struct cli_output caveats;
	struct watch watch;

	/* Without a target. */
	struct sampler sampler;
	struct launch interruptions;

	uint64_t start_ns;
	struct snapshot snapshot; /* the latest sample */
	struct recording recording;
};

static void take_option(struct record *record, int option)
{
	if (option == 'o')
		record->path = optarg;
	else if (option == 'I')
		record->interval_ns = cli_parse_duration("--interval", optarg);
	else
		cli_output_option(&record->caveats, option);
}

static void parse(struct record *record, int argc, char **argv)
{
	static const struct option options[] = {
		{ "output", required_argument, NULL, 'o' },
		{ "interval", required_argument, NULL, 'I' },
		{ "format", required_argument, NULL, OPTION_FORMAT },
		{ "dir", required_argument, NULL, OPTION_DIR },
		WATCH_OPTIONS,
		CLI_OPTIONS_END,
	};
	int option;

	while ((option = watch_next_option(&record->watch, &record->sampler.named, argc, argv,
					   "+o:I:" WATCH_SHORT_OPTIONS, options)) != -1)
		take_option(record, option);
	if (!record->path)
		cli_usage_error("no output file; give -o OUT.vcd, OUT.fst or OUT.svg");
	if (record->interval_ns < NS_PER_MS)
		cli_usage_error("--interval must be 1ms at least");
	cli_need_table_or_json(&record->caveats, "the report of what was lost");
}

static int start(struct record *record)
{
	struct watch *watch = &record->watch;
	struct error error;

	if (watch->has_target)
		return watch_start(watch);
	sampler_open(&record->sampler, cli_warn);
	launch_init(&record->interruptions);
	return launch_nothing(&record->interruptions, &error) ? cli_fail("%s", error.text) : 0;
}

/* Gives false if it is time for the last sample. */
static bool wait_until(struct record *record, uint64_t deadline_ns)
{
	uint64_t duration_ns = record->watch.duration_ns;
	uint64_t end_ns = duration_ns ? record->start_ns + duration_ns : CLOCK_NEVER;
	struct pollfd signals = { record->interruptions.signals, POLLIN, 0 };

	if (record->watch.has_target)
		return watch_wait(&record->watch, deadline_ns, -1) != WATCH_OVER;
	while (clock_poll(&signals, 1, clock_earliest(deadline_ns, end_ns)) != 0) {
		launch_update(&record->interruptions);
		if (record->interruptions.is_interrupted)
			return false;
	}
	return deadline_ns < end_ns;
}

/* What has been skipped or lost goes to standard error, in the words of a report. */
static void tell_caveats(struct record *record, struct snapshot *snapshot)
{
	struct cli_output *output = &record->caveats;

	while (snapshot->maps.count)
		snapshot_drop_last_map(snapshot);
	recording_note_caveats(&record->recording, snapshot);
	if (!snapshot->notes.list.count && !snapshot->skipped.list.count &&
	    !snapshot->unobserved.list.count)
		return;
	if (!cli_output_open(output, stderr))
		cli_output_write(output, snapshot);
	cli_output_close(output);
}

static int sample(struct record *record, uint64_t now_ns, bool is_last)
{
	struct snapshot *snapshot = &record->snapshot;
	int status = 0;

	if (record->watch.has_target) {
		snapshot_free(snapshot);
		status = watch_read(&record->watch, is_last ? LEDGER_FINAL : LEDGER_SO_FAR,
				    snapshot);
	} else {
		sampler_read(&record->sampler, snapshot);
	}
	if (status)
		return status;
	snapshot->elapsed_ns = now_ns - record->start_ns;
	recording_add(&record->recording, snapshot, is_last);
	if (is_last)
		tell_caveats(record, snapshot);
	return 0;
}

static int follow(struct record *record)
{
	struct waveform *waveform = record->recording.waveform;
	uint64_t now_ns = record->start_ns = clock_now_ns();
	uint64_t flush_ns = now_ns;
	bool is_last = false;
	int status;

	while (!(status = sample(record, now_ns, is_last)) && !is_last) {
		uint64_t next_ns = clock_next_tick(record->start_ns, record->interval_ns);

		/* After a late sample: a rate over a sliver of time would be a false peak. */
		if (next_ns - now_ns < record->interval_ns / 2)
			next_ns += record->interval_ns;
		if (record->recording.has_series && next_ns >= flush_ns) {
			waveform_flush(waveform);
			flush_ns = now_ns + FLUSH_INTERVAL_NS;
		}
		is_last = waveform_failed(waveform) || !wait_until(record, next_ns);
		now_ns = clock_now_ns();
	}
	return status;
}

static int check_sources(struct record *record)
{
	struct error error;

	if (record->watch.has_target)
		return watch_check_rules(&record->watch);
	return sampler_check(&record->sampler, &error) ? cli_fail("%s", error.text) : 0;
}

static int record_and_close(struct record *record)
{
	struct waveform *waveform = record->recording.waveform;
	struct error error;
	int failure, status;

	/* Only now, so that a command does not inherit it. */
	signal(SIGXFSZ, SIG_IGN);
	/* Each sample needs the memory of the last, which would otherwise be faulted in anew. */
	mallopt(M_MMAP_THRESHOLD, KEPT_MEMORY);
	mallopt(M_TRIM_THRESHOLD, KEPT_MEMORY);
	if (!record->watch.command && !record->watch.duration_ns && isatty(STDERR_FILENO))
		cli_warn("recording to %s; Ctrl-C ends it", record->path);
	failure = follow(record);
	failure = check_sources(record) ?: failure;
	if (failure && !record->recording.has_series)
		waveform_abandon(waveform);
	else if (waveform_close(waveform, &error))
		failure = cli_fail("%s", error.text);
	status = record->watch.has_target ? watch_finish(&record->watch) : 0;
	return failure ?: status;
}

static int run(int argc, char **argv)
{
	struct record record = { .interval_ns = DEFAULT_INTERVAL_NS, .interruptions.signals = -1 };
	struct error error;
	int status;

	parse(&record, argc, argv);
	status = record.watch.has_target ? watch_prepare(&record.watch) : 0;
	if (!status && waveform_open(record.path, &record.recording.waveform, &error))
		status = cli_fail("%s", error.text);
	status = status ?: start(&record);
	if (!status)
		status = record_and_close(&record);
	else if (record.recording.waveform)
		waveform_abandon(record.recording.waveform);
	snapshot_free(&record.snapshot);
	recording_free(&record.recording);
	sampler_close(&record.sampler);
	launch_close(&record.interruptions);
	watch_close(&record.watch);
	return status;
}

static const struct command record_command = {
	.name = "record",
	.help = "Usage: tally record -o OUT [OPTION]... [MAP-GLOB]...\n"
		"       tally record -o OUT [-e RULE]... [OPTION]... -- COMMAND [ARGUMENT]...\n"
		"       tally record -o OUT [-e RULE]... [OPTION]... -p PID\n"
		"Record totals, rates, gauges and percentiles over time: of the maps in $TALLY_DIR,\n"
		"until Ctrl-C, or of rules on a command or a process.\n\n"
		"  -o, --output OUT     X.vcd or X.fst, with X.gtkw for GTKWave; or a picture, X.svg\n"
		"  -I, --interval TIME  time between samples, from 1ms (default 10ms)\n"
		"      --dir [NAME=]DIR read this directory too; its maps are called MAP@NAME\n"
		"      --format FORMAT  of what was skipped or lost, on standard error: table or json\n" WATCH_HELP
			CLI_MAP_HELP "\nExamples:\n"
		"  tally record -o run.vcd -e 'malloc hist arg0' -- ./server && gtkwave run.gtkw\n"
		"  tally record -o load.svg -d 1m 'http_*'\n",
	.operands = OPERANDS_MAPS_OR_COMMAND,
	.run = run,
};

int main(int argc, char **argv)
{
	return cli_run(&record_command, argc, argv);
}
