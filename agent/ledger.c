#include "agent/ledger.h"

#include <unistd.h>

#include "agent/collect.h"
#include "agent/obstacles.h"
#include "probe/compile/needs.h"

#define SECONDS_PER_NS 1e-9

static int create_map(struct shared_map *map, const struct tally_options *options, const char *name,
		      struct error *error)
{
	int err = map->view ? 0 : tally_map_create_unnamed(options, &map->fd, &map->view);

	return err ? error_set(error, err, "cannot make the map %s: %s", name, tally_strerror(err))
		   : 0;
}

static char *join_labels(const struct rule *rule)
{
	char *list = xstrdup(rule->labels.items[0].name);

	for (size_t i = 1; i < rule->labels.count; i++) {
		char *longer = xasprintf("%s,%s", list, rule->labels.items[i].name);

		free(list);
		list = longer;
	}
	return list;
}

static bool measures_time(const struct rule *rule)
{
	return rule->action == RULE_TIME || rule->action == RULE_TIME_TO;
}

static int create_rule_maps(struct rule_maps *maps, const struct rule *rule,
			    const struct tally_options *settings, struct error *error)
{
	struct tally_options values = *settings, companion = TALLY_OPTIONS_INIT;
	char *labels = join_labels(rule);
	int err;

	values.labels = companion.labels = labels;
	values.kind = rule_is_histogram(rule) ? TALLY_HISTOGRAM : TALLY_COUNTER;
	values.scale = measures_time(rule) ? SECONDS_PER_NS : 0;
	companion.capacity = settings->capacity;
	err = create_map(&maps->values, &values, rule->map, error);
	if (!err && rule_uses_spans(rule))
		err = create_map(&maps->unfinished, &companion, rule->map, error);
	if (!err && (rule->filter || rule->amount))
		err = create_map(&maps->unreadable, &companion, rule->map, error);
	free(labels);
	return err;
}

int ledger_open(struct ledger *ledger, const struct rule_set *rules,
		const struct tally_options *settings, struct error *error)
{
	struct tally_options troubles = TALLY_OPTIONS_INIT;

	*ledger =
		(struct ledger){ rules, xcalloc(rules->rules.count, sizeof(*ledger->maps)), { 0 } };
	vector_each(rule, &rules->rules) {
		int err = create_rule_maps(&ledger->maps[rule->leader], rule, settings, error);

		if (err)
			return err;
	}
	troubles.labels = ABI_TROUBLE_LABELS;
	return create_map(&ledger->troubles, &troubles, "of troubles", error);
}

static void close_map(const struct shared_map *map)
{
	if (map->view) {
		tally_map_detach(map->view);
		close(map->fd);
	}
}

void ledger_close(struct ledger *ledger)
{
	for (size_t i = 0; ledger->maps && i < ledger->rules->rules.count; i++) {
		close_map(&ledger->maps[i].values);
		close_map(&ledger->maps[i].unfinished);
		close_map(&ledger->maps[i].unreadable);
	}
	close_map(&ledger->troubles);
	free(ledger->maps);
}

void ledger_trouble(struct ledger *ledger, const char *kind, const char *subject,
		    const char *detail, int64_t amount)
{
	const char *key[] = { kind, subject, detail };

	tally_add(tally_counter_labels(ledger->troubles.view, key, ARRAY_SIZE(key)), amount);
}

typedef void series_reader(const struct tally_series *series, void *context);

/* Reads and resets a map, passing on each series that is above zero. */
static int drain(const struct shared_map *map, series_reader *take, void *context,
		 uint64_t *dropped)
{
	const struct tally_series *series;
	struct tally_cursor *cursor;
	int result;

	if (!map->view)
		return 0;
	result = tally_cursor_open(map->view, TALLY_READ_RESET, &cursor);
	if (result)
		return result;
	while ((result = tally_cursor_next(cursor, &series)) > 0)
		if (series->value > 0)
			take(series, context);
	*dropped += tally_cursor_dropped(cursor);
	tally_cursor_close(cursor);
	return result;
}

static void take_unfinished(const struct tally_series *series, void *map)
{
	snapshot_detail(map, snapshot_series(map, series->key))->unfinished +=
		(uint64_t)series->value;
}

static void take_unreadable(const struct tally_series *series, void *map)
{
	snapshot_detail(map, snapshot_series(map, series->key))->unreadable +=
		(uint64_t)series->value;
}

static int read_rule_maps(const struct rule_maps *maps, const struct rule *rule,
			  enum ledger_reading reading, struct snapshot *snapshot)
{
	struct collect_options options = { .how = TALLY_READ_RESET };
	struct snapshot_map *map;
	int err = collect_map(snapshot, rule->map, maps->values.view, &options, &map);

	if (err)
		return err;
	map->of_rule = true;
	map->unit = measures_time(rule) ? SNAPSHOT_NANOSECONDS : SNAPSHOT_UNITLESS;
	err = drain(&maps->unreadable, take_unreadable, map, &map->dropped);
	if (!err && reading == LEDGER_FINAL)
		err = drain(&maps->unfinished, take_unfinished, map, &map->dropped);
	return err;
}

static void explain_exec(struct snapshot *snapshot, const char *path, uint64_t count)
{
	char *obstacle;

	if (program_is_loader(path))
		return;
	obstacle = program_obstacle(path);
	snapshot_unobserved(
		snapshot, path, count,
		obstacle
			? obstacle
			: "it never reported to tally: it ran in a sandbox, or under a user who cannot read the runtime, or it ended while loading");
	free(obstacle);
}

static void take_trouble(const struct tally_series *series, void *snapshot)
{
	const char *kind = series->key[0], *subject = series->key[1], *detail = series->key[2];

	if (strcmp(kind, ABI_TROUBLE_SKIPPED) == 0)
		snapshot_skip(snapshot, subject, detail);
	else if (strcmp(kind, ABI_TROUBLE_UNOBSERVED) == 0)
		snapshot_unobserved(snapshot, subject, (uint64_t)series->value, detail);
	else if (strcmp(kind, ABI_TROUBLE_EXEC) == 0)
		explain_exec(snapshot, subject, (uint64_t)series->value);
	else
		snapshot_note(snapshot, subject, detail);
}

int ledger_read(struct ledger *ledger, enum ledger_reading reading, struct snapshot *snapshot,
		struct error *error)
{
	uint64_t untold = 0;
	int err = 0;

	for (size_t i = 0; i < ledger->rules->rules.count && !err; i++)
		if (ledger->maps[i].values.view)
			err = read_rule_maps(&ledger->maps[i], &ledger->rules->rules.items[i],
					     reading, snapshot);
	if (!err && reading == LEDGER_FINAL)
		err = drain(&ledger->troubles, take_trouble, snapshot, &untold);
	if (untold)
		snapshot_unobserved(snapshot, "(others)", untold, "there was no room to list them");
	return err ? error_set(error, err, "cannot read the counts: %s", tally_strerror(err)) : 0;
}
