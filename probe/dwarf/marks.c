#include "probe/dwarf/marks.h"

#include "probe/dwarf/labels.h"

#define UNSURE_SIDE "it begins where paths join, and may belong to only one of them"
#define UNSURE_HISTORY "control reaches one of its statements both from within it and from outside"

#define MAX_LIFT 64 /* instructions */

/* What may be the latest mark on the way to some point; a set of these. */
enum {
	IN_LINE = 1,
	OUTSIDE = 2
};

struct line {
	struct survey *survey;
	struct graph *graph;
	struct traces marks;
	size_t owner;
	node_list stack;
};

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

static bool is_of_other_line(const struct row *mark, const void *line)
{
	return effect_of(line, mark) == OUTSIDE;
}

static bool loop_is_within_line(const struct line *line, const struct edge *back)
{
	const struct node *head = &line->graph->nodes.items[back->to];

	return effect_of_first(line, head, head->new_row_count) != OUTSIDE &&
	       !loop_has_mark(line->graph, back, is_of_other_line, line);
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

static const struct row *rows_end(const struct node *node)
{
	return node->new_row_count ? node->new_rows + node->new_row_count : NULL;
}

/* The latest mark before this one in its block, or NULL. */
static const struct row *mark_before(const struct node *node, const struct row *row)
{
	for (;;) {
		while (row && row > node->new_rows)
			if ((--row)->is_statement)
				return row;
		if (node->in_count != 1 || !node->in->falls_through || node[-1].ends_block)
			return NULL;
		node--;
		row = rows_end(node);
	}
}

/* Whether a block has work of the line, and no mark of it. */
static bool continues_line(const struct graph *graph, const struct node *node,
			   const struct row *own)
{
	const struct node *first = node, *end = graph->nodes.items + graph->nodes.count;
	bool has_work = false;

	for (; node < end && (node == first || node->in_count == 1); node++) {
		for (uint32_t i = 0; i < node->new_row_count; i++)
			if (node->new_rows[i].is_statement &&
			    rows_share_line(&node->new_rows[i], own))
				return false;
		has_work |= rows_share_line(node->row, own);
		if (node->ends_block)
			break;
	}
	return has_work;
}

/* The branch that ends a mark's block, if it belongs to the statement that began just before. */
static const struct node *earlier_branch(const struct graph *graph, const struct trace *mark)
{
	const struct node *node = &graph->nodes.items[mark->node], *last = node;
	const struct row *before = mark_before(node, mark->row);

	while (!last->ends_block && last + 1 < graph->nodes.items + graph->nodes.count &&
	       last - node < MAX_LIFT)
		last++;
	return last->out_count == 2 && !last->is_call && rows_share_line(before, last->row) &&
			       before->source == mark->row->source &&
			       before->line < mark->row->line &&
			       mark_before(last, rows_end(last)) == mark->row
		       ? last
		       : NULL;
}

/*
 * Where gcc schedules across blocks, as for aarch64, it may lift a mark above the branch that
 * guards the statement. Gives the edge that leads to the statement then, or NULL.
 */
static const struct edge *edge_below_lifted(const struct graph *graph, const struct trace *mark)
{
	const struct node *branch = earlier_branch(graph, mark);
	const struct node *nodes = graph->nodes.items, *taken, *next;
	bool is_taken;

	if (!branch || branch->jumps_to == NO_NODE || branch->onward == NO_NODE)
		return NULL;
	taken = &nodes[branch->jumps_to];
	next = &nodes[branch->onward];
	is_taken = continues_line(graph, taken, mark->row);
	if (is_taken == continues_line(graph, next, mark->row))
		return NULL;
	each_edge_into(edge, is_taken ? taken : next)
		if (edge->from == branch - nodes)
			return edge;
	return NULL;
}

static void consider(struct entries *entries, struct line *line, const struct trace *mark)
{
	const struct node *node = &line->graph->nodes.items[mark->node];
	unsigned before = effect_of_first(line, node, (size_t)(mark->row - node->new_rows));
	const struct edge *below;
	enum side side;

	if (before == IN_LINE)
		return;
	below = edge_below_lifted(line->graph, mark);
	if (below)
		return entries_add(entries, (struct hit){ .node = below->to, .view = UINT_MAX },
				   is_edge, (void *)below);
	side = side_of(line->survey, mark);
	if (!before && side != BEFORE_LABEL)
		count_by_history(entries, line, hit_of(line->survey, mark, side));
	else if (before || comes_from_outside(fall_through_into(node), line))
		count_mark(entries, line->survey, mark, side);
}

static bool enters_loop_untested(const struct edge *edge, void *line)
{
	return !edge->is_back && history_of(line, edge) == OUTSIDE;
}

/* Whether a loop starts with a statement of its body, which its `for` or `while` line precedes. */
static bool starts_with_body(const struct line *line, const struct node *head)
{
	for (uint32_t i = 0; i < head->new_row_count; i++)
		if (effect_of(line, &head->new_rows[i]))
			return head->new_rows[i].line > line->marks.first->row->line;
	return false;
}

/* Whether the straight way from a mark to the end of an edge passes a conditional branch. */
static bool has_branch_after(const struct line *line, const struct trace *mark,
			     const struct edge *edge)
{
	const struct node *nodes = line->graph->nodes.items;
	uint32_t at = edge->from;

	while (nodes[at].out_count != 2 && at != mark->node)
		at = nodes[at].in->from;
	return nodes[at].out_count == 2;
}

/* The head of the loop that the branch after a mark closes, or NULL. */
static const struct node *loop_closed_after(const struct line *line, const struct trace *mark)
{
	const struct node *nodes = line->graph->nodes.items;
	uint32_t head = nodes[mark->node].loop;

	if (head == NO_NODE)
		return NULL;
	each_edge_into(edge, &nodes[head]) {
		struct trail trail = trail_to(line->graph, edge);

		if (edge->is_back && nodes[edge->from].out_count <= 2 &&
		    previous_mark(&trail) == mark->row && has_branch_after(line, mark, edge))
			return &nodes[head];
	}
	return NULL;
}

/* When gcc can tell that a loop's first test passes, it may drop the test and its mark. */
static void count_first_tests(struct entries *entries, struct line *line)
{
	struct dictionary heads = { 0 };

	for (size_t i = 0; i < line->marks.count; i++) {
		const struct node *head = loop_closed_after(line, &line->marks.first[i]);
		bool is_new = false;

		if (head && starts_with_body(line, head) &&
		    !edge_below_lifted(line->graph, &line->marks.first[i]))
			dictionary_add(&heads, &head->loop, sizeof(head->loop), &is_new);
		if (is_new)
			entries_add(entries, (struct hit){ .node = head->loop },
				    enters_loop_untested, line);
	}
	dictionary_free(&heads);
}

void enter_line_by_marks(struct entries *entries, struct survey *survey, struct traces marks)
{
	const struct row *row = marks.first->row;
	struct line line = { survey, &survey->graph, marks,
			     .owner = survey_owner(survey, row->source, row->line) };

	for (size_t i = 0; i < marks.count; i++)
		consider(entries, &line, &marks.first[i]);
	count_first_tests(entries, &line);
	vector_free(&line.stack);
}
