#include "probe/dwarf/marks.h"

#define UNSURE_SIDE "it begins where paths join, and may belong to only one of them"
#define UNSURE_HISTORY "control reaches one of its statements both from within it and from outside"

/* What may be the latest mark on the way to some point; a set of these. */
enum {
	IN_LINE = 1,
	OUTSIDE = 2
};

/* A mark takes no space, so one just before a label has the address of the code after it. */
enum side {
	AFTER_LABEL,
	BEFORE_LABEL,
	EITHER_SIDE
};

struct line {
	struct survey *survey;
	struct graph *graph;
	struct traces marks;
	size_t owner;
	node_list stack;
};

static bool same_line(const struct row *a, const struct row *b)
{
	return a && a->source == b->source && a->line == b->line;
}

static bool names_function(const struct row *row, const struct definition *function)
{
	return row->source == function->source && row->line == function->line &&
	       row->column == function->column;
}

/* The last mark on the straight way to an edge, short of its target; or NULL. */
static const struct row *last_mark_before(const struct graph *graph, const struct edge *edge)
{
	for (uint32_t head = edge->to; edge_has_source(edge) && edge->from != head;) {
		const struct node *node = &graph->nodes.items[edge->from];

		for (uint32_t i = node->new_row_count; i--;)
			if (node->new_rows[i].is_statement)
				return &node->new_rows[i];
		if (node->in_count != 1 || node->in->is_back)
			break;
		edge = node->in;
	}
	return NULL;
}

static bool is_written_in(const struct survey *survey, const struct row *row,
			  const struct definition *function)
{
	size_t owner = survey_owner(survey, row->source, row->line);

	return owner != SIZE_MAX && survey->members.items[owner]->function == function;
}

/* The mark is a loop's first test, of which the loop has its own; or starts a copy that loops. */
static bool precedes_loop(const struct survey *survey, const struct edge *back,
			  const struct row *mark)
{
	const struct row *last = last_mark_before(&survey->graph, back);

	if (same_line(last, mark) && last->column == mark->column)
		return true;
	for (struct instance *copy = survey->graph.nodes.items[back->from].instance; copy->parent;
	     copy = copy->parent)
		if (copy->entry == mark->address && names_function(mark, copy->function))
			return !last || !is_written_in(survey, last, copy->parent->function);
	return false;
}

