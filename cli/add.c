#include <ctype.h>
#include <errno.h>
#include <inttypes.h>

#include "agent/maps/named_maps.h"
#include "cli/cli.h"
#include "libcounter/maps.h"

struct request {
	const char *name;
	const char *labels[TALLY_LABELS_MAX], *values[TALLY_LABELS_MAX];
	size_t count;
	const char *amount;
	struct map_settings settings;
};

static void take_amount(struct request *request, const char *word)
{
	if (request->amount)
		cli_usage_error("'%s' and '%s' cannot both be the amount; a key is LABEL=VALUE",
				request->amount, word);
	request->amount = word;
}

/* As the library reads a list of labels: blanks around a name are no part of it. */
static char *trim(char *start, char *end)
{
	while (start < end && isspace((unsigned char)*start))
		start++;
	while (start < end && isspace((unsigned char)end[-1]))
		end--;
	*end = '\0';
	return start;
}

/* Splits the word in place. */
static void take_word(struct request *request, char *word)
{
	char *equals = strchr(word, '=');

	if (!request->name) {
		request->name = word;
		return;
	}
	if (!equals) {
		take_amount(request, word);
		return;
	}
	word = trim(word, equals);
	if (!*word || strchr(word, ','))
		cli_usage_error("'%s=%s' needs the name of one label before the '='", word,
				equals + 1);
	if (request->count == TALLY_LABELS_MAX)
		cli_usage_error("a map has at most %d labels", TALLY_LABELS_MAX);
	for (size_t i = 0; i < request->count; i++)
		if (strcmp(request->labels[i], word) == 0)
			cli_usage_error("the label '%s' is given twice", word);
	request->labels[request->count] = word;
	request->values[request->count++] = equals + 1;
}

/* Words are taken in order, so that getopt never sees a negative amount. */
static void parse(int argc, char **argv, struct request *request)
{
	static const struct option options[] = { CLI_MAP_OPTIONS, CLI_OPTIONS_END };

	while (optind < argc && strcmp(argv[optind], "--") != 0) {
		const char *word = argv[optind];

		if (word[0] != '-' || !word[1] || isdigit((unsigned char)word[1]))
			take_word(request, argv[optind++]);
		else
			cli_map_option(&request->settings,
				       cli_next_option(argc, argv, "+", options));
	}
	while (++optind < argc)
		take_word(request, argv[optind]);
	if (!request->name)
		cli_usage_error("add needs the name of a map");
}

static int64_t parse_amount(const char *text)
{
	int64_t amount;
	char *end;

	if (!text)
		return 1;
	errno = 0;
	/* Spaces around it are fine: wc and the like pad their numbers. */
	amount = strtoll(text, &end, 10);
	if (end == text || end[strspn(end, " \t\r\n")])
		cli_usage_error("'%s' is neither LABEL=VALUE nor a whole number", text);
	if (errno)
		cli_usage_error("%s does not fit in a signed 64-bit number", text);
	return amount;
}

static int create(const struct request *request)
{
	struct tally_options options = cli_map_options(&request->settings);
	char *labels = xstrdup("");
	const char *problem;
	struct tally_map *map;
	int err;

	for (size_t i = 0; i < request->count; i++)
		xappend(&labels, "%s%s", i ? "," : "", request->labels[i]);
	options.labels = labels;
	err = tally_map_open(request->name, &options, &map);
	problem = tally_options_problem(&options) ?: tally_strerror(err);
	tally_map_close(map);
	free(labels);
	/* Someone else was quicker. Whether their map will do is checked as for any other. */
	if (!err || err == -EEXIST)
		return 0;
	return cli_fail("cannot make map '%s' in %s: %s", request->name, tally_own_directory(),
			problem);
}

