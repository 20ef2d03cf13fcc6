/* Where gcc's marks (see marks.h) stand among the jumps and labels of a function. */
#pragma once

#include "probe/dwarf/survey.h"

/* A mark takes no space, so one just before a label has the address of the code after it. */
enum side {
	AFTER_LABEL,
	BEFORE_LABEL,
	EITHER_SIDE
};

enum side side_of(struct survey *survey, const struct trace *mark);

/* The way into a node that passes the marks before its label, or NULL. */
const struct edge *fall_through_into(const struct node *node);

/* Goes back over the marks on the straight way to an edge, short of the edge's target. */
struct trail {
	const struct graph *graph;
	const struct edge *edge;
	uint32_t end;
	uint32_t rows_passed; /* of the edge's source */
};

static inline struct trail trail_to(const struct graph *graph, const struct edge *edge)
{
	return (struct trail){ graph, edge, .end = edge->to };
}

/* NULL where the way is no longer straight. */
const struct row *previous_mark(struct trail *trail);

typedef bool mark_test(const struct row *mark, const void *context);

/* Whether a mark that passes the test is on the way round a loop to a back edge, its head apart. */
bool loop_has_mark(struct graph *graph, const struct edge *back, mark_test *test,
		   const void *context);
