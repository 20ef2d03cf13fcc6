/*
 * Putting rules in force, and keeping them for the next agent.
 *
 * The kept file begins with the hash of the rules that --config last gave. While those stay the
 * same, a restart changes nothing: rules that were enabled or disabled since then remain so.
 */
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <unistd.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "agent/agent.h"
#include "agent/daemon/internal.h"
#include "agent/lttng/lttng.h"
#include "agent/rule_file.h"
#include "agent/systemd/notify.h"
#include "util/file.h"

#define HEADING RULE_FILE_HEADING "# The rules of the running agent. Configuration: "

static void keep(const struct daemon *daemon)
{
	char *rules = rule_file_text(&daemon->rules);
	char *text = xasprintf(HEADING "%" PRIx64 "\n%s", daemon->config_hash, rules);
	struct error error;

	if (file_replace(daemon->kept_path, text, strlen(text), FILE_PRIVATE, &error))
		daemon_log("the next agent will not have these rules: %s", error.text);
	free(rules);
	free(text);
}

int rules_apply(struct daemon *daemon, const struct rule_list *list, struct error *error)
{
	const struct tally_options defaults = TALLY_OPTIONS_INIT;
	struct rule_list copy = { 0 }, old = daemon->rules;
	struct rule_set set = { 0 };
	int err = rule_list_compile(list, &set, error);

	err = err ?: agent_set_rules(daemon->agent, &set, &defaults, error);
	rule_set_free(&set);
	if (err)
		return err;
	if (daemon->lttng)
		lttng_follow_rules(daemon->lttng);
	rule_list_add_all(&copy, list, NULL);
	pthread_mutex_lock(&daemon->rules_lock);
	daemon->rules = copy;
	pthread_mutex_unlock(&daemon->rules_lock);
	rule_list_free(&old);
	keep(daemon);
	daemon_take_measures(daemon);
	return 0;
}

/* In a catalog of its own, so that the agent's is left as it was. Takes over the descriptor. */
static void plan_on_trial(struct catalog *trial, int fd, const char *path, bool is_main,
			  const struct rule_set *set)
{
	struct catalog_file *file;
	struct catalog_plan *plan;

	if (fd < 0)
		return;
	file = catalog_use(trial, fd, path, is_main);
	plan = catalog_plan(trial, file, set, 0, 0);
	catalog_table(trial, file, plan, set, &plan->ifuncs);
	catalog_plan_release(plan);
	catalog_unuse(trial, file);
}

int rules_try(struct daemon *daemon, const struct rule_list *list, struct error *error)
{
	struct catalog trial = { 0 };
	struct rule_set set = { 0 };
	int err = rule_list_compile(list, &set, error);
	bool has_expressions = false;

	vector_each(rule, &set.rules)
		has_expressions |= !rule_is_plain(rule);
	vector_each(entry, &daemon->agent->catalog.files.entries) {
		const struct catalog_file *file = entry->pointer;

		if (!err && has_expressions && file->users)
			plan_on_trial(&trial, fcntl(file->fd, F_DUPFD_CLOEXEC, 0), file->path,
				      file->is_main, &set);
	}
	for (size_t i = 0; !err && i < set.rules.count; i++) {
		const struct rule_outcome *outcome = catalog_outcome(&trial, i);

		if (outcome_is_mistaken(outcome))
			err = rule_blame(&list->rules.items[i],
					 error_set(error, -EINVAL, "%s", outcome->verdict.mistake),
					 error);
	}
	catalog_free(&trial);
	rule_set_free(&set);
	return err;
}

const char *rules_find_in_past(struct daemon *daemon, const struct listed_rule *rule)
{
	struct catalog trial = { 0 };
	struct rule_set set = { 0 };
	const char *found = NULL;
	struct error error;
	int err = rule_set_add(&set, rule->text, &error);

	vector_each(path, &daemon->agent->catalog.paths.entries) {
		if (err || found)
			break;
		plan_on_trial(&trial, open(path->key, O_RDONLY | O_CLOEXEC | O_NONBLOCK), path->key,
			      path->number, &set);
		found = catalog_outcome(&trial, 0)->has_matched ? path->key : NULL;
	}
	catalog_free(&trial);
	rule_set_free(&set);
	return found;
}

