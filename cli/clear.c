/* `clear` and `rm`, which differ only in what they do to each map. */
#include <errno.h>

#include "agent/daemon/request.h"
#include "agent/maps/named_maps.h"
#include "cli/cli.h"
#include "libcounter/maps.h"

static int for_each_map(int argc, char **argv, int (*act)(const char *name))
{
	static const struct option options[] = { CLI_OPTIONS_END };
	struct error error;
	int status = 0;

	cli_next_option(argc, argv, "", options);
	if (optind == argc)
		cli_usage_error("%s needs the name of a map", argv[0]);
	for (int i = optind; i < argc; i++) {
		int err = act(argv[i]);

		if (err) {
			named_map_error(&error, argv[i], err);
			status = cli_fail("%s", error.text);
		}
	}
	return status;
}

static int clear_map(const char *name)
{
	struct tally_map *map;
	int err = tally_map_find(NULL, name, &map);

	if (err)
		return err;
	err = tally_map_clear(map);
	tally_map_release(map);
	return err;
}

static int run_clear(int argc, char **argv)
{
	return for_each_map(argc, argv, clear_map);
}

static int run_rm(int argc, char **argv)
{
	int status = for_each_map(argc, argv, tally_map_remove), err;
	struct reply reply;
	struct error error;

	err = request_send(REQUEST_RENEW, NULL, &reply, &error);
	if (err && err != -ECONNREFUSED)
		cli_warn("%s", error.text);
	reply_free(&reply);
	return status;
}

const struct command clear_command = {
	.name = "clear",
	.summary = "Make a map read zero",
	.help = "Usage: tally clear MAP...\n"
		"Make every series of a map read zero. Its keys stay, programs go on counting,\n"
		"and the totals that Prometheus sees do not fall.\n",
	.operands = OPERANDS_MAPS,
	.run = run_clear,
};

const struct command rm_command = {
	.name = "rm",
	.summary = "Delete a map",
	.help = "Usage: tally rm MAP...\n"
		"Delete a map. Programs that have it open go on counting into the old one, unseen.\n"
		"The map of a rule that the agent has in force begins anew.\n",
	.operands = OPERANDS_MAPS,
	.run = run_rm,
};
