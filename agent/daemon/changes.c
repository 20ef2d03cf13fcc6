/* A change of rules takes effect at once; whoever asked for it is told when programs obey. */
#include <errno.h>
#include <inttypes.h>
#include <poll.h>

#include "abi/join.h"
#include "abi/troubles.h"
#include "agent/agent.h"
#include "agent/daemon/internal.h"
#include "agent/process.h"
#include "agent/troubles.h"
#include "util/file.h"
#include "util/text.h"

#define PATIENCE_NS (2 * NS_PER_SECOND)
#define MAX_EXTENSIONS 15 /* of that, while we or they are only slow */
#define MAX_NAMED 10	  /* rules or programs, in the warnings of one kind */

/* By when programs that are older than the agent have found it. */
#define RETURN_NS ((ABI_LONGEST_RETRY_MS + 50) * NS_PER_MS)

struct change {
	struct daemon *daemon;
	enum request_kind kind;
	daemon_done *done;
	void *context;
	struct rule_list named, added, removed;
	struct dictionary new_maps; /* from the name of each added rule to ledger_absent_maps() */
	uint64_t skips;		    /* that programs had reported before */
	int err;
	struct error error;

	uint64_t newest_program; /* later ones start with the new rules */
	bool awaits_children;	 /* those forked by programs that had yet to obey */
	struct event *timer;
	uint64_t busy_ns; /* the daemon's, when the timer was set */
	unsigned extensions;
	bool is_early; /* the timer is for RETURN_NS */
};

static bool is_awaited(const struct change *change, const struct program *program)
{
	return program->number <= change->newest_program && !program_obeys(program);
}

static bool awaits_any(const struct change *change)
{
	vector_each(program, &change->daemon->agent->programs)
		if (is_awaited(change, *program))
			return true;
	return false;
}

static void warn_of_programs(const struct change *change, FILE *out)
{
	size_t count = 0;

	vector_each(each, &change->daemon->agent->programs) {
		const struct program *program = *each;

		if ((!is_awaited(change, program) && !program->failure) || count++ >= MAX_NAMED)
			continue;
		fprintf(out, "%s (pid %" PRIu32 ") ", program->path, program->pid);
		if (program->failure)
			fprintf(out, "could not take the rules: %s\n", strerror(-program->failure));
		else
			fputs("has not answered; if it is stopped, it will obey when it runs\n",
			      out);
	}
	if (count > MAX_NAMED)
		fprintf(out, "nor do %zu more programs obey; see 'tally status'\n",
			count - MAX_NAMED);
}

/* Its index among the rules in force, unless a later change has removed it. */
static bool find_in_force(const struct daemon *daemon, const struct listed_rule *rule,
			  size_t *index)
{
	const struct listed_rule *found = rule_list_find(&daemon->rules, rule->text);

	*index = found ? (size_t)(found - daemon->rules.rules.items) : 0;
	return found;
}

static void put_origin(const struct listed_rule *rule, FILE *out)
{
	if (rule->origin)
		fprintf(out, "%s: ", rule->origin);
}

static void warn_of_pending(struct daemon *daemon, const struct listed_rule *rule, size_t index,
			    FILE *out)
{
	struct error cause = { "no program has connected yet" };
	const char *file = NULL;

	if (!agent_outcome(daemon->agent, index)->has_matched)
		file = rules_find_in_past(daemon, rule);
	if (file)
		error_set(&cause, 0, "it matches %s, which no program has loaded now", file);
	else if (daemon->agent->programs_seen)
		agent_judge(daemon->agent, index, &cause);
	put_origin(rule, out);
	fprintf(out, "'%s' is pending: %s\n", rule->name, cause.text);
}

static void warn_of_first(const struct listed_rule *rule, const char *verb,
			  const struct snapshot_remarks *remarks, FILE *out)
{
	const struct snapshot_remark *first = remarks->list.items;

	if (!remarks->list.count)
		return;
	put_origin(rule, out);
	fprintf(out, "'%s' %s %s: %s", rule->name, verb, first->subject, first->text);
	if (remarks->list.count > 1)
		fprintf(out, "; 'tally status' lists %zu more", remarks->list.count - 1);
	fputc('\n', out);
}

static void warn_of_capacity(const struct ledger *ledger, size_t index, FILE *out)
{
	const struct rule *rule = &ledger->rules.rules.items[index];
	uint64_t capacity = tally_map_options(ledger->maps[rule->leader].values.view)->capacity;

	if (rule->settings.capacity && rule->settings.capacity != capacity)
		fprintf(out, "'%s' exists, and keeps its capacity of %" PRIu64 "\n", rule->map,
			capacity);
}