int rules_check_maps(const struct rule_list *list, struct error *error)
{
	struct rule_set set = { 0 };
	int err = rule_list_compile(list, &set, error);

	for (size_t i = 0; !err && i < set.rules.count; i++)
		err = rule_blame(&list->rules.items[i],
				 ledger_check_maps(&set.rules.items[i], error), error);
	rule_set_free(&set);
	return err;
}

static int read_config(const struct daemon *daemon, struct rule_list *typed, uint64_t *hash,
		       struct error *error)
{
	int err = rule_file_read(daemon->options->config, typed, daemon_log, error);
	char *text = rule_file_text(typed);

	*hash = XXH3_64bits(text, strlen(text));
	free(text);
	return err;
}

/* The others must go on counting, so a rule whose map has changed under it is only left out. */
static int read_kept(struct daemon *daemon, struct rule_list *kept, struct error *error)
{
	struct rule_list typed = { 0 }, named = { 0 };
	int err = rule_file_read(daemon->kept_path, &typed, daemon_log, error);
	char *text = NULL;
	size_t size;

	err = err ?: rule_list_name(&named, &typed, kept, error);
	err = err ?: file_read(daemon->kept_path, SIZE_MAX, &text, &size, error);
	if (!err && strncmp(text, HEADING, strlen(HEADING)) == 0)
		daemon->config_hash = strtoull(text + strlen(HEADING), NULL, 16);
	vector_each(rule, &named.rules) {
		struct listed_rule bare = { .text = rule->text };
		struct error cause;

		if (rules_check_maps(&(struct rule_list){ .rules = { &bare, 1, 1 } }, &cause))
			daemon_log("left out %s: %s", rule->text, cause.text);
		else
			rule_list_add(kept, rule);
	}
	free(text);
	rule_list_free(&typed);
	rule_list_free(&named);
	return err == -ENOENT ? 0 : err;
}

static void log_rules(const char *what, const struct rule_list *list)
{
	vector_each(rule, &list->rules)
		daemon_log("%s %s", what, rule->text);
}

static int start_from_config(struct daemon *daemon, const struct rule_list *typed,
			     const struct rule_list *kept, struct error *error)
{
	struct rule_list named = { 0 }, dropped = { 0 };
	int err = rule_list_name(&named, typed, kept, error);

	err = err ?: rules_check_maps(&named, error);
	err = err ?: rules_apply(daemon, &named, error);
	if (!err)
		rule_list_add_all(&dropped, kept, &named);
	log_rules("disabled", &dropped);
	rule_list_free(&named);
	rule_list_free(&dropped);
	return err;
}

int rules_start(struct daemon *daemon, struct error *error)
{
	struct rule_list kept = { 0 }, typed = { 0 };
	int err = read_kept(daemon, &kept, error);
	uint64_t hash = daemon->config_hash;

	if (!err && daemon->options->config)
		err = read_config(daemon, &typed, &hash, error);
	if (!err && hash == daemon->config_hash) {
		err = rules_apply(daemon, &kept, error);
	} else if (!err) {
		daemon->config_hash = hash;
		err = start_from_config(daemon, &typed, &kept, error);
	}
	rule_list_free(&kept);
	rule_list_free(&typed);
	return err;
}

struct reload {
	struct daemon *daemon;
	uint64_t hash;
};

static void reloaded(void *context, const struct daemon_result *result)
{
	struct reload *reload = context;
	struct daemon *daemon = reload->daemon;

	if (*result->message)
		daemon_log("%s", result->message);
	if (result->err) {
		daemon_log("the rules stay as they were");
		daemon_count(daemon, DAEMON_RELOAD_FAILURES);
	} else {
		daemon->config_hash = reload->hash;
		keep(daemon);
		log_rules("disabled", result->removed);
		log_rules("enabled", result->rules);
		daemon_log("reloaded %s", daemon->options->config);
	}
	free(reload);
	notify_ready();
}

void rules_reload(struct daemon *daemon)
{
	struct rule_list typed = { 0 };
	struct reload *reload;
	struct error error;
	int err;

	notify_reloading();
	if (!daemon->options->config) {
		daemon_log("there is no --config to reload");
		notify_ready();
		return;
	}
	reload = xcalloc(1, sizeof(*reload));
	reload->daemon = daemon;
	err = read_config(daemon, &typed, &reload->hash, &error);
	if (err)
		reloaded(reload, &(struct daemon_result){ .err = err, .message = error.text });
	else
		change_begin(daemon, REQUEST_LOAD, &typed, reloaded, reload);
	rule_list_free(&typed);
}
