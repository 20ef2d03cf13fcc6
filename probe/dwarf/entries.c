#include "probe/dwarf/entries.h"

#include <limits.h>

#define MAX_REGION 1000 /* edges; far more than the start of a line has */
#define SHARED_INSTRUCTION \
	"control that enters it and control that is already in it meet at one instruction"

void entries_add(struct entries *entries, struct hit hit, edge_test *counts, void *context)
{
	const struct node *node = &entries->graph->nodes.items[hit.node];
	uint32_t total = 0;

	each_edge_into(edge, node)
		total += *vector_push(&entries->counted, counts(edge, context));
	if (total && total < node->in_count) {
		vector_push(&entries->partial, hit);
		return;
	}
	entries->counted.count -= node->in_count;
	if (total)
		vector_push(&entries->hits, hit);
}

/* An edge can be counted at its source if that has no other way out. */
static bool is_countable(const struct graph *graph, const struct edge *edge)
{
	return edge->from == FROM_CALLER ||
	       (edge_has_source(edge) && graph->nodes.items[edge->from].out_count == 1);
}

/*
 * The node that control passes exactly as often as an edge, because all ways from the one lead to
 * the other and there are no others; or NO_NODE. It must be one of those stamped as chosen.
 */
static uint32_t equivalent_before(struct graph *graph, const struct edge *last, uint32_t stamp,
				  bool across_calls)
{
	uint32_t start = NO_NODE, edges_in = 0, edges_out = 0;
	node_list stack = { 0 };
	bool is_closed = true;

	vector_push(&stack, last->from);
	while (stack.count && is_closed) {
		uint32_t index = stack.items[--stack.count];
		struct node *node = index < FROM_UNKNOWN ? &graph->nodes.items[index] : NULL;

		is_closed = node && index != last->to && ++edges_in < MAX_REGION &&
			    (across_calls || !node->is_call);
		if (!is_closed || node->visited == stamp)
			continue;
		node->visited = stamp;
		edges_out += node->out_count;
		if (node->chosen == stamp) {
			is_closed = start == NO_NODE;
			start = index;
			continue;
		}
		each_edge_into(edge, node)
			vector_push(&stack, edge->from);
	}
	vector_free(&stack);
	return is_closed && edges_in == edges_out ? start : NO_NODE;
}

/* Removes a hit that counts the same as an edge, if there is one. */
static bool take_hit_before(struct entries *entries, const struct edge *edge, bool across_calls)
{
	uint32_t stamp = graph_stamp(entries->graph), start;

	vector_each(hit, &entries->hits)
		entries->graph->nodes.items[hit->node].chosen = stamp;
	start = equivalent_before(entries->graph, edge, stamp, across_calls);
	vector_each(hit, &entries->hits) {
		if (hit->node == start && !hit->calls_only && !hit->doubt) {
			*hit = entries->hits.items[--entries->hits.count];
			return true;
		}
	}
	return false;
}

/*
 * In `for (i = 0; i < n; i++)`, the test is entered by each turn of the loop, and once from the
 * start of its own line, which is counted there. Counting the test alone comes to the same, unless
 * a call in between does not return.
 */
static bool count_whole_node(struct entries *entries, const struct node *node, const bool *counted,
			     bool is_last_resort)
{
	const struct edge *other = NULL;

	each_edge_into(edge, node) {
		if (*counted++)
			continue;
		if (other)
			return false;
		other = edge;
	}
	return other && take_hit_before(entries, other, is_last_resort);
}

static void count_at_sources(struct entries *entries, struct hit hit, const bool *counted)
{
	each_edge_into(edge, &entries->graph->nodes.items[hit.node]) {
		struct hit moved = hit;

		moved.calls_only = edge->from == FROM_CALLER;
		if (!moved.calls_only) {
			moved.node = edge->from;
			moved.view = UINT_MAX;
		}
		if (*counted++)
			vector_push(&entries->hits, moved);
	}
}

static void place(struct entries *entries, struct hit hit, const bool *counted)
{
	const struct node *node = &entries->graph->nodes.items[hit.node];
	bool countable = true;

	for (uint32_t i = 0; i < node->in_count; i++)
		countable &= !counted[i] || is_countable(entries->graph, &node->in[i]);
	if (count_whole_node(entries, node, counted, !countable)) {
		vector_push(&entries->hits, hit);
	} else if (countable) {
		count_at_sources(entries, hit, counted);
	} else {
		hit.doubt = SHARED_INSTRUCTION;
		vector_push(&entries->hits, hit);
	}
}

void entries_finish(struct entries *entries)
{
	const bool *counted = entries->counted.items;

	vector_each(hit, &entries->partial) {
		place(entries, *hit, counted);
		counted += entries->graph->nodes.items[hit->node].in_count;
	}
	vector_free(&entries->partial);
	vector_free(&entries->counted);
}
