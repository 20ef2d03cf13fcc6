/* Finds a graph's loops: an edge closes one if it leads to an ancestor in a depth-first search. */
#include "probe/dwarf/graph.h"

struct visit {
	struct edge *untried; /* its next edge out */
	uint32_t first;	      /* its number in the order of arrival, from 1 */
	uint32_t last;	      /* the highest among its descendants, once it is finished */
	uint32_t group;	      /* leads towards the head of its outermost loop so far */
};

struct search {
	struct graph *graph;
	struct visit *visits;
	struct edge **siblings; /* for each edge, the next one out of the same node */
	node_list order;
	node_list stack;
	uint32_t next_rank;
};

static void arrive(struct search *search, uint32_t node, bool is_detached)
{
	vector_push(&search->order, node);
	vector_push(&search->stack, node);
	search->visits[node].first = (uint32_t)search->order.count;
	search->visits[node].group = node;
	search->graph->nodes.items[node].is_detached = is_detached;
}

static void search_from(struct search *search, uint32_t root)
{
	struct graph *graph = search->graph;

	arrive(search, root, root != graph->entry);
	while (search->stack.count) {
		uint32_t node = search->stack.items[search->stack.count - 1];
		struct visit *visit = &search->visits[node];
		struct edge *edge = visit->untried;

		if (!edge) {
			visit->last = (uint32_t)search->order.count;
			graph->nodes.items[node].rank = --search->next_rank;
			search->stack.count--;
			continue;
		}
		visit->untried = search->siblings[edge - graph->edges.items];
		if (!search->visits[edge->to].first)
			arrive(search, edge->to, root != graph->entry);
		else
			edge->is_back = !search->visits[edge->to].last;
	}
}

static uint32_t outermost(struct visit *visits, uint32_t node)
{
	while (visits[node].group != node)
		node = visits[node].group = visits[visits[node].group].group;
	return node;
}

/* The loop is those descendants of its head that lead to one of its back edges. */
static void collect_loop(struct search *search, uint32_t head)
{
	struct node *nodes = search->graph->nodes.items;
	struct visit *visits = search->visits;

	each_edge_into(edge, &nodes[head]) {
		if (edge->is_back) {
			nodes[head].loop = head;
			vector_push(&search->stack, edge->from);
		}
	}
	while (search->stack.count) {
		uint32_t node = outermost(visits, search->stack.items[--search->stack.count]);

		if (visits[node].first <= visits[head].first ||
		    visits[node].first > visits[head].last)
			continue;
		visits[node].group = head;
		if (nodes[node].loop == node)
			nodes[node].outer = head;
		else
			nodes[node].loop = head;
		each_edge_into(edge, &nodes[node])
			if (edge_has_source(edge))
				vector_push(&search->stack, edge->from);
	}
}

void graph_find_loops(struct graph *graph)
{
	struct search search = {
		.graph = graph,
		.visits = xcalloc(graph->nodes.count, sizeof(*search.visits)),
		.siblings = xcalloc(graph->edges.count, sizeof(*search.siblings)),
		.next_rank = (uint32_t)graph->nodes.count,
	};

	vector_each(edge, &graph->edges) {
		if (edge_has_source(edge)) {
			search.siblings[edge - graph->edges.items] =
				search.visits[edge->from].untried;
			search.visits[edge->from].untried = edge;
		}
	}
	search_from(&search, graph->entry);
	vector_each(edge, &graph->edges)
		if (edge->from == FROM_UNKNOWN && !search.visits[edge->to].first)
			search_from(&search, edge->to);
	vector_each(edge, &graph->edges)
		if (!search.visits[edge->to].first)
			search_from(&search, edge->to);
	for (size_t i = search.order.count; i--;)
		collect_loop(&search, search.order.items[i]);
	vector_free(&search.order);
	vector_free(&search.stack);
	free(search.visits);
	free(search.siblings);
}

bool graph_in_loop(const struct graph *graph, uint32_t node, uint32_t head)
{
	uint32_t loop = graph->nodes.items[node].loop;

	while (loop != NO_NODE && loop != head)
		loop = graph->nodes.items[loop].outer;
	return loop == head;
}
