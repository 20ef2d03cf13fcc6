/* What the subcommands of `tally` share. */
#pragma once

#include <getopt.h>
#include <stdbool.h>
#include <stdint.h>
#include <tally/tally.h>

#include "agent/maps/named_maps.h"
#include "probe/rule/rule.h"
#include "report/format/format.h"

#define EXIT_USAGE 2
#define EXIT_WRAPPER 125 /* any failure of ours, in a command that passes on another's status */

/* What a command takes beside its options, for the shells to complete. */
enum operands {
	OPERANDS_NONE,
	OPERANDS_FILES,
	OPERANDS_DIRECTORIES,
	OPERANDS_PROGRAM, /* a file, or a command on $PATH */
	OPERANDS_MAP,
	OPERANDS_MAPS,
	OPERANDS_COMMAND,
	OPERANDS_MAPS_OR_COMMAND /* the command after a rule, or after "--" */
};

/*
 * A subcommand's file defines one of these; it is declared below and listed in main.c.
 *
 * Every library slows the start of every command. So a subcommand that needs some of its own is a
 * program, tally-NAME in pkglibexec_PROGRAMS, whose main() calls cli_run(). main.c then lists only
 * its name and summary.
 */
struct command {
	const char *name;
	const char *summary;
	const char *help; /* all that --help prints, from "Usage: " on */
	bool wraps;	  /* fails with EXIT_WRAPPER, after a wrong call too */
	enum operands operands;
	int (*run)(int argc, char **argv); /* argv[0] is its name; returns the exit status */
};

extern const struct command stat_command, run_command;
extern const struct command show_command;
extern const struct command add_command;
extern const struct command clear_command;
extern const struct command rm_command;
extern const struct command diff_command;
extern const struct command list_command;
extern const struct command enable_command;
extern const struct command disable_command;
extern const struct command status_command;
extern const struct command save_command;
extern const struct command load_command;

/* The one that is running, if any. */
extern const struct command *cli_command;

/* Runs the command and flushes standard output. Returns the exit status. */
int cli_run(const struct command *command, int argc, char **argv);

/*
 * Messages go to standard error as "tally: ...". They may span lines; other control characters
 * are escaped. cli_fail() returns the command's status for a failure; cli_usage_error() exits.
 */
void cli_warn(const char *format, ...) __attribute__((format(printf, 1, 2)));
int cli_fail(const char *format, ...) __attribute__((format(printf, 1, 2)));
_Noreturn void cli_usage_error(const char *format, ...) __attribute__((format(printf, 1, 2)));

/*
 * getopt_long() that deals with --help, completion, unknown options and missing arguments by
 * itself. `shorts` may begin with '+', to stop at the first word that is no option. `longs` ends
 * with CLI_OPTIONS_END.
 */
int cli_next_option(int argc, char **argv, const char *shorts, const struct option *longs);

enum {
	OPTION_FORMAT = 256,
	OPTION_SORT,
	OPTION_LIMIT,
	OPTION_NON_ZERO,
	OPTION_CAPACITY,
	OPTION_WIDTH,
	OPTION_SATURATE,
	OPTION_CONFIG,
	OPTION_DIR,
	OPTION_OWN, /* the first value for a command's own long options */
};

/* clang-format off */
#define CLI_OPTIONS_END { "help", no_argument, NULL, 'h' }, { 0 }

/* Add "o:" to the short options. */
#define CLI_OUTPUT_OPTIONS \
	{ "output", required_argument, NULL, 'o' }, \
	{ "format", required_argument, NULL, OPTION_FORMAT }, \
	{ "sort", required_argument, NULL, OPTION_SORT }, \
	{ "limit", required_argument, NULL, OPTION_LIMIT }, \
	{ "non-zero", no_argument, NULL, OPTION_NON_ZERO }
#define CLI_OUTPUT_HELP \
	"  -o, --output FILE    write to FILE, in the format that its extension implies\n" \
	"      --format FORMAT  table, json, csv, prometheus, openmetrics or sql\n" \
	"      --sort ORDER     value (largest first; the default), sum, key or none\n" \
	"      --limit N        only the first N series of each map\n" \
	"      --non-zero       leave out series that are zero\n"

#define CLI_MAP_OPTIONS \
	{ "capacity", required_argument, NULL, OPTION_CAPACITY }, \
	{ "width", required_argument, NULL, OPTION_WIDTH }, \
	{ "saturate", no_argument, NULL, OPTION_SATURATE }
#define CLI_MAP_HELP \
	"      --capacity N     room for N keys in a map (default 1000000)\n" \
	"      --width 32|64    bits in a value (default 64)\n" \
	"      --saturate       stop at the end of the range instead of wrapping\n"
/* clang-format on */

/* The values of --sort and --width. */
extern const char *const cli_orders[4], *const cli_widths[2];

/* These take all of `text` or end with a usage error that names `what`, such as "--limit". */
uint64_t cli_parse_number(const char *what, const char *text, uint64_t least, uint64_t most);

/* Nanoseconds, above zero, from 250ms, 1.5s, 10m and the like. A bare number is seconds. */
uint64_t cli_parse_duration(const char *what, const char *text);

/* The position of `text` among the names. */
size_t cli_parse_choice(const char *what, const char *text, const char *const *names, size_t count);

/* Reads digits with an optional point. Returns what follows them, or NULL if there are none. */
const char *cli_scan_decimal(const char *text, long double *number);

/* Returns whether the option was one of CLI_MAP_OPTIONS, whose argument is in optarg. */
bool cli_map_option(struct map_settings *settings, int option);

struct tally_options cli_map_options(const struct map_settings *settings);

/* The value of each --dir, and then the user's own directory. These end with a usage error. */
void cli_add_directory(struct named_maps *maps, const char *text);
void cli_add_own_directory(struct named_maps *maps);

/* Where and how snapshots are written. Start with all zeroes; set writer.stream for intervals. */
struct cli_output {
	const char *path;
	struct format_writer writer;
	struct snapshot_selection selection;
	bool format_chosen, order_chosen;
	bool owns_file, emptied;
};

/* Returns whether the option was one of CLI_OUTPUT_OPTIONS, whose argument is in optarg. */
bool cli_output_option(struct cli_output *output, int option);

enum format cli_output_format(const struct cli_output *output);

/* Ends with a usage error about `what`, such as "a listing", if the format is another. */
void cli_need_table_or_json(const struct cli_output *output, const char *what);

/*
 * Each of these returns 0, or prints the cause and returns the command's status for a failure.
 * Open early: `standard` is for when there is no -o, and a file keeps its old contents until the
 * first write. Writing applies --sort, --limit and --non-zero to the snapshot, and flushes.
 */
int cli_output_open(struct cli_output *output, FILE *standard);
int cli_output_write(struct cli_output *output, struct snapshot *snapshot);
int cli_output_close(struct cli_output *output);

/* For a command that writes to writer.file by itself: empties the file. */
int cli_output_begin(struct cli_output *output);

/* cli_run() calls this after a command that succeeded, so printing to stdout needs no checks. */
int cli_flush_stdout(void);
