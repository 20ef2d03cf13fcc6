#include "probe/dwarf/graph.h"

#include "probe/code/map.h"
#include "probe/patch/exits.h"

struct builder {
	struct graph *graph;
	struct code_map *map;
	VECTOR(struct instruction) instructions; /* one for each node */
	node_list table_jumps;
};

uint32_t graph_index(const struct graph *graph, uint64_t address)
{
	return (uint32_t)PARTITION(graph->nodes.count, i, graph->nodes.items[i].address < address);
}

static uint32_t node_at(const struct graph *graph, uint64_t address)
{
	uint32_t index = graph_index(graph, address);

	return index < graph->nodes.count && graph->nodes.items[index].address == address ? index
											  : NO_NODE;
}

static bool jumps_through_table(const struct region *region, const struct instruction *instruction)
{
	if (instruction->flow == FLOW_INDIRECT_JUMP)
		vector_each(jump, &region->indirect_jumps)
			if (jump->address == instruction->address)
				return jump->uses_table;
	return false;
}

static bool add_nodes(struct builder *builder, struct extent extent)
{
	struct graph *graph = builder->graph;
	struct code_map *map = builder->map;

	if (!code_region_around(map, extent.start))
		code_assume_start(map, extent.start);
	for (uint64_t at = extent.start; at < extent.end;) {
		const struct region *region = code_region_at(map, at);
		const struct instruction *instruction =
			region ? region_instruction_at(region, at) : NULL;

		if (!instruction)
			return false;
		for (; at < extent.end && at < region->end; at = instruction_end(instruction++)) {
			if (jumps_through_table(region, instruction))
				vector_push(&builder->table_jumps, (uint32_t)graph->nodes.count);
			vector_push(&builder->instructions, *instruction);
			vector_push(&graph->nodes,
				    (struct node){
					    .address = at,
					    .callee = instruction_calls(instruction) &&
								      instruction->field
							      ? instruction_target(instruction)
							      : 0,
					    .instance = graph->host,
					    .onward = NO_NODE,
					    .jumps_to = NO_NODE,
					    .length = instruction->length,
					    .is_filler = instruction->traits & TRAIT_FILLER,
					    .is_call = instruction_calls(instruction),
					    .is_jump = instruction->flow == FLOW_JUMP,
					    .ends_block = instruction->flow >= FLOW_BRANCH,
					    .loop = NO_NODE,
					    .outer = NO_NODE,
				    });
		}
	}
	return true;
}

static void add_edge(struct graph *graph, uint32_t from, uint32_t to, bool falls_through)
{
	struct edge edge = { from, to, .falls_through = falls_through };

	/* A jump out of the function is still a way to leave the instruction. */
	if (edge_has_source(&edge)) {
		graph->nodes.items[from].out_count++;
		graph->nodes.items[from].onward = to;
		if (!falls_through)
			graph->nodes.items[from].jumps_to = to;
	}
	if (to == NO_NODE)
		return;
	graph->nodes.items[to].in_count++;
	vector_push(&graph->edges, edge);
}

/*
 * A case is taken to belong to the last switch before it in the source, or else in the code. That
 * is wrong for the later cases of an outer switch, but makes up no loop.
 */
static uint32_t switch_of(const struct builder *builder, uint32_t index)
{
	const struct node *nodes = builder->graph->nodes.items;
	const struct row *start = nodes[index].new_rows, *best = NULL;
	uint32_t by_code = builder->table_jumps.items[0], by_source = NO_NODE;

	vector_each(jump, &builder->table_jumps) {
		const struct row *row = nodes[*jump].row;

		if (*jump < index)
			by_code = *jump;
		if (start && row && row->source == start->source && row->line <= start->line &&
		    (!best || row->line > best->line ||
		     (row->line == best->line && *jump < index))) {
			best = row;
			by_source = *jump;
		}
	}
	return best ? by_source : by_code;
}

static void add_jumps(struct builder *builder)
{
	struct graph *graph = builder->graph;

	for (uint32_t i = 0; i < builder->instructions.count; i++) {
		const struct instruction *instruction = &builder->instructions.items[i];

		if (instruction_jumps(instruction))
			add_edge(graph, i, node_at(graph, instruction_target(instruction)), false);
		if (instruction->flow == FLOW_INDIRECT_JUMP)
			add_edge(graph, i, NO_NODE, false);
		if (instruction->pin == PIN_TABLE && builder->table_jumps.count)
			add_edge(graph, switch_of(builder, i), i, false);
	}
}

