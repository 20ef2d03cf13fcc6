#include "probe/dwarf/repeats.h"

#include <string.h>

#include "probe/dwarf/source.h"

static bool is_intrinsic(const struct node *node)
{
	return node->row && strstr(node->row->source->path, MACHINE_INTRINSICS_HEADER);
}

static void find_vectorised_loops(struct survey *survey)
{
	struct node *nodes = survey->graph.nodes.items;

	vector_each(node, &survey->graph.nodes)
		if (node->loop != NO_NODE)
			nodes[node->loop].loop_calls |= node->is_call;
	vector_each(node, &survey->graph.nodes) {
		struct node *head = node->loop == NO_NODE ? NULL : &nodes[node->loop];

		if (head && !head->loop_calls && !head->loop_is_vectorised && !is_intrinsic(node))
			head->loop_is_vectorised =
				survey_effects(survey, node).is_packed_arithmetic;
	}
	survey->knows_vectorised_loops = true;
}

bool is_in_vectorised_loop(struct survey *survey, uint32_t node)
{
	uint32_t head = survey->graph.nodes.items[node].loop;

	if (head == NO_NODE)
		return false;
	if (!survey->knows_vectorised_loops)
		find_vectorised_loops(survey);
	return survey->graph.nodes.items[head].loop_is_vectorised;
}

/* Copies of a call have one target and come from one column. */
static struct dictionary_entry *copies_of(struct dictionary *calls, const struct node *call)
{
	uint64_t key[] = { call->callee, call->row->column };

	return dictionary_add(calls, key, sizeof(key), NULL);
}

static bool is_own_call(const struct node *node, const struct instance *instance)
{
	return node->callee && node->instance == instance && node->row && node->row->column;
}

bool count_unrolled_calls(struct entries *entries, const node_list *nodes,
			  const struct instance *instance)
{
	const struct node *all = entries->graph->nodes.items, *commonest = NULL;
	struct dictionary calls = { 0 };
	uint64_t most = entries->hits.count ?: 1;

	vector_each(index, nodes) {
		if (is_own_call(&all[*index], instance) &&
		    ++copies_of(&calls, &all[*index])->number > most) {
			commonest = &all[*index];
			most++;
		}
	}
	dictionary_free(&calls);
	if (!commonest)
		return false;
	entries->hits.count = 0;
	vector_each(index, nodes)
		if (is_own_call(&all[*index], instance) &&
		    all[*index].callee == commonest->callee &&
		    all[*index].row->column == commonest->row->column)
			vector_push(&entries->hits,
				    (struct hit){ .node = *index, .view = UINT_MAX });
	return true;
}
