#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <tally/tally.h>
#include <unistd.h>

#include "cli/cli.h"
#include "cli/complete.h"
#include "util/clock.h"
#include "util/text.h"

static _Noreturn void reject_long_option(const char *word, const struct option *longs)
{
	char *name = xstrndup(word, strcspn(word, "="));
	struct near_names near = { .wanted = name };

	for (; longs->name; longs++) {
		char *known = xasprintf("--%s", longs->name);

		if (strcmp(known, name) == 0)
			cli_usage_error("%s takes no value", name);
		near_names_offer(&near, known);
		free(known);
	}
	cli_usage_error("unknown option '%s'%s", name, near_names_hint(&near));
}

/*
 * If a standard descriptor is closed, the next file would take its number and get what we print.
 * The stand-in can be neither read nor written, and what we run does not inherit it.
 */
static void reserve_standard_descriptors(void)
{
	int fd;

	do
		fd = open("/", O_PATH | O_CLOEXEC);
	while (fd >= 0 && fd <= STDERR_FILENO);
	if (fd >= 0)
		close(fd);
}

int cli_run(const struct command *command, int argc, char **argv)
{
	reserve_standard_descriptors();
	cli_command = command;
	return command->run(argc, argv) ?: cli_flush_stdout();
}

int cli_next_option(int argc, char **argv, const char *shorts, const struct option *longs)
{
	if (argc > 2 && strcmp(argv[1], COMPLETE_OPTION) == 0) {
		complete_arguments(argc - 1, argv + 1, shorts, longs);
		exit(cli_flush_stdout());
	}

	bool in_order = *shorts == '+';
	char *all = xasprintf("%s:h%s", in_order ? "+" : "", shorts + in_order);
	int before = optind;
	int option = getopt_long(argc, argv, all, longs, NULL);

	free(all);
	switch (option) {
	case 'h':
		fputs(cli_command->help, stdout);
		exit(cli_flush_stdout());
	case ':':
		cli_usage_error("%s needs a value", argv[optind - 1]);
	case '?':
		if (optind > before && strncmp(argv[optind - 1], "--", 2) == 0)
			reject_long_option(argv[optind - 1], longs);
		cli_usage_error("unknown option '-%c'", optopt);
	default:
		return option;
	}
}

uint64_t cli_parse_number(const char *what, const char *text, uint64_t least, uint64_t most)
{
	uint64_t number;
	char *end;

	errno = 0;
	number = strtoull(text, &end, 10);
	if (!isdigit((unsigned char)*text) || *end)
		cli_usage_error("%s: '%s' is not a whole number of %" PRIu64 " or more", what, text,
				least);
	if (errno || number < least || number > most)
		cli_usage_error("%s: %s is not between %" PRIu64 " and %" PRIu64, what, text, least,
				most);
	return number;
}

const char *cli_scan_decimal(const char *text, long double *number)
{
	size_t length = strspn(text, "0123456789.");
	char *end;

	*number = strtold(text, &end);
	return length && end == text + length ? end : NULL;
}

uint64_t cli_parse_duration(const char *what, const char *text)
{
	static const struct {
		const char *name;
		uint64_t ns;
	} units[] = {
		{ "ns", 1 },
		{ "us", NS_PER_US },
		{ "ms", NS_PER_MS },
		{ "s", NS_PER_SECOND },
		{ "", NS_PER_SECOND },
		{ "m", 60 * NS_PER_SECOND },
		{ "min", 60 * NS_PER_SECOND },
		{ "h", 3600 * NS_PER_SECOND },
		{ "d", 86400 * NS_PER_SECOND },
	};
	long double number;
	const char *unit = cli_scan_decimal(text, &number);

	for (size_t i = 0; unit && i < ARRAY_SIZE(units); i++) {
		if (strcmp(unit, units[i].name) != 0)
			continue;
		number = number * units[i].ns + 0.5L;
		if (number < 1 || number > INT64_MAX)
			cli_usage_error("%s: %s is too %s", what, text,
					number < 1 ? "short" : "long");
		return (uint64_t)number;
	}
	cli_usage_error("%s: '%s' is not a time such as 250ms, 10s, 5m or 1h", what, text);
}

size_t cli_parse_choice(const char *what, const char *text, const char *const *names, size_t count)
{
	char *list;

	for (size_t i = 0; i < count; i++)
		if (strcasecmp(text, names[i]) == 0)
			return i;
	list = xstrdup(names[0]);
	for (size_t i = 1; i < count; i++)
		xappend(&list, "%s%s", i + 1 < count ? ", " : " or ", names[i]);
	cli_usage_error("%s: '%s' is not %s", what, text, list);
}

const char *const cli_widths[] = { "32", "64" };

bool cli_map_option(struct map_settings *settings, int option)
{
	switch (option) {
	case OPTION_CAPACITY:
		settings->capacity = cli_parse_number("--capacity", optarg, 1, TALLY_CAPACITY_MAX);
		return true;
	case OPTION_WIDTH:
		settings->width = 32U << cli_parse_choice("--width", optarg, cli_widths, 2);
		return true;
	case OPTION_SATURATE:
		settings->saturate = true;
		return true;
	default:
		return false;
	}
}

struct tally_options cli_map_options(const struct map_settings *settings)
{
	struct tally_options options = TALLY_OPTIONS_INIT;

	options.capacity = settings->capacity;
	options.width = settings->width;
	options.arithmetic = settings->saturate ? TALLY_SATURATING : TALLY_MODULAR;
	return options;
}

void cli_add_directory(struct named_maps *maps, const char *text)
{
	struct error error;

	if (named_maps_add_source(maps, text, &error))
		cli_usage_error("--dir: %s", error.text);
}

void cli_add_own_directory(struct named_maps *maps)
{
	struct error error;

	if (named_maps_add_own(maps, &error))
		cli_usage_error("--dir: %s", error.text);
}
