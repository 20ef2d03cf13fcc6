#include "probe/dwarf/labels.h"

static bool names_function(const struct row *row, const struct definition *function)
{
	return row->source == function->source && row->line == function->line &&
	       row->column == function->column;
}

const struct row *previous_mark(struct trail *trail)
{
	while (edge_has_source(trail->edge) && trail->edge->from != trail->end) {
		const struct node *node = &trail->graph->nodes.items[trail->edge->from];

		while (trail->rows_passed < node->new_row_count) {
			const struct row *row =
				&node->new_rows[node->new_row_count - ++trail->rows_passed];

			if (row->is_statement)
				return row;
		}
		if (node->in_count != 1 || node->in->is_back)
			break;
		trail->edge = node->in;
		trail->rows_passed = 0;
	}
	return NULL;
}

bool loop_has_mark(struct graph *graph, const struct edge *back, mark_test *test,
		   const void *context)
{
	uint32_t stamp = graph_stamp(graph);
	node_list stack = { 0 };
	bool found = false;

	graph->nodes.items[back->to].chosen = stamp;
	vector_push(&stack, back->from);
	while (stack.count && !found) {
		struct node *node = &graph->nodes.items[stack.items[--stack.count]];

		if (node->chosen == stamp)
			continue;
		node->chosen = stamp;
		for (uint32_t i = 0; i < node->new_row_count; i++)
			found |=
				node->new_rows[i].is_statement && test(&node->new_rows[i], context);
		each_edge_into(edge, node)
			if (edge_has_source(edge) && graph_in_loop(graph, edge->from, back->to))
				vector_push(&stack, edge->from);
	}
	vector_free(&stack);
	return found;
}

struct caller {
	const struct survey *survey;
	const struct definition *function;
};

static bool is_written_in_caller(const struct row *mark, const void *context)
{
	const struct caller *caller = context;
	size_t owner = survey_owner(caller->survey, mark->source, mark->line);

	return owner != SIZE_MAX &&
	       caller->survey->members.items[owner]->function == caller->function;
}

/* Whether a mark starts an inlined copy, and the back edge closes a loop of that copy's own. */
static bool starts_copy_with_loop(struct survey *survey, const struct row *mark,
				  const struct edge *back)
{
	for (struct instance *copy = survey->graph.nodes.items[back->from].instance; copy->parent;
	     copy = copy->parent)
		if (names_function(mark, copy->function))
			return !loop_has_mark(&survey->graph, back, is_written_in_caller,
					      &(struct caller){ survey, copy->parent->function });
	return false;
}

static bool names_any_function(const struct survey *survey, const struct row *mark)
{
	size_t owner = survey_owner(survey, mark->source, mark->line);

	return owner != SIZE_MAX && names_function(mark, survey->members.items[owner]->function);
}

/* Whether a jump comes straight from a duplicate of a mark, and not from another call's copy of it.
 */
static bool follows_duplicate(const struct survey *survey, const struct edge *jump,
			      const struct row *mark)
{
	const struct row *first = survey->graph.nodes.items[jump->to].new_rows;
	struct trail trail = trail_to(&survey->graph, jump);
	bool is_duplicate = false, is_call = false;

	for (size_t i = (size_t)(mark - first) + 1; i--;) {
		const struct row *passed = first[i].is_statement ? previous_mark(&trail) : NULL;

		if (!first[i].is_statement)
			continue;
		if (!rows_share_line(passed, &first[i]) || passed->column != first[i].column)
			return is_duplicate && !is_call;
		/* The compiler has made two calls share the code that comes after their marks. */
		if (passed->address == survey->graph.nodes.items[jump->from].address)
			return true;
		is_duplicate = true;
		is_call = names_any_function(survey, passed);
	}
	return is_duplicate;
}

static bool jump_skips(struct survey *survey, const struct edge *jump, const struct row *mark)
{
	return follows_duplicate(survey, jump, mark) ||
	       (jump->is_back && starts_copy_with_loop(survey, mark, jump));
}

static bool is_work_of(const struct survey *survey, const struct node *node, const struct row *mark)
{
	for (struct instance *copy = node->instance; copy->parent; copy = copy->parent)
		if (names_function(mark, copy->function) ||
		    rows_share_line(instance_call(survey->info, copy), mark))
			return true;
	return rows_share_line(node->row, mark);
}

static bool block_has_work_of(const struct survey *survey, uint32_t first, const struct row *mark)
{
	const struct graph *graph = &survey->graph;

	for (uint32_t i = first; i < graph->nodes.count; i++) {
		const struct node *node = &graph->nodes.items[i];

		if (i > first && (node->in_count != 1 || !node->in->falls_through))
			break;
		if (is_work_of(survey, node, mark))
			return true;
		if (node->ends_block)
			break;
	}
	return false;
}

const struct edge *fall_through_into(const struct node *node)
{
	each_edge_into(edge, node)
		if (edge->falls_through || edge->from == FROM_CALLER)
			return edge;
	return NULL;
}

/* A loop that is entered by a jump falls from its last statement, as from `goto again`, to its
 * first. */
static bool ends_turn(const struct survey *survey, const struct trace *mark)
{
	const struct node *node = &survey->graph.nodes.items[mark->node];
	const struct row *row = mark->row;

	each_edge_into(edge, node)
		if (edge->is_back != edge->falls_through)
			return false;
	for (const struct row *later = row; later < node->new_rows + node->new_row_count; later++)
		if (later->is_statement && later->source == row->source &&
		    later->line < row->line &&
		    survey_owner(survey, row->source, later->line) ==
			    survey_owner(survey, row->source, row->line))
			return true;
	return false;
}

enum side side_of(struct survey *survey, const struct trace *mark)
{
	const struct node *node = &survey->graph.nodes.items[mark->node];
	const struct row *end = node->new_rows + node->new_row_count;

	if (node->in_count == 1 || !fall_through_into(node))
		return AFTER_LABEL;
	if (mark->node == survey->graph.entry && mark->row == node->new_rows)
		return BEFORE_LABEL;
	each_edge_into(edge, node)
		for (const struct row *later = mark->row; !edge->falls_through && later < end;
		     later++)
			if (later->is_statement && jump_skips(survey, edge, later))
				return BEFORE_LABEL;
	/* Code is not moved down past a label, so a statement with code after it began after it. */
	for (const struct row *earlier = node->new_rows; earlier <= mark->row; earlier++)
		if (earlier->is_statement && block_has_work_of(survey, mark->node, earlier))
			return AFTER_LABEL;
	return ends_turn(survey, mark) ? BEFORE_LABEL : EITHER_SIDE;
}
