#include "probe/dwarf/passes.h"

#include <limits.h>

/* What the paths to some point have passed; a set of these, which is empty if that is unknown. */
enum {
	BEEN_IN = 1,
	FRESH = 2
};

struct pass {
	struct graph *graph;
	uint32_t stamp; /* of the set's nodes, and of the loops whose turns count */
	uint32_t lowest_rank;
	const struct instance *caller;
	bool may_repeat;
	bool may_throw;
	node_list stack;
};

static bool is_chosen(const struct pass *pass, uint32_t node)
{
	return node < FROM_UNKNOWN && pass->graph->nodes.items[node].chosen == pass->stamp;
}

static bool is_callees(const struct pass *pass, uint32_t node)
{
	return is_chosen(pass, node) && pass->graph->nodes.items[node].instance != pass->caller;
}

static bool is_callees_loop(const struct pass *pass, uint32_t head)
{
	each_edge_into(edge, &pass->graph->nodes.items[head])
		if (edge->is_back && !is_callees(pass, edge->from))
			return false;
	return is_callees(pass, head);
}

static void choose(struct pass *pass, const node_list *set)
{
	struct node *nodes = pass->graph->nodes.items;

	pass->stamp = graph_stamp(pass->graph);
	pass->lowest_rank = UINT32_MAX;
	vector_each(index, set) {
		struct node *node = &nodes[*index];

		node->chosen = pass->stamp;
		if (node->is_detached || !node->in_count)
			continue;
		pass->may_throw |= node->is_call;
		if (node->rank < pass->lowest_rank)
			pass->lowest_rank = node->rank;
	}
	vector_each(index, set)
		for (uint32_t loop = nodes[*index].loop;
		     loop != NO_NODE && nodes[loop].loop_has_chosen != pass->stamp;
		     loop = nodes[loop].outer)
			if (!is_callees_loop(pass, loop))
				nodes[loop].loop_has_chosen = pass->stamp;
}

static unsigned history_at(const struct pass *pass, uint32_t index)
{
	const struct node *node;

	if (index == FROM_CALLER)
		return FRESH;
	/* A set that lies wholly within handlers is still ahead when an exception arrives. */
	if (index == FROM_UNKNOWN)
		return pass->lowest_rank == UINT32_MAX ? FRESH : 0;
	node = &pass->graph->nodes.items[index];
	if (node->chosen == pass->stamp)
		return BEEN_IN;
	if (node->loop_has_chosen == pass->stamp ||
	    (!node->is_detached && node->rank < pass->lowest_rank))
		return FRESH;
	return 0;
}

static unsigned history_of(struct pass *pass, const struct edge *last)
{
	uint32_t visit = graph_stamp(pass->graph);
	unsigned history = 0;

	pass->stack.count = 0;
	vector_push(&pass->stack, last->from);
	while (pass->stack.count && history != (BEEN_IN | FRESH)) {
		uint32_t index = pass->stack.items[--pass->stack.count];
		unsigned known = history_at(pass, index);
		struct node *node;

		history |= known;
		if (known || index == FROM_UNKNOWN ||
		    pass->graph->nodes.items[index].visited == visit)
			continue;
		node = &pass->graph->nodes.items[index];
		node->visited = visit;
		each_edge_into(edge, node)
			if (!edge->is_back)
				vector_push(&pass->stack, edge->from);
	}
	pass->may_repeat |= history == (BEEN_IN | FRESH);
	return history;
}

/*
 * Where an exception came from is not known. A handler that goes on with the function is taken to
 * be as far as the other ways there, and a clean-up within a line to follow that line's own call.
 */
static bool counts_after_exception(struct pass *pass, const struct node *node)
{
	each_edge_into(edge, node) {
		unsigned history = edge->is_back ? 0 : history_of(pass, edge);

		if (history)
			return (history & FRESH) || node->loop_has_chosen == pass->stamp;
	}
	return !pass->may_throw;
}

static bool enters(const struct edge *edge, void *context)
{
	struct pass *pass = context;
	const struct node *node = &pass->graph->nodes.items[edge->to];
	bool starts_turn = node->loop_has_chosen == pass->stamp;
	unsigned history;

	if (edge->is_back)
		return starts_turn;
	if (is_chosen(pass, edge->from))
		return false;
	history = history_of(pass, edge);
	return history ? history & FRESH : counts_after_exception(pass, node);
}

static void enter(struct entries *entries, const node_list *nodes, const struct instance *caller)
{
	struct pass pass = { .graph = entries->graph, .caller = caller };

	choose(&pass, nodes);
	vector_each(node, nodes)
		entries_add(entries, (struct hit){ .node = *node, .view = UINT_MAX }, enters,
			    &pass);
	entries->may_repeat = pass.may_repeat;
	vector_free(&pass.stack);
}

void enter_line_by_passes(struct entries *entries, const node_list *nodes,
			  const struct instance *instance)
{
	node_list work = { 0 };

	/* The jump that ends a loop or a branch is given to whatever line happens to be its last.
	 */
	vector_each(node, nodes)
		if (!entries->graph->nodes.items[*node].is_jump ||
		    entries->graph->nodes.items[*node].instance != instance)
			vector_push(&work, *node);
	enter(entries, work.count ? &work : nodes, instance);
	vector_free(&work);
}

static uint32_t boundary_at(const struct graph *graph, uint64_t address)
{
	uint32_t index = graph_index(graph, address);

	while (index && graph->nodes.items[index - 1].serves_next)
		index--;
	return index;
}

void enter_copy_by_passes(struct entries *entries, const struct instance *copy)
{
	const struct graph *graph = entries->graph;
	node_list nodes = { 0 };

	vector_each(extent, &copy->extents)
		for (uint32_t i = boundary_at(graph, extent->start),
			      end = boundary_at(graph, extent->end);
		     i < end; i++)
			vector_push(&nodes, i);
	enter(entries, &nodes, copy->parent);
	vector_free(&nodes);
}