static void warn_of_rules(const struct change *change, FILE *out)
{
	struct daemon *daemon = change->daemon;
	bool is_judged = !awaits_any(change); /* else its program may just not have answered */
	const struct snapshot *remarks;
	size_t count = 0, index;

	vector_each(rule, &change->named.rules) {
		if (change->kind == REQUEST_ENABLE && !rule_list_find(&change->added, rule->text))
			fprintf(out, "%s is in force already\n", rule->text);
		if (!find_in_force(daemon, rule, &index))
			continue;
		warn_of_capacity(daemon->agent->ledger, index, out);
		remarks = &agent_outcome(daemon->agent, index)->remarks;
		if (rule_state(daemon, index) == RULE_PENDING) {
			if (is_judged && count++ < MAX_NAMED)
				warn_of_pending(daemon, rule, index, out);
		} else if ((remarks->skipped.list.count || remarks->notes.list.count) &&
			   count++ < MAX_NAMED) {
			warn_of_first(rule, "skips", &remarks->skipped, out);
			warn_of_first(rule, "has a note on", &remarks->notes, out);
		}
	}
	if (count > MAX_NAMED)
		fprintf(out,
			"%zu more rules are pending, skip sites or have notes; see 'tally status'\n",
			count - MAX_NAMED);
	if (change->added.rules.count && troubles_skips(&daemon->agent->troubles) > change->skips)
		fputs("a program could not patch some sites; 'tally status' says why\n", out);
}

static void finish(struct change *change)
{
	struct daemon_result result = {
		.err = change->err,
		.rules = change->kind == REQUEST_DISABLE  ? &change->removed
			 : change->kind == REQUEST_ENABLE ? &change->named
							  : &change->added,
		.removed = &change->removed,
	};
	struct text_stream out;
	char *warnings;

	text_stream_open(&out);
	if (!change->err) {
		warn_of_rules(change, out.file);
		warn_of_programs(change, out.file);
	}
	warnings = text_stream_close(&out);
	if (out.size)
		warnings[out.size - 1] = '\0';
	result.message = change->err ? change->error.text : warnings;
	change->done(change->context, &result);
	free(warnings);
	if (change->timer)
		event_free(change->timer);
	dictionary_free(&change->new_maps);
	rule_list_free(&change->named);
	rule_list_free(&change->added);
	rule_list_free(&change->removed);
	free(change);
}

static int replace_rules(struct daemon *daemon, const struct rule_list *out,
			 const struct rule_list *in, struct error *error)
{
	struct rule_list list = { 0 };
	int err;

	rule_list_add_all(&list, &daemon->rules, out);
	rule_list_add_all(&list, in, &list);
	err = rules_apply(daemon, &list, error);
	rule_list_free(&list);
	return err;
}

static void remove_new_maps(const struct change *change)
{
	struct dictionary in_use = { 0 };

	vector_each(rule, &change->daemon->rules.rules)
		dictionary_add(&in_use, rule->name, strlen(rule->name), NULL);
	vector_each(entry, &change->new_maps.entries)
		if (!dictionary_find(&in_use, entry->key, entry->length))
			ledger_remove_maps(entry->key, (unsigned)entry->number);
	dictionary_free(&in_use);
}

/* A trial cannot see into an ifunc, whose implementation only a running program can tell. */
static bool take_back_if_mistaken(struct change *change)
{
	struct daemon *daemon = change->daemon;
	struct error error;
	size_t index;

	vector_each(rule, &change->added.rules) {
		if (!find_in_force(daemon, rule, &index) ||
		    rule_state(daemon, index) != RULE_MISTAKEN)
			continue;
		change->err = rule_blame(rule, agent_judge(daemon->agent, index, &change->error),
					 &change->error);
		if (replace_rules(daemon, &change->added, &change->removed, &error))
			daemon_log("cannot take back %s: %s", rule->text, error.text);
		remove_new_maps(change);
		return true;
	}
	return false;
}

static bool is_obeyed(struct change *change)
{
	if (clock_now_ns() < change->daemon->started_ns + RETURN_NS || awaits_any(change))
		return false;
	if (change->awaits_children)
		return true;
	change->awaits_children = true;
	change->newest_program = change->daemon->agent->programs_seen;
	return !awaits_any(change);
}

static void set_timer(struct change *change)
{
	uint64_t age = clock_now_ns() - change->daemon->started_ns;
	struct timeval delay = clock_timeval(age < RETURN_NS ? RETURN_NS - age : PATIENCE_NS);

	/* The loop's idea of the time is from before the planning that may have taken long. */
	event_base_update_cache_time(change->daemon->base);
	change->busy_ns = change->daemon->busy_ns;
	change->is_early = age < RETURN_NS;
	event_add(change->timer, &delay);
}

static void review(struct change *change, bool is_last_call)
{
	struct daemon *daemon = change->daemon;

	if (!is_last_call && !is_obeyed(change))
		return;
	if (!change->err && take_back_if_mistaken(change) && !is_last_call && !is_obeyed(change))
		return;
	vector_each(each, &daemon->changes)
		if (*each == change)
			*each = daemon->changes.items[--daemon->changes.count];
	finish(change);
}

void changes_review(struct daemon *daemon, bool is_last_call)
{
	for (size_t i = daemon->changes.count; i-- > 0;)
		review(daemon->changes.items[i], is_last_call);
}

