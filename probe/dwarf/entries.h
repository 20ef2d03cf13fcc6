/*
 * What is to be counted is a set of edges: the ways into a line or an inlined copy. What can be
 * counted is instructions. This turns the one into the other.
 */
#pragma once

#include "probe/dwarf/graph.h"

/* An instruction to count. */
struct hit {
	uint32_t node;
	unsigned view;
	bool calls_only;   /* the entry of the host, but not a branch back to it */
	const char *doubt; /* NULL, or why it may count more or less than the entries */
};

typedef VECTOR(struct hit) hit_list;

struct entries {
	struct graph *graph;
	hit_list hits;
	const char *doubt; /* of all the hits, or NULL */
	bool may_repeat;   /* some path may be counted twice within one turn of its loop */

	/* Nodes of which only some edges count, and for each of their edges whether it does. */
	hit_list partial;
	VECTOR(bool) counted;
};

typedef bool edge_test(const struct edge *edge, void *context);

/* Counts the edges into the hit's node that pass the test. */
void entries_add(struct entries *entries, struct hit hit, edge_test *counts, void *context);

/* Completes `hits`, once everything is added, and frees the rest. */
void entries_finish(struct entries *entries);
