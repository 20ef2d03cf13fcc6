/* The control flow of one host, instruction by instruction, with its loops and its lines. */
#pragma once

#include "probe/dwarf/instances.h"

/* In place of a node. */
#define NO_NODE UINT32_MAX
#define FROM_CALLER (UINT32_MAX - 1)
#define FROM_UNKNOWN (UINT32_MAX - 2) /* an exception, or a jump through a pointer */

struct edge {
	uint32_t from;
	uint32_t to;
	bool is_back;	    /* it closes a loop */
	bool falls_through; /* it is no jump */
};

struct node {
	uint64_t address;
	uint64_t callee;	    /* what a call names: a function, or a slot that leads to one */
	const struct row *row;	    /* the instruction's own, or NULL */
	const struct row *new_rows; /* those at this very address, which end with its own */
	uint32_t new_row_count;
	struct instance *instance; /* the innermost */

	struct edge *in; /* none if it is padding */
	uint32_t in_count;
	uint32_t out_count;
	uint32_t onward;   /* where the last of its edges out leads, or NO_NODE */
	uint32_t jumps_to; /* likewise, of those that do not fall through */
	uint8_t length;
	bool is_call;
	bool is_filler;
	bool is_jump; /* direct and unconditional */
	bool ends_block;
	bool serves_next; /* it belongs with the next instruction, whatever DWARF says */
	bool is_detached; /* control gets here only FROM_UNKNOWN */

	uint32_t rank;	/* every edge but a back edge leads to a higher one */
	uint32_t loop;	/* the head of the innermost loop that it is in, perhaps itself */
	uint32_t outer; /* of a loop's head: the head of the loop around */

	/* Of a loop's head, once repeats.c has looked. */
	bool loop_calls;
	bool loop_is_vectorised;

	/* For the use of searches, with stamps from graph_stamp(). */
	uint32_t visited;
	uint32_t chosen;
	uint32_t loop_has_chosen;
};

struct graph {
	struct instance *host;
	VECTOR(struct node) nodes; /* by address */
	VECTOR(struct edge) edges; /* by target */
	uint32_t entry;
	uint32_t stamps;
};

typedef VECTOR(uint32_t) node_list;

/* False if the host's code cannot be decoded. Free the graph either way. */
bool graph_build(struct graph *graph, struct debug_info *info, struct instance *host);
void graph_free(struct graph *graph);

/* The first node at or after an address; the number of nodes if there is none. */
uint32_t graph_index(const struct graph *graph, uint64_t address);

/* The last step of building: ranks, back edges and loops. The edges must be in place. */
void graph_find_loops(struct graph *graph);

bool graph_in_loop(const struct graph *graph, uint32_t node, uint32_t head);

static inline uint32_t graph_stamp(struct graph *graph)
{
	return ++graph->stamps;
}

static inline bool edge_has_source(const struct edge *edge)
{
	return edge->from < FROM_UNKNOWN;
}

/* NOLINTBEGIN(bugprone-macro-parentheses): `edge` is a declarator */
#define each_edge_into(edge, node) \
	for (__auto_type edge = (node)->in; edge < (node)->in + (node)->in_count; edge++)
/* NOLINTEND(bugprone-macro-parentheses) */