/* One that has gone back to sleep has answered, so the socket is looked at last. */
static bool is_answer_coming(const struct change *change)
{
	const struct agent *agent = change->daemon->agent;

	vector_each(program, &agent->programs)
		if (is_awaited(change, *program) &&
		    process_thread_is_at_work((pid_t)(*program)->pid, ABI_THREAD_NAME))
			return true;
	return poll(&(struct pollfd){ agent_fd(agent), POLLIN, 0 }, 1, 0) > 0;
}

static void on_timer(int fd, short what, void *context)
{
	struct change *change = context;
	bool was_busy = change->daemon->busy_ns - change->busy_ns > PATIENCE_NS / 2;
	bool goes_on = change->is_early || ((was_busy || is_answer_coming(change)) &&
					    change->extensions++ < MAX_EXTENSIONS);

	(void)fd, (void)what;
	if (goes_on)
		set_timer(change);
	review(change, !goes_on);
}

static int explain_unknown(const struct daemon *daemon, const char *name, struct error *error)
{
	struct near_names near = { .wanted = name };
	char *hint;

	vector_each(rule, &daemon->rules.rules)
		near_names_offer(&near, rule->name);
	hint = near_names_hint(&near);
	error_set(error, -ENOENT, "no rule is called '%s'%s", name, hint);
	free(hint);
	return -ENOENT;
}

/* What is not a name may be what was given to `enable`. */
static int select_by_text(struct change *change, const struct listed_rule *typed)
{
	const struct rule_list one = { .rules = { (struct listed_rule *)typed, 1, 1 } };
	struct daemon *daemon = change->daemon;
	struct rule_list named = { 0 }, unknown = { 0 };
	int err = rule_list_name(&named, &one, &daemon->rules, &change->error);

	rule_list_add_all(&unknown, &named, &daemon->rules);
	rule_list_add_all(&change->removed, &named, &change->removed);
	if (err || unknown.rules.count)
		err = explain_unknown(daemon, typed->text, &change->error);
	rule_list_free(&named);
	rule_list_free(&unknown);
	return err;
}

static int select_for_removal(struct change *change, const struct listed_rule *typed)
{
	bool is_name = false;

	vector_each(rule, &change->daemon->rules.rules) {
		if (strcmp(rule->name, typed->text) != 0)
			continue;
		is_name = true;
		if (!rule_list_find(&change->removed, rule->text))
			rule_list_add(&change->removed, rule);
	}
	return is_name ? 0 : select_by_text(change, typed);
}

static int disable(struct change *change, const struct rule_list *typed)
{
	int err = 0;

	vector_each(each, &typed->rules)
		err = err ?: select_for_removal(change, each);
	return err
		       ?: replace_rules(change->daemon, &change->removed, &change->added,
					&change->error);
}

static int enable(struct change *change, const struct rule_list *typed)
{
	struct daemon *daemon = change->daemon;
	struct error *error = &change->error;
	int err = rule_list_name(&change->named, typed, &daemon->rules, error);

	rule_list_add_all(&change->added, &change->named, &daemon->rules);
	err = err ?: rules_check_maps(&change->named, error);
	err = err ?: rules_try(daemon, &change->added, error);
	if (err)
		return err;
	vector_each(rule, &change->added.rules)
		dictionary_add(&change->new_maps, rule->name, strlen(rule->name), NULL)->number =
			ledger_absent_maps(rule->name);
	if (change->kind == REQUEST_LOAD) {
		rule_list_add_all(&change->removed, &daemon->rules, &change->named);
		err = rules_apply(daemon, &change->named, error);
	} else {
		err = replace_rules(daemon, NULL, &change->added, error);
	}
	if (err)
		remove_new_maps(change);
	return err;
}

void change_begin(struct daemon *daemon, enum request_kind kind, const struct rule_list *typed,
		  daemon_done *done, void *context)
{
	struct change *change = xcalloc(1, sizeof(*change));

	*change = (struct change){ daemon,
				   kind,
				   done,
				   context,
				   .skips = troubles_skips(&daemon->agent->troubles),
				   .newest_program = daemon->agent->programs_seen };
	if (!typed->rules.count && (kind == REQUEST_ENABLE || kind == REQUEST_DISABLE))
		change->err = error_set(&change->error, -EINVAL, "a rule is empty");
	else if (kind == REQUEST_DISABLE)
		change->err = disable(change, typed);
	else
		change->err = enable(change, typed); /* a renewal enables nothing */
	if (change->err) {
		finish(change);
		return;
	}
	vector_push(&daemon->changes, change);
	change->timer = alloc_checked(evtimer_new(daemon->base, on_timer, change));
	set_timer(change);
	review(change, false);
}

static void change_one(struct daemon *daemon, enum request_kind kind, const char *text,
		       daemon_done *done, void *context)
{
	struct rule_list typed = { 0 };

	rule_list_add_typed(&typed, text, NULL, NULL);
	change_begin(daemon, kind, &typed, done, context);
	rule_list_free(&typed);
}

void daemon_enable(struct daemon *daemon, const char *text, daemon_done *done, void *context)
{
	change_one(daemon, REQUEST_ENABLE, text, done, context);
}

void daemon_disable(struct daemon *daemon, const char *name, daemon_done *done, void *context)
{
	change_one(daemon, REQUEST_DISABLE, name, done, context);
}
