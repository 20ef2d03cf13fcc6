/* What `tally status` prints. */
#include <inttypes.h>
#include <time.h>
#include <unistd.h>

#include "agent/agent.h"
#include "agent/daemon/internal.h"
#include "agent/troubles.h"
#include "report/format/table.h"
#include "report/format/writers.h"
#include "util/file.h"

static const char *const rule_states[] = {
	[RULE_ACTIVE] = "active",
	[RULE_PENDING] = "pending",
	[RULE_SKIPPED] = "skipped",
	[RULE_MISTAKEN] = "mistaken",
};

struct status {
	struct daemon *daemon;
	struct snapshot snapshot; /* of remarks */
	VECTOR(const struct program *) programs;
	struct dictionary skipped_by_programs; /* from a rule's token to a number of sites */
	struct sink sink;
};

enum rule_state rule_state(struct daemon *daemon, size_t rule)
{
	const struct rule_outcome *outcome = agent_outcome(daemon->agent, rule);
	bool needs_end = daemon->agent->ledger->rules.rules.items[rule].action == RULE_TIME_TO;

	if (outcome_is_mistaken(outcome))
		return RULE_MISTAKEN;
	if (!outcome->has_matched || (needs_end && !outcome->verdict.end_matched))
		return RULE_PENDING;
	return outcome->sites_taken ? RULE_ACTIVE : RULE_SKIPPED;
}

static const char *program_state(const struct program *program)
{
	if (!program_obeys(program))
		return "lagging";
	if (program->is_uncounted)
		return "uncounted";
	return program->failure ? "failed" : "counting";
}

static uint64_t sites_skipped(const struct status *status, size_t rule)
{
	struct agent *agent = status->daemon->agent;
	const uint64_t *token = &agent->ledger->rules.rules.items[rule].token;
	const struct dictionary_entry *more =
		dictionary_find(&status->skipped_by_programs, token, sizeof(*token));

	return agent_outcome(agent, rule)->remarks.skipped.list.count + (more ? more->number : 0);
}

static void put_number(struct status *status, const char *before, uint64_t number)
{
	sink_text(&status->sink, before);
	sink_integer(&status->sink, number);
}

static void put_string(struct status *status, const char *before, const char *text)
{
	sink_text(&status->sink, before);
	sink_json(&status->sink, snapshot_text(&status->snapshot.arena, text));
}

static void put_json_rule(struct status *status, size_t index)
{
	struct daemon *daemon = status->daemon;
	const struct rule_outcome *outcome = agent_outcome(daemon->agent, index);
	const struct listed_rule *rule = &daemon->rules.rules.items[index];

	put_string(status, index ? ",\n  {\"name\": " : "\n  {\"name\": ", rule->name);
	put_string(status, ", \"rule\": ", rule->text);
	put_string(status, ", \"state\": ", rule_states[rule_state(daemon, index)]);
	put_number(status, ", \"sites_taken\": ", outcome->sites_taken);
	put_number(status, ", \"sites_skipped\": ", sites_skipped(status, index));
	sink_char(&status->sink, '}');
}

static void put_json_program(struct status *status, size_t index)
{
	const struct program *program = status->programs.items[index];

	put_number(status, index ? ",\n  {\"pid\": " : "\n  {\"pid\": ", program->pid);
	put_number(status, ", \"uid\": ", program->uid);
	put_string(status, ", \"path\": ", program->path);
	put_string(status, ", \"state\": ", program_state(program));
	if (program->advice)
		put_string(status, ", \"advice\": ", program->advice);
	if (program->add_method)
		put_string(status, ", \"add_method\": ", program->add_method);
	sink_text(&status->sink, ", \"began_unobserved\": ");
	sink_text(&status->sink, program->began_unobserved ? "true}" : "false}");
}

static void put_json(struct status *status)
{
	struct daemon *daemon = status->daemon;
	uint64_t checkpoint = daemon_measure(daemon, DAEMON_CHECKPOINT_TIME);

	put_number(status, "{\"version\": 1,\n \"agent\": {\"pid\": ", (uint64_t)getpid());
	put_string(status, ", \"directory\": ", daemon->directory);
	put_number(status, ", \"programs_seen\": ", daemon->agent->programs_seen);
	put_number(status, ", \"connections_refused\": ", daemon->agent->refused);
	put_number(status,
		   ", \"reload_failures\": ", daemon_measure(daemon, DAEMON_RELOAD_FAILURES));
	put_number(status, ", \"checkpoint_failures\": ",
		   daemon_measure(daemon, DAEMON_CHECKPOINT_FAILURES));
	if (checkpoint)
		put_number(status, ", \"checkpoint_time\": ", checkpoint);
	sink_text(&status->sink, "},\n \"rules\": [");
	for (size_t i = 0; i < daemon->rules.rules.count; i++)
		put_json_rule(status, i);
	sink_text(&status->sink, "],\n \"programs\": [");
	for (size_t i = 0; i < status->programs.count; i++)
		put_json_program(status, i);
	sink_char(&status->sink, ']');
	write_json_remarks(&status->sink, &status->snapshot, false);
	sink_text(&status->sink, "}\n");
}

