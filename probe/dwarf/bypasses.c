#include "probe/dwarf/bypasses.h"

/* How far to follow jumps to jumps, which may go round. */
#define MAX_HOPS 8

static bool is_idle(const struct node *node)
{
	return node->is_jump || node->is_filler;
}

/* When both ways of a branch lead to one place, gcc drops the branch and keeps its comparison. */
static const struct node *dropped_branch(const struct survey *survey, const struct node *last)
{
	if (last->is_jump && last->in_count == 1 && last->in->falls_through)
		last--;
	return survey_effects(survey, last).only_sets_flags ? last : NULL;
}

/* The branch that decides whether control goes to a node, or NULL. */
static const struct node *branch_to(const struct graph *graph, const struct node *node)
{
	each_edge_into(edge, node)
		if (edge_has_source(edge) && graph->nodes.items[edge->from].out_count == 2)
			return &graph->nodes.items[edge->from];
	return NULL;
}

/* In `if (a || b) continue;` the first branch may go straight to where the line's jump leads. */
static bool skips_jump(const struct node *own, const struct node *branch, const struct node *from)
{
	return own->is_jump && branch + 1 == own && from < branch && from->out_count == 2 &&
	       rows_share_line(from->row, branch->row);
}

/* The only code of `for (;;)` is the jump back from the end of its body. */
static bool closes_own_loop(const struct node *own, const struct edge *edge,
			    const struct node *head)
{
	return edge->is_back && own->onward == edge->to && own->rank > head->rank && own->row &&
	       head->row && own->row->line < head->row->line;
}

/* Whether an edge, to where the line's node leads, may carry runs of the line. */
static bool is_rival(const struct survey *survey, const struct node *own, const struct edge *edge)
{
	const struct node *nodes = survey->graph.nodes.items, *from = &nodes[edge->from];
	const struct node *branch = branch_to(&survey->graph, own);
	const struct node *dropped = dropped_branch(survey, from);

	if (from == own)
		return dropped;
	if (branch &&
	    (dropped ? rows_share_line(dropped->row, branch->row) : skips_jump(own, branch, from)))
		return true;
	return !rows_share_line(from->row, own->row) &&
	       closes_own_loop(own, edge, &nodes[edge->to]);
}

static bool node_may_be_bypassed(const struct survey *survey, const struct node *own)
{
	const struct node *nodes = survey->graph.nodes.items, *next = own;

	for (int hops = 0; hops < MAX_HOPS && is_idle(next) && next->onward != NO_NODE; hops++) {
		next = &nodes[next->onward];
		each_edge_into(edge, next)
			if (edge_has_source(edge) && is_rival(survey, own, edge))
				return true;
	}
	return false;
}

bool line_may_be_bypassed(const struct survey *survey, const node_list *nodes)
{
	vector_each(index, nodes)
		if (!is_idle(&survey->graph.nodes.items[*index]))
			return false;
	vector_each(index, nodes)
		if (node_may_be_bypassed(survey, &survey->graph.nodes.items[*index]))
			return true;
	return false;
}
