/*
 * Counting under rules in a target, as `stat`, `top` and `record` do:
 *
 *	watch_option() for each option, then watch_take_command()
 *	watch_prepare(), open the output, watch_start()
 *	while (watch_wait(deadline) != WATCH_OVER)
 *		watch_read(LEDGER_INTERVAL or LEDGER_SO_FAR)
 *	watch_read(LEDGER_FINAL)
 *	watch_check_rules(), watch_finish(), and watch_close() whatever has failed
 *
 * Those that give an int give 0, or print the cause and give the command's status for a failure.
 */
#pragma once

#include "agent/agent.h"
#include "agent/join/join.h"
#include "agent/launch.h"
#include "cli/cli.h"
#include "util/clock.h"

/* clang-format off */
#define WATCH_SHORT_OPTIONS "e:p:d:"
#define WATCH_OPTIONS \
	{ "event", required_argument, NULL, 'e' }, \
	{ "config", required_argument, NULL, OPTION_CONFIG }, \
	{ "pid", required_argument, NULL, 'p' }, \
	{ "duration", required_argument, NULL, 'd' }, \
	CLI_MAP_OPTIONS
#define WATCH_HELP \
	"  -e, --event RULE     what to count: [NAME=]PLACE [except GLOB]... [if EXPR]\n" \
	"                         [key \"TEMPLATE\"] [by [LABEL=]EXPR, ...]\n" \
	"                         [sum EXPR | hist EXPR | time [to PLACE]]\n" \
	"      --config FILE    the rules of a file, as 'tally load' reads it\n" \
	"  -p, --pid PID        join a running process and its descendants, until Ctrl-C\n" \
	"  -d, --duration TIME  stop after TIME, such as 10s; a command runs on to its end\n"
/* clang-format on */

/* Start with all zeroes. */
struct watch {
	/* From the command line. */
	struct rule_set rules; /* until watch_start() hands them to the agent */
	bool lacks_rules;      /* some of a session file were skipped */
	struct map_settings settings;
	uint64_t duration_ns; /* or zero */
	char **command;
	pid_t pid; /* in place of a command */

	bool has_target; /* from watch_next_option() */

	char *path; /* of the target's program */
	uint64_t start_ns;
	struct agent agent;

	/* Private. */
	VECTOR(char *) globs;
	struct launch launch;
	struct join join;
	uint64_t end_ns;
	bool has_ended;
	bool is_open;
};

/* Returns whether the option was one of WATCH_OPTIONS, whose argument is in optarg. */
bool watch_option(struct watch *watch, int option);

/* Whether the option is one of those that make no sense for named maps. */
static inline bool watch_needs_target(int option)
{
	return option == 'e' || option == 'p' || option == OPTION_CONFIG ||
	       option == OPTION_CAPACITY || option == OPTION_WIDTH || option == OPTION_SATURATE;
}

/* The words after the options, if any. Ends with a usage error unless there is one target. */
void watch_take_command(struct watch *watch, char **words);

/*
 * In place of those two, for a command that can read named maps instead: gives its own options, and
 * then -1. A word is a command after "--" or an option of rules, and else a glob. Without a target,
 * `maps` gets the globs and the directories of OPTION_DIR.
 */
int watch_next_option(struct watch *watch, struct named_maps *maps, int argc, char **argv,
		      const char *shorts, const struct option *longs);

/* Checks the target without touching it. With no rule, adds one for its imports. */
int watch_prepare(struct watch *watch);

/* From here on, signals such as SIGINT are dealt with by watch_wait(). */
int watch_start(struct watch *watch);

enum watch_event {
	WATCH_DEADLINE,
	WATCH_READABLE,
	WATCH_OVER, /* the target has ended, the duration has passed or the user has interrupted */
};

/* Serves the target meanwhile. The deadline may be CLOCK_NEVER, and the descriptor -1. */
enum watch_event watch_wait(struct watch *watch, uint64_t deadline_ns, int fd);

/* Fills an empty snapshot, which the caller frees. The final one has the remarks too. */
int watch_read(struct watch *watch, enum ledger_reading reading, struct snapshot *snapshot);

/* Fails if a rule has had nothing to count. */
int watch_check_rules(struct watch *watch);

/* Asks a command to end, with SIGTERM. Gives whether there was one still running. */
bool watch_terminate(struct watch *watch);

/* Waits for a command that is still running, and gives its exit status; else 0. */
int watch_finish(struct watch *watch);

void watch_close(struct watch *watch);