static bool is_work_of(const struct survey *survey, const struct node *node, const struct row *mark)
{
	for (struct instance *copy = node->instance; copy->parent; copy = copy->parent)
		if (names_function(mark, copy->function) ||
		    (die_number(&copy->die, DW_AT_call_line, 0) == mark->line &&
		     die_source(survey->info, &copy->die, DW_AT_call_file) == mark->source))
			return true;
	return same_line(node->row, mark);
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

static const struct edge *fall_through_into(const struct node *node)
{
	each_edge_into(edge, node)
		if (edge->falls_through || edge->from == FROM_CALLER)
			return edge;
	return NULL;
}

static enum side side_of(const struct survey *survey, const struct trace *mark)
{
	const struct node *node = &survey->graph.nodes.items[mark->node];
	const struct row *end = node->new_rows + node->new_row_count;

	if (node->in_count == 1 || !fall_through_into(node))
		return AFTER_LABEL;
	each_edge_into(edge, node)
		for (const struct row *later = mark->row; edge->is_back && later < end; later++)
			if (later->is_statement && precedes_loop(survey, edge, later))
				return BEFORE_LABEL;
	/* Code is not moved down past a label, so a statement with code after it began after it. */
	for (const struct row *earlier = node->new_rows; earlier <= mark->row; earlier++)
		if (earlier->is_statement && block_has_work_of(survey, mark->node, earlier))
			return AFTER_LABEL;
	return EITHER_SIDE;
}

static struct hit hit_of(const struct survey *survey, const struct trace *mark, enum side side)
{
	return (struct hit){
		.node = mark->node,
		.view = (unsigned)(mark->row - survey->graph.nodes.items[mark->node].new_rows),
		.doubt = side == EITHER_SIDE ? UNSURE_SIDE : NULL,
	};
}

static bool is_edge(const struct edge *edge, void *only)
{
	return !only || edge == only;
}

static void count_mark(struct entries *entries, const struct survey *survey,
		       const struct trace *mark, enum side side)
{
	const struct edge *only = fall_through_into(&survey->graph.nodes.items[mark->node]);

	entries_add(entries, hit_of(survey, mark, side), is_edge,
		    side == BEFORE_LABEL ? (void *)only : NULL);
}

void enter_mark(struct entries *entries, struct survey *survey, const struct trace *mark)
{
	count_mark(entries, survey, mark, side_of(survey, mark));
}

/* IN_LINE, OUTSIDE, or zero for a row that says nothing, such as an inlined callee's. */
static unsigned effect_of(const struct line *line, const struct row *row)
{
	const struct row *own = line->marks.first->row;

	if (!row->is_statement || row->source != own->source || !row->line)
		return 0;
	if (row->line == own->line)
		return IN_LINE;
	return survey_owner(line->survey, row->source, row->line) == line->owner ? OUTSIDE : 0;
}

static unsigned effect_of_first(const struct line *line, const struct node *node, size_t rows)
{
	unsigned effect = 0;

	while (rows && !effect)
		effect = effect_of(line, &node->new_rows[--rows]);
	return effect;
}

/* Whether no turn of a loop need pass a mark of another line. */
static bool loop_is_within_line(const struct line *line, const struct edge *back)
{
	struct graph *graph = line->graph;
	node_list stack = { 0 };
	uint32_t stamp = graph_stamp(graph);
	bool is_within = true;

	graph->nodes.items[back->to].chosen = stamp;
	vector_push(&stack, back->from);
	while (stack.count && is_within) {
		struct node *node = &graph->nodes.items[stack.items[--stack.count]];

		if (node->chosen == stamp)
			continue;
		node->chosen = stamp;
		for (uint32_t i = 0; i < node->new_row_count; i++)
			is_within &= effect_of(line, &node->new_rows[i]) != OUTSIDE;
		each_edge_into(edge, node)
			if (edge_has_source(edge) && graph_in_loop(graph, edge->from, back->to))
				vector_push(&stack, edge->from);
	}
	vector_free(&stack);
	return is_within && effect_of_first(line, &graph->nodes.items[back->to],
					    graph->nodes.items[back->to].new_row_count) != OUTSIDE;
}

static bool holds_mark(const struct line *line, uint32_t head)
{
	for (size_t i = 0; i < line->marks.count; i++)
		if (graph_in_loop(line->graph, line->marks.first[i].node, head))
			return true;
	return false;
}

/* Whether the compiler has put a copy of a loop's test in front of it. */
static bool is_rotated(const struct line *line, uint32_t head)
{
	const struct trace *marks = line->marks.first, *end = marks + line->marks.count;

	for (const struct trace *inside = marks; inside < end; inside++) {
		if (!graph_in_loop(line->graph, inside->node, head))
			continue;
		for (const struct trace *other = marks; other < inside; other++)
			if (other->row->column == inside->row->column &&
			    !graph_in_loop(line->graph, other->node, head))
				return true;
	}
	return false;
}

/* In a loop on one line every test counts, so a turn that has had its test in front counts too. */
static bool starts_turn(const struct line *line, const struct edge *edge)
{
	const struct node *head = &line->graph->nodes.items[edge->to];

	if (head->loop != edge->to || !holds_mark(line, edge->to))
		return false;
	each_edge_into(back, head)
		if (back->is_back && (back == edge || !edge->is_back) &&
		    loop_is_within_line(line, back))
			return edge->is_back || is_rotated(line, edge->to);
	return false;
}

static unsigned follow(struct line *line, const struct edge *edge)
{
	if (edge->from == FROM_CALLER || starts_turn(line, edge))
		return OUTSIDE;
	if (edge_has_source(edge))
		vector_push(&line->stack, edge->from);
	return 0;
}

static unsigned history_of(struct line *line, const struct edge *last)
{
	uint32_t stamp = graph_stamp(line->graph);
	unsigned history = follow(line, last);

	while (line->stack.count) {
		struct node *node =
			&line->graph->nodes.items[line->stack.items[--line->stack.count]];
		unsigned effect;

		if (node->visited == stamp)
			continue;
		node->visited = stamp;
		effect = effect_of_first(line, node, node->new_row_count);
		history |= effect;
		if (!effect)
			each_edge_into(edge, node)
				history |= follow(line, edge);
	}
	return history ?: OUTSIDE;
}

static bool comes_from_outside(const struct edge *edge, void *line)
{
	return history_of(line, edge) & OUTSIDE;
}

static bool has_mixed_edge(struct line *line, const struct node *node)
{
	each_edge_into(edge, node)
		if (history_of(line, edge) == (IN_LINE | OUTSIDE))
			return true;
	return false;
}

/* Where the two histories join some way before the mark, they can be told apart there. */
static void count_by_history(struct entries *entries, struct line *line, struct hit hit)
{
	const struct node *nodes = line->graph->nodes.items;

	while (has_mixed_edge(line, &nodes[hit.node])) {
		const struct node *node = &nodes[hit.node];

		if (node->in_count != 1 || node->in->is_back ||
		    nodes[node->in->from].out_count != 1) {
			hit.doubt = UNSURE_HISTORY;
			break;
		}
		hit.node = node->in->from;
		hit.view = UINT_MAX;
	}
	entries_add(entries, hit, comes_from_outside, line);
}

static void consider(struct entries *entries, struct line *line, const struct trace *mark)
{
	const struct node *node = &line->graph->nodes.items[mark->node];
	unsigned before = effect_of_first(line, node, (size_t)(mark->row - node->new_rows));
	enum side side;

	if (before == IN_LINE)
		return;
	side = side_of(line->survey, mark);
	if (!before && side != BEFORE_LABEL)
		count_by_history(entries, line, hit_of(line->survey, mark, side));
	else if (before || comes_from_outside(fall_through_into(node), line))
		count_mark(entries, line->survey, mark, side);
}

void enter_line_by_marks(struct entries *entries, struct survey *survey, struct traces marks)
{
	const struct row *row = marks.first->row;
	struct line line = { survey, &survey->graph, marks,
			     .owner = survey_owner(survey, row->source, row->line) };

	for (size_t i = 0; i < marks.count; i++)
		consider(entries, &line, &marks.first[i]);
	vector_free(&line.stack);
}
