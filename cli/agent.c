/* `tally agent`, a program of its own: the daemon, and the modules through which it is reached. */
#include <event2/event.h>

#include "agent/daemon/control.h"
#include "agent/daemon/daemon.h"
#include "agent/http/server.h"
#include "agent/systemd/bus.h"
#include "agent/systemd/notify.h"
#include "cli/cli.h"
#include "util/clock.h"

#define DEFAULT_CHECKPOINT_NS (30 * NS_PER_SECOND)

enum {
	OPTION_LISTEN = OPTION_OWN,
	OPTION_HIDE_IDLE,
	OPTION_DBUS,
	OPTION_LTTNG,
	OPTION_STATE_DIR,
	OPTION_CHECKPOINT,
};

static void check_sources(const struct daemon_options *options)
{
	struct named_maps maps = { 0 };

	vector_each(source, &options->sources)
		cli_add_directory(&maps, *source);
	cli_add_own_directory(&maps);
	named_maps_free(&maps);
}

static void take_option(struct daemon_options *options, int option)
{
	switch (option) {
	case OPTION_LISTEN:
		options->listen = optarg;
		break;
	case OPTION_HIDE_IDLE:
		options->hide_idle_ns = cli_parse_duration("--hide-idle", optarg);
		break;
	case OPTION_DBUS:
		options->bus = optarg;
		break;
	case OPTION_LTTNG:
		options->serves_lttng = true;
		break;
	case OPTION_CONFIG:
		options->config = optarg;
		break;
	case OPTION_DIR:
		vector_push(&options->sources, optarg);
		break;
	case OPTION_STATE_DIR:
		options->state_dir = optarg;
		break;
	default:
		options->checkpoint_ns = cli_parse_duration("--checkpoint", optarg);
	}
}

static void parse(int argc, char **argv, struct daemon_options *options)
{
	static const struct option longs[] = {
		{ "listen", required_argument, NULL, OPTION_LISTEN },
		{ "hide-idle", required_argument, NULL, OPTION_HIDE_IDLE },
		{ "dbus", required_argument, NULL, OPTION_DBUS },
		{ "lttng", no_argument, NULL, OPTION_LTTNG },
		{ "config", required_argument, NULL, OPTION_CONFIG },
		{ "dir", required_argument, NULL, OPTION_DIR },
		{ "state-dir", required_argument, NULL, OPTION_STATE_DIR },
		{ "checkpoint", required_argument, NULL, OPTION_CHECKPOINT },
		CLI_OPTIONS_END,
	};

	for (int option; (option = cli_next_option(argc, argv, "", longs)) != -1;)
		take_option(options, option);
	if (optind < argc)
		cli_usage_error("agent takes no '%s'; a file of rules follows --config",
				argv[optind]);
	if (options->checkpoint_ns && !options->state_dir)
		cli_usage_error("--checkpoint needs --state-dir");
	if (options->checkpoint_ns && options->checkpoint_ns < NS_PER_MS)
		cli_usage_error("--checkpoint: the shortest time is 1ms");
	options->checkpoint_ns = options->checkpoint_ns ?: DEFAULT_CHECKPOINT_NS;
	check_sources(options);
}

static void run_until_stopped(struct daemon *daemon)
{
	struct event *watchdog = notify_watchdog(daemon->base);

	daemon_log("the agent for %s is ready", daemon->directory);
	notify_ready();
	daemon_run(daemon);
	notify_stopping();
	if (watchdog)
		event_free(watchdog);
}

static int serve(struct daemon *daemon, struct error *error)
{
	struct open_maps *maps = open_maps_new(daemon->base);
	struct control *control = NULL;
	struct http_server *http = NULL;
	struct bus *bus = NULL;
	int err = control_start(daemon, &control, error);

	if (!err)
		err = http_start(daemon, maps, &http, error);
	if (!err)
		err = bus_start(daemon, maps, &bus, error);
	if (!err)
		run_until_stopped(daemon);
	bus_stop(bus);
	http_stop(http);
	control_stop(control);
	open_maps_free(maps);
	return err;
}

static int run(int argc, char **argv)
{
	struct daemon_options options = { 0 };
	struct daemon daemon;
	struct error error;
	int status = 0;

	parse(argc, argv, &options);
	if (daemon_open(&daemon, &options, &error) || serve(&daemon, &error))
		status = cli_fail("%s", error.text);
	if (daemon_close(&daemon))
		status = EXIT_FAILURE;
	vector_free(&options.sources);
	return status;
}

static const struct command agent_command = {
	.name = "agent",
	.help = "Usage: tally agent [OPTION]...\n"
		"Keep rules and have the programs under 'tally run' count for them, until SIGTERM.\n"
		"Programs go on counting without it, and the next agent takes up the same rules.\n\n"
		"      --listen HOST:PORT  serve /metrics there (default " HTTP_DEFAULT_ADDRESS
		"), or 'none'\n"
		"      --dir [NAME=]DIR    export this directory's maps too, under a 'source' label\n"
		"      --hide-idle TIME    leave out series that have not changed for so long\n"
		"      --dbus BUS          join a D-Bus: system, session, or an address\n"
		"      --lttng             count LTTng-UST 2.16 programs too, with no preload\n"
		"      --config FILE       take the rules from FILE, and again at SIGHUP\n"
		"      --state-dir DIR     keep totals and rules in DIR, to outlast a reboot\n"
		"      --checkpoint TIME   how often (default 30s), and also at exit\n",
	.run = run,
};

int main(int argc, char **argv)
{
	return cli_run(&agent_command, argc, argv);
}
