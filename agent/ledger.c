#include "agent/ledger.h"

#include <errno.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "agent/maps/collect.h"
#include "probe/compile/compile.h"
#include "probe/compile/needs.h"
#include "util/clock.h"

#define OTHER_NAME_HINT "give the rule another NAME=, or run 'tally rm %s'"

/* Leaves it unopened if it does not exist and `may_create` is false. */
static int open_named(struct shared_map *map, const struct tally_options *options, const char *name,
		      bool may_create, struct error *error)
{
	const struct tally_options *actual;
	int err = shared_map_open(map, may_create ? options : NULL, name, error);

	if (err)
		return err == -ENOENT && !may_create ? 0 : err;
	actual = tally_map_options(map->view);
	if (actual->kind != options->kind || strcmp(actual->labels, options->labels) != 0)
		return error_set(
			error, -EEXIST,
			"the map %s exists with another kind or other labels (%s); " OTHER_NAME_HINT,
			name, actual->labels, name);
	if ((actual->traits ^ options->traits) & TALLY_NANOSECONDS)
		return error_set(error, -EEXIST,
				 "the map %s exists with another unit; " OTHER_NAME_HINT, name,
				 name);
	if (options->traits & ~actual->traits & TALLY_MAY_FALL)
		return error_set(
			error, -EEXIST,
			"the map %s is exported as a counter that never falls, and this sum may be negative; cast it to an unsigned type, " OTHER_NAME_HINT,
			name, name);
	return 0;
}

static bool measures_time(const struct rule *rule)
{
	return rule->action == RULE_TIME || rule->action == RULE_TIME_TO;
}

static bool may_be_unreadable(const struct rule *rule)
{
	return rule->filter || rule->amount;
}

static uint64_t traits_of(const struct rule *rule)
{
	if (measures_time(rule))
		return TALLY_NANOSECONDS;
	return rule->action == RULE_SUM && rule_amount_can_be_negative(rule) ? TALLY_MAY_FALL : 0;
}

enum map_source {
	MAPS_UNNAMED,
	MAPS_EXISTING, /* a first pass, so that a set that is refused leaves no map behind */
	MAPS_NAMED,
};

static int open_map(struct shared_map *map, const struct tally_options *options,
		    const struct rule *rule, const char *suffix, enum map_source source,
		    struct error *error)
{
	char *name;
	int err;

	if (map->view)
		return 0;
	name = xasprintf("%s%s", rule->map, suffix);
	if (source == MAPS_UNNAMED)
		err = shared_map_create(map, options, name, error);
	else
		err = open_named(map, options, name, source == MAPS_NAMED, error);
	free(name);
	return err;
}

static int open_rule_maps(struct rule_maps *maps, const struct rule *rule,
			  const struct tally_options *settings, enum map_source source,
			  struct error *error)
{
	struct tally_options values = *settings, companion = TALLY_OPTIONS_INIT;
	char *labels = xstrdup(""), *text = rule_text_alone(rule);
	int err;

	vector_each(label, &rule->labels)
		xappend(&labels, "%s%s", *labels ? "," : "", label->name);
	values.capacity = rule->settings.capacity ?: values.capacity;
	values.width = rule->settings.width ?: values.width;
	values.arithmetic = rule->settings.saturate ? TALLY_SATURATING : values.arithmetic;
	values.labels = companion.labels = labels;
	values.help = maps->rule_count == 1 ? text : NULL;
	values.kind = rule_is_histogram(rule) ? TALLY_HISTOGRAM : TALLY_COUNTER;
	values.scale = measures_time(rule) ? SECONDS_PER_NS : 0;
	values.traits = maps->traits;
	companion.capacity = values.capacity;
	err = open_map(&maps->values, &values, rule, "", source, error);
	companion.traits = TALLY_MAY_FALL;
	if (!err && rule_uses_spans(rule))
		err = open_map(&maps->unfinished, &companion, rule, UNFINISHED_SUFFIX, source,
			       error);
	companion.traits = 0;
	if (!err && may_be_unreadable(rule))
		err = open_map(&maps->unreadable, &companion, rule, UNREADABLE_SUFFIX, source,
			       error);
	free(text);
	free(labels);
	return err;
}

static void close_rule_maps(const struct rule_maps *maps)
{
	shared_map_close(&maps->values);
	shared_map_close(&maps->unfinished);
	shared_map_close(&maps->unreadable);
}

/* What differs from the settings that the rule asks for, or NULL. */
static const char *unsuited_setting(const struct rule *rule, const struct tally_options *actual)
{
	if (rule->settings.width && rule->settings.width != actual->width &&
	    !rule_is_histogram(rule))
		return "has another width";
	if (rule->settings.saturate && actual->arithmetic != TALLY_SATURATING)
		return "does not saturate";
	return NULL;
}

int ledger_check_maps(const struct rule *rule, struct error *error)
{
	const struct tally_options defaults = TALLY_OPTIONS_INIT;
	struct rule_maps maps = { .traits = traits_of(rule) };
	int err = open_rule_maps(&maps, rule, &defaults, MAPS_EXISTING, error);
	const char *fault = !err && maps.values.view
				    ? unsuited_setting(rule, tally_map_options(maps.values.view))
				    : NULL;

	close_rule_maps(&maps);
	if (fault)
		return error_set(error, -EEXIST, "the map %s exists and %s; " OTHER_NAME_HINT,
				 rule->map, fault, rule->map);
	return err;
}

static const char *const suffixes[] = { "", UNFINISHED_SUFFIX, UNREADABLE_SUFFIX };

