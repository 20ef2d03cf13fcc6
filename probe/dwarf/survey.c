#include "probe/dwarf/survey.h"

#include <string.h>

static int compare_lines(const struct source *a, unsigned a_line, const struct source *b,
			 unsigned b_line)
{
	return COMPARE((uintptr_t)a, (uintptr_t)b) ?: COMPARE(a_line, b_line);
}

static int compare_traces(const void *left, const void *right)
{
	const struct trace *a = left, *b = right;

	return compare_lines(a->row->source, a->row->line, b->row->source, b->row->line) ?:
	       COMPARE((uintptr_t)a->instance, (uintptr_t)b->instance) ?:
	       COMPARE(a->node, b->node) ?: COMPARE(a->row, b->row);
}

static int compare_spots(const struct instance *a, const struct instance *b)
{
	const struct definition *one = a->function, *other = b->function;

	return compare_lines(one->source, one->line, other->source, other->line)
		       ?: COMPARE(one->column, other->column);
}

static int compare_members(const void *left, const void *right)
{
	const struct instance *a = *(struct instance *const *)left;
	const struct instance *b = *(struct instance *const *)right;

	return compare_spots(a, b) ?: COMPARE(a->entry, b->entry) ?: COMPARE(a->die.addr, b->die.addr);
}

static void add_trace(struct survey *survey, const struct row *row, uint32_t node,
		      struct instance *instance)
{
	if (row && row->source && row->line)
		vector_push(&survey->traces, (struct trace){ row, node, instance });
}

static void add_traces(struct survey *survey, uint32_t index)
{
	const struct node *node = &survey->graph.nodes.items[index];

	if (survey->style == CODE_MARKED) {
		for (uint32_t i = 0; i < node->new_row_count; i++)
			if (node->new_rows[i].is_statement)
				add_trace(survey, &node->new_rows[i], index, NULL);
		return;
	}
	add_trace(survey, node->row, index, node->instance);
	/* An inlined copy may be all the code that the line of its call has. */
	for (struct instance *copy = node->instance; copy->parent; copy = copy->parent)
		add_trace(survey, instance_call(survey->info, copy), index, copy->parent);
}

/*
 * Unoptimised, clang builds a constant anew just before each use. It gives those instructions no
 * line, and the scope of the first use, which may be in another inlined copy.
 */
static void give_constants_to_users(struct survey *survey)
{
	struct node *nodes = survey->graph.nodes.items;

	for (uint32_t next = (uint32_t)survey->graph.nodes.count - 1; next; next--) {
		struct node *node = &nodes[next - 1];

		node->serves_next = node->row && !node->row->line && node->onward == next &&
				    survey_effects(survey, node).may_build_constant;
		if (node->serves_next)
			node->instance = nodes[next].instance;
	}
}

bool survey_start(struct survey *survey, struct debug_info *info, struct instance *host)
{
	*survey = (struct survey){ .info = info, .style = host_style(info, host) };
	if (!graph_build(&survey->graph, info, host))
		return false;
	if (survey->style == CODE_PLAIN)
		give_constants_to_users(survey);
	for (uint32_t i = 0; i < survey->graph.nodes.count; i++)
		if (survey->graph.nodes.items[i].in_count)
			add_traces(survey, i);
	vector_sort(&survey->traces, compare_traces);
	vector_each(member, &host->members) {
		definition_source(info, (*member)->function);
		vector_push(&survey->members, *member);
	}
	vector_sort(&survey->members, compare_members);
	return true;
}

void survey_free(struct survey *survey)
{
	graph_free(&survey->graph);
	vector_free(&survey->traces);
	vector_free(&survey->members);
}

struct effects survey_effects(const struct survey *survey, const struct node *node)
{
	const uint8_t *bytes = module_bytes(survey->info->module, node->address, node->length);
	struct instruction instruction;

	if (!bytes || !instruction_decode(bytes, node->length, node->address, &instruction))
		return (struct effects){ 0 };
	return instruction_effects(&instruction, bytes);
}

static int compare_trace(const struct trace *trace, const struct source *source, unsigned line)
{
	return compare_lines(trace->row->source, trace->row->line, source, line);
}

struct traces survey_traces(const struct survey *survey, const struct source *source, unsigned line)
{
	const struct trace *all = survey->traces.items;
	size_t first = PARTITION(survey->traces.count, i, compare_trace(&all[i], source, line) < 0);
	size_t end = PARTITION(survey->traces.count, i, compare_trace(&all[i], source, line) <= 0);

	return (struct traces){ all + first, end - first };
}

bool instance_is_lambda(const struct instance *instance)
{
	const char *name = instance->function->name;

	return instance->parent && (strncmp(name, "operator()", strlen("operator()")) == 0 ||
				    strncmp(name, "{closure", strlen("{closure")) == 0);
}

size_t survey_owner(const struct survey *survey, const struct source *source, unsigned line)
{
	struct instance *const *all = survey->members.items;
	size_t end = PARTITION(
		survey->members.count, i,
		compare_lines(all[i]->function->source, all[i]->function->line, source, line) <= 0);

	while (end && instance_is_lambda(all[end - 1]))
		end--;
	if (!end || all[end - 1]->function->source != source)
		return SIZE_MAX;
	return PARTITION(end, i, compare_spots(all[i], all[end - 1]) < 0);
}

size_t survey_run_end(const struct survey *survey, size_t first)
{
	struct instance *const *all = survey->members.items;

	return PARTITION(survey->members.count, i, compare_spots(all[i], all[first]) <= 0);
}

struct instance *survey_nearest(const struct survey *survey, size_t first, uint32_t index)
{
	struct instance *const *run = survey->members.items + first;
	const struct node *node = &survey->graph.nodes.items[index];
	size_t started =
		PARTITION(survey_run_end(survey, first) - first, i, run[i]->entry <= node->address);

	for (struct instance *around = node->instance; around; around = around->parent)
		if (compare_spots(around, *run) == 0)
			return around;
	return run[started ? started - 1 : 0];
}