static int check_map(const struct request *request, const struct tally_map *map)
{
	const struct tally_options *options = tally_map_options(map);
	const struct map_settings *wanted = &request->settings;

	if (!tally_map_is_writable(map))
		return cli_fail("you may read '%s', but not add to it", request->name);
	if (options->kind == TALLY_LIVE_GAUGE)
		return cli_fail(
			"'%s' is a live gauge, which would lose the amount when this command ends",
			request->name);
	if (wanted->width && wanted->width != options->width)
		return cli_fail("'%s' exists with a width of %" PRIu32, request->name,
				options->width);
	if (wanted->saturate && options->arithmetic != TALLY_SATURATING)
		return cli_fail("'%s' exists, and does not saturate", request->name);
	/* A map without labels has room for its one series, whatever was asked for. */
	if (request->count && wanted->capacity && wanted->capacity != options->capacity)
		cli_warn("'%s' exists, and keeps its capacity of %" PRIu64, request->name,
			 options->capacity);
	return 0;
}

/* Puts the values in the order of the map's labels. */
static int make_key(const struct request *request, const struct tally_map *map, const char **key)
{
	size_t count, found = 0;
	const char *const *labels = tally_map_labels(map, &count);

	for (size_t i = 0; i < count; i++)
		for (size_t given = 0; given < request->count; given++)
			if (strcmp(labels[i], request->labels[given]) == 0)
				key[found++] = request->values[given];
	if (found == count && count == request->count)
		return 0;
	if (!count)
		return cli_fail("'%s' has no labels", request->name);
	return cli_fail("'%s' needs a value for each of its labels, and no others: %s",
			request->name, tally_map_options(map)->labels);
}

static int fail_as_dropped(const struct request *request, struct tally_map *map)
{
	uint64_t capacity = tally_map_options(map)->capacity;
	size_t length = 0;

	for (size_t i = 0; i < request->count; i++)
		length += strlen(request->values[i]) + 1;
	if (length > TALLY_KEY_MAX)
		return cli_fail("'%s' counts this as dropped: the key has %zu bytes, and %d fit",
				request->name, length, TALLY_KEY_MAX);
	if (request->count && tally_map_keys(map) >= capacity)
		return cli_fail(
			"'%s' counts this as dropped: it is full, at its capacity of %" PRIu64,
			request->name, capacity);
	return cli_fail("'%s' counts this as dropped: it has no room to grow in %s", request->name,
			tally_own_directory());
}

static int add(const struct request *request, struct tally_map *map, const char *const *key,
	       int64_t amount)
{
	bool counted;

	if (tally_map_options(map)->kind != TALLY_HISTOGRAM)
		counted = tally_add_checked(tally_counter_labels(map, key, request->count), amount);
	else if (amount >= 0)
		counted = tally_observe_checked(tally_histogram(map, key, request->count),
						(uint64_t)amount);
	else
		return cli_fail("'%s' is a histogram, which takes no negative values",
				request->name);
	return counted ? 0 : fail_as_dropped(request, map);
}

static int run(int argc, char **argv)
{
	struct request request = { 0 };
	const char *key[TALLY_LABELS_MAX];
	struct tally_map *map;
	struct error error;
	int64_t amount;
	int err, status;

	parse(argc, argv, &request);
	amount = parse_amount(request.amount);
	err = tally_map_find(NULL, request.name, &map);
	if (err == -ENOENT) {
		status = create(&request);
		if (status)
			return status;
		err = tally_map_find(NULL, request.name, &map);
	}
	if (err) {
		named_map_error(&error, request.name, err);
		return cli_fail("%s", error.text);
	}
	status = check_map(&request, map) ?: make_key(&request, map, key);
	if (!status)
		status = add(&request, map, key, amount);
	tally_map_release(map);
	return status;
}

const struct command add_command = {
	.name = "add",
	.summary = "Count from a shell script",
	.help = "Usage: tally add [OPTION]... MAP [LABEL=VALUE]... [N]\n"
		"Add N, or 1, to a series of a map; on a histogram, observe N. A map that does not\n"
		"exist is made as a counter with these labels, and with these options:\n\n" CLI_MAP_HELP,
	.operands = OPERANDS_MAP,
	.run = run,
};