/* What follows a call that does not return is a label, so only those callees are looked at. */
static bool is_last_call(const struct builder *builder, uint32_t index)
{
	const struct instruction *call = &builder->instructions.items[index];

	return instruction_calls(call) && (call[1].pin == PIN_LANDING_PAD ||
					   (builder->graph->nodes.items[index + 1].in_count &&
					    call_never_returns(builder->map, call)));
}

static void add_fall_throughs(struct builder *builder)
{
	struct graph *graph = builder->graph;

	for (uint32_t i = 0; i < builder->instructions.count; i++) {
		const struct instruction *instruction = &builder->instructions.items[i];
		const struct instruction *next = instruction + 1;
		const struct node *node = &graph->nodes.items[i];

		if (!node->in_count && node->is_filler && instruction->pin != PIN_LANDING_PAD &&
		    instruction->pin != PIN_ADDRESS)
			continue;
		if (!node->in_count)
			add_edge(graph, FROM_UNKNOWN, i, false);
		if (i + 1 < graph->nodes.count && instruction_goes_on(instruction) &&
		    next->address == instruction_end(instruction) && !is_last_call(builder, i))
			add_edge(graph, i, i + 1, true);
	}
}

static void group_edges(struct graph *graph)
{
	struct edge *grouped = xcalloc(graph->edges.count, sizeof(*grouped)), *next = grouped;

	vector_each(node, &graph->nodes) {
		node->in = next;
		next += node->in_count;
		node->in_count = 0;
	}
	vector_each(edge, &graph->edges) {
		struct node *node = &graph->nodes.items[edge->to];

		node->in[node->in_count++] = *edge;
	}
	free(graph->edges.items);
	graph->edges.items = grouped;
	graph->edges.room = graph->edges.count;
}

static void attach_rows(struct graph *graph, const struct unit *unit, struct extent extent)
{
	size_t next = unit_row_index(unit, extent.start);
	const struct row *rows = unit->rows.items, *own = NULL;
	uint32_t end = graph_index(graph, extent.end);

	for (uint32_t i = graph_index(graph, extent.start); i < end; i++) {
		struct node *node = &graph->nodes.items[i];

		for (; next < unit->rows.count && rows[next].address <= node->address; next++) {
			own = rows[next].source ? &rows[next] : NULL;
			if (!own)
				node->new_row_count = 0;
			else if (own->address == node->address && !node->new_row_count++)
				node->new_rows = own;
		}
		node->row = own;
	}
}

static void attach_instance(struct graph *graph, struct instance *instance)
{
	vector_each(extent, &instance->extents)
		for (uint32_t i = graph_index(graph, extent->start);
		     i < graph->nodes.count && graph->nodes.items[i].address < extent->end; i++)
			graph->nodes.items[i].instance = instance;
}

static bool decode(struct builder *builder, struct debug_info *info)
{
	struct graph *graph = builder->graph;
	uint64_t end = 0;

	info->failure =
		info->failure ?: code_map_of(info->module, &builder->map, &info->failure_text);
	if (info->failure)
		return false;
	vector_each(extent, &graph->host->extents) {
		if (extent->start < end || !add_nodes(builder, *extent))
			return false;
		end = extent->end;
	}
	graph->entry = node_at(graph, graph->host->entry);
	return graph->entry != NO_NODE;
}

bool graph_build(struct graph *graph, struct debug_info *info, struct instance *host)
{
	struct builder builder = { .graph = graph };
	bool decoded;

	*graph = (struct graph){ .host = host };
	decoded = decode(&builder, info);
	if (decoded) {
		unit_read_rows(info, host->unit);
		vector_each(extent, &host->extents)
			attach_rows(graph, host->unit, *extent);
		vector_each(member, &host->members)
			attach_instance(graph, *member);
		add_edge(graph, FROM_CALLER, graph->entry, false);
		add_jumps(&builder);
		add_fall_throughs(&builder);
		group_edges(graph);
		graph_find_loops(graph);
	}
	vector_free(&builder.instructions);
	vector_free(&builder.table_jumps);
	return decoded;
}

void graph_free(struct graph *graph)
{
	vector_free(&graph->nodes);
	vector_free(&graph->edges);
}