static void add_texts(struct grid *grid, const char *const *texts, size_t count)
{
	for (size_t i = 0; i < count; i++)
		grid_text(grid, texts[i]);
}

static void put_rules(struct status *status, struct table *table)
{
	static const char *const headings[] = { "sites", "skipped", "state", "rule" };
	struct grid grid = { .columns = ARRAY_SIZE(headings), .numbers = 2, .indent = 1 };
	struct daemon *daemon = status->daemon;

	table_paragraph(table);
	if (daemon->rules.rules.count)
		add_texts(&grid, headings, grid.columns);
	else
		sink_text(table->sink, " No rules.\n");
	for (size_t i = 0; i < daemon->rules.rules.count; i++) {
		const struct rule_outcome *outcome = agent_outcome(daemon->agent, i);

		table_count_cell(table, &grid, outcome->sites_taken);
		table_count_cell(table, &grid, sites_skipped(status, i));
		grid_text(&grid, rule_states[rule_state(daemon, i)]);
		grid_text(&grid, daemon->rules.rules.items[i].text);
	}
	grid_finish(&grid, table->sink);
}

static const char *remark_on(const struct program *program)
{
	if (program->add_method && strcmp(program->add_method, "atomic") == 0)
		return program->began_unobserved ? "(began unobserved) (no rseq)" : "(no rseq)";
	return program->began_unobserved ? "(began unobserved)" : "";
}

static void put_programs(struct status *status, struct table *table)
{
	static const char *const headings[] = { "pid", "state", "program", "" };
	struct grid grid = { .columns = ARRAY_SIZE(headings), .numbers = 1, .indent = 1 };

	table_paragraph(table);
	if (status->programs.count)
		add_texts(&grid, headings, grid.columns);
	else
		sink_text(table->sink, " No programs.\n");
	vector_each(program, &status->programs) {
		table_count_cell(table, &grid, (*program)->pid);
		grid_text(&grid, program_state(*program));
		grid_text(&grid, (*program)->path);
		grid_text(&grid, (*program)->advice ?: remark_on(*program));
	}
	grid_finish(&grid, table->sink);
}

static void put_fault(struct status *status, const char *what, enum daemon_measure measure)
{
	if (!daemon_measure(status->daemon, measure))
		return;
	put_number(status, what, daemon_measure(status->daemon, measure));
	sink_text(&status->sink, "; the agent's log says why\n");
}

static void put_table(struct status *status)
{
	struct daemon *daemon = status->daemon;
	uint64_t checkpoint = daemon_measure(daemon, DAEMON_CHECKPOINT_TIME);
	struct table table = { &status->sink, true };

	put_number(status, " Agent ", (uint64_t)getpid());
	sink_text(table.sink, " for ");
	table_text(&table, daemon->directory);
	put_number(status, "\n Programs seen: ", daemon->agent->programs_seen);
	sink_char(table.sink, '\n');
	if (checkpoint) {
		put_number(status, " Last checkpoint: ", (uint64_t)time(NULL) - checkpoint);
		sink_text(table.sink, " s ago\n");
	}
	put_fault(status, " Connections refused: ", DAEMON_CONNECTIONS_REFUSED);
	put_fault(status, " Failed reloads: ", DAEMON_RELOAD_FAILURES);
	put_fault(status, " Failed checkpoints: ", DAEMON_CHECKPOINT_FAILURES);
	put_rules(status, &table);
	put_programs(status, &table);
	table_remarks(&table, &status->snapshot);
}

static int compare_programs(const void *left, const void *right)
{
	const struct program *a = *(const struct program *const *)left;
	const struct program *b = *(const struct program *const *)right;

	return COMPARE(a->pid, b->pid) ?: COMPARE(a->number, b->number);
}

int status_describe(struct daemon *daemon, bool is_json, char **text, struct error *error)
{
	struct status status = { .daemon = daemon };
	struct text_stream out;
	int err = agent_remarks(daemon->agent, &status.snapshot, error);

	vector_each(program, &daemon->agent->programs)
		vector_push(&status.programs, *program);
	troubles_count_skipped(&daemon->agent->troubles, &status.skipped_by_programs);
	vector_sort(&status.programs, compare_programs);
	text_stream_open(&out);
	sink_open(&status.sink, out.file);
	if (is_json)
		put_json(&status);
	else
		put_table(&status);
	sink_close(&status.sink);
	*text = text_stream_close(&out);
	vector_free(&status.programs);
	dictionary_free(&status.skipped_by_programs);
	snapshot_free(&status.snapshot);
	return err;
}
