#include "agent/troubles.h"

#include "agent/obstacles.h"

int troubles_open(struct shared_map *troubles, bool is_kept, struct error *error)
{
	struct tally_options options = TALLY_OPTIONS_INIT;

	options.labels = ABI_TROUBLE_LABELS;
	return is_kept ? shared_map_keep(troubles, &options, "agent.troubles", error)
		       : shared_map_create(troubles, &options, "of troubles", error);
}

void troubles_add(const struct shared_map *troubles, const char *kind, const char *subject,
		  const char *detail)
{
	const char *key[] = { kind, subject, detail };

	tally_add(tally_counter_labels(troubles->view, key, ARRAY_SIZE(key)), 1);
}

void troubles_end_exec(const struct shared_map *troubles, const char *path)
{
	const char *key[] = { ABI_TROUBLE_EXEC, path, "" };
	struct tally_counter execs = tally_counter_labels(troubles->view, key, ARRAY_SIZE(key));
	struct tally_value count;

	if (tally_counter_read(execs, 0, &count) == 0 && count.value > 0)
		tally_add(execs, -1);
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
			: "it never reported to tally: it ran in a sandbox, or under a user who cannot read the runtime, or it had not finished loading");
	free(obstacle);
}

/* The token of the rule, if the trouble is a skipped site. */
static bool is_skip(const struct tally_series *series, uint64_t *token)
{
	if (strncmp(series->key[0], ABI_TROUBLE_SKIPPED, strlen(ABI_TROUBLE_SKIPPED)) != 0)
		return false;
	*token = strtoull(series->key[0] + strlen(ABI_TROUBLE_SKIPPED), NULL, 10);
	return true;
}

struct reading {
	struct snapshot *snapshot;
	struct dictionary tokens; /* of the rules in force */
};

static void take_trouble(const struct tally_series *series, void *context)
{
	const char *kind = series->key[0], *subject = series->key[1], *detail = series->key[2];
	const struct reading *reading = context;
	struct snapshot *snapshot = reading->snapshot;
	uint64_t token;

	if (is_skip(series, &token)) {
		if (dictionary_find(&reading->tokens, &token, sizeof(token)))
			snapshot_skip(snapshot, subject, detail);
	} else if (strcmp(kind, ABI_TROUBLE_UNOBSERVED) == 0) {
		snapshot_unobserved(snapshot, subject, (uint64_t)series->value, detail);
	} else if (strcmp(kind, ABI_TROUBLE_EXEC) == 0) {
		explain_exec(snapshot, subject, (uint64_t)series->value);
	} else {
		snapshot_note(snapshot, subject, detail);
	}
}

int troubles_read(const struct shared_map *troubles, const struct rule_set *rules,
		  struct snapshot *snapshot, struct error *error)
{
	struct reading reading = { .snapshot = snapshot };
	uint64_t untold = 0;
	int err;

	vector_each(rule, &rules->rules)
		dictionary_add(&reading.tokens, &rule->token, sizeof(rule->token), NULL);
	err = shared_map_read(troubles, 0, take_trouble, &reading, &untold);
	dictionary_free(&reading.tokens);
	if (untold)
		snapshot_unobserved(snapshot, "(others)", untold, "there was no room to list them");
	return err ? error_set(error, err, "cannot read the list of troubles: %s",
			       tally_strerror(err))
		   : 0;
}

static void add_skips(const struct tally_series *series, void *total)
{
	uint64_t token;

	if (is_skip(series, &token))
		*(uint64_t *)total += (uint64_t)series->value;
}

uint64_t troubles_skips(const struct shared_map *troubles)
{
	uint64_t total = 0;

	shared_map_read(troubles, 0, add_skips, &total, &total);
	return total;
}

static void count_skipped(const struct tally_series *series, void *by_token)
{
	uint64_t token;

	if (is_skip(series, &token))
		dictionary_add(by_token, &token, sizeof(token), NULL)->number++;
}

void troubles_count_skipped(const struct shared_map *troubles, struct dictionary *by_token)
{
	shared_map_read(troubles, 0, count_skipped, by_token, &(uint64_t){ 0 });
}