unsigned ledger_absent_maps(const char *name)
{
	unsigned absent = 0;

	for (size_t i = 0; i < ARRAY_SIZE(suffixes); i++) {
		char *whole = xasprintf("%s%s", name, suffixes[i]);
		struct shared_map map = { 0 };
		struct error error;

		if (shared_map_open(&map, NULL, whole, &error) == -ENOENT)
			absent |= 1u << i;
		shared_map_close(&map);
		free(whole);
	}
	return absent;
}

void ledger_remove_maps(const char *name, unsigned which)
{
	for (size_t i = 0; i < ARRAY_SIZE(suffixes); i++) {
		char *whole = xasprintf("%s%s", name, suffixes[i]);

		if (which & 1u << i)
			tally_map_remove(whole);
		free(whole);
	}
}

static int open_all_maps(struct ledger *ledger, const struct tally_options *settings,
			 enum map_source source, struct error *error)
{
	vector_each(rule, &ledger->rules.rules) {
		int err =
			open_rule_maps(&ledger->maps[rule->leader], rule, settings, source, error);

		if (err)
			return err;
	}
	return 0;
}

static int check_companion(const struct dictionary *names, const struct rule *rule,
			   const char *suffix, struct error *error)
{
	char *name = xasprintf("%s%s", rule->map, suffix);
	int err = 0;

	if (dictionary_find(names, name, strlen(name)))
		err = error_set(
			error, -EEXIST,
			"the map %s belongs to the rule %s; give one of the two rules another NAME=",
			name, rule->map);
	free(name);
	return err;
}

/* Their counts would be mixed, if one rule's map had the name of another's companion. */
static int check_companions(const struct rule_set *rules, struct error *error)
{
	struct dictionary names = { 0 };
	int err = 0;

	vector_each(rule, &rules->rules)
		dictionary_add(&names, rule->map, strlen(rule->map), NULL);
	vector_each(rule, &rules->rules) {
		if (!err && rule_uses_spans(rule))
			err = check_companion(&names, rule, UNFINISHED_SUFFIX, error);
		if (!err && may_be_unreadable(rule))
			err = check_companion(&names, rule, UNREADABLE_SUFFIX, error);
	}
	dictionary_free(&names);
	return err;
}

uint64_t ledger_extend_key(uint64_t key, const struct rule *rule)
{
	return XXH3_64bits_withSeed(&rule->token, sizeof(rule->token), key);
}

/* Equal rules that fill one map each count, so the later gets the next token that is free. */
static void make_tokens(struct ledger *ledger)
{
	struct dictionary taken = { 0 };

	vector_each(rule, &ledger->rules.rules) {
		bool is_free = false;

		rule->token = XXH3_64bits_withSeed(rule->text, strlen(rule->text),
						   ledger->maps[rule->leader].values.identity);
		while (dictionary_add(&taken, &rule->token, sizeof(rule->token), &is_free),
		       !is_free)
			rule->token++;
		ledger->key = ledger_extend_key(ledger->key, rule);
	}
	dictionary_free(&taken);
}

static void free_ledger(struct ledger *ledger)
{
	for (size_t i = 0; i < ledger->rules.rules.count; i++)
		close_rule_maps(&ledger->maps[i]);
	free(ledger->maps);
	free(ledger);
}

int ledger_new(struct rule_set *rules, const struct tally_options *settings, bool is_named,
	       struct ledger **out, struct error *error)
{
	struct ledger *ledger = xcalloc(1, sizeof(*ledger));
	int err;

	ledger->references = 1;
	ledger->rules = *rules;
	ledger->maps = xcalloc(rules->rules.count, sizeof(*ledger->maps));
	vector_each(rule, &rules->rules) {
		ledger->maps[rule->leader].rule_count++;
		ledger->maps[rule->leader].traits |= traits_of(rule);
	}
	err = is_named ? check_companions(rules, error) : 0;
	err = err
		      ?: open_all_maps(ledger, settings, is_named ? MAPS_EXISTING : MAPS_UNNAMED,
				       error);
	if (!err && is_named)
		err = open_all_maps(ledger, settings, MAPS_NAMED, error);
	if (err) {
		free_ledger(ledger);
		return err;
	}
	make_tokens(ledger);
	*rules = (struct rule_set){ 0 };
	*out = ledger;
	return 0;
}

struct ledger *ledger_hold(struct ledger *ledger)
{
	ledger->references++;
	return ledger;
}

void ledger_release(struct ledger *ledger)
{
	struct rule_set rules;

	if (!ledger || --ledger->references)
		return;
	rules = ledger->rules;
	free_ledger(ledger);
	rule_set_free(&rules);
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
	struct collect_options options = { .how = reading == LEDGER_SO_FAR ? 0 : TALLY_READ_RESET };
	struct snapshot_map *map;
	int err = collect_map(snapshot, rule->map, maps->values.view, &options, &map);

	if (err)
		return err;
	map->of_rule = true;
	err = shared_map_read(&maps->unreadable, options.how, take_unreadable, map, &map->dropped);
	if (!err && reading == LEDGER_FINAL)
		err = shared_map_read(&maps->unfinished, 0, take_unfinished, map, &map->dropped);
	return err;
}

int ledger_read(struct ledger *ledger, enum ledger_reading reading, struct snapshot *snapshot,
		struct error *error)
{
	for (size_t i = 0; i < ledger->rules.rules.count; i++) {
		int err = ledger->maps[i].rule_count
				  ? read_rule_maps(&ledger->maps[i], &ledger->rules.rules.items[i],
						   reading, snapshot)
				  : 0;

		if (err)
			return error_set(error, err, "cannot read the counts: %s",
					 tally_strerror(err));
	}
	return 0;
}
