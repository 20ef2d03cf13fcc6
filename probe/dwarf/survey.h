/* One host, indexed by source line, and the sites of its lines and inlined copies. */
#pragma once

#include "probe/arch/instruction.h"
#include "probe/dwarf/entries.h"
#include "probe/dwarf/sites.h"

/* Where a line shows in the code: a statement's mark in CODE_MARKED, else an instruction. */
struct trace {
	const struct row *row;
	uint32_t node;
	struct instance *instance; /* NULL for a mark, which may lie outside its function's code */
};

struct traces {
	const struct trace *first;
	size_t count;
};

struct survey {
	struct debug_info *info;
	struct graph graph;
	enum code_style style;
	bool knows_vectorised_loops;
	VECTOR(struct trace) traces;	   /* by line, instance and address */
	VECTOR(struct instance *) members; /* by where their functions are named, and address */
};

/* False if the host's code cannot be decoded. Free the survey either way. */
bool survey_start(struct survey *survey, struct debug_info *info, struct instance *host);
void survey_free(struct survey *survey);

struct effects survey_effects(const struct survey *survey, const struct node *node);

struct traces survey_traces(const struct survey *survey, const struct source *source,
			    unsigned line);

/*
 * The index among the members of the first instance of the function whose source holds a line: the
 * last to be named before it, lambdas apart. SIZE_MAX if there is none.
 */
size_t survey_owner(const struct survey *survey, const struct source *source, unsigned line);

/* The end of the run of members whose functions are named at one spot, as a template's are. */
size_t survey_run_end(const struct survey *survey, size_t first);

/* Which of such a run a mark at a node most likely belongs to. */
struct instance *survey_nearest(const struct survey *survey, size_t first, uint32_t node);

/* An inlined lambda or closure, whose lines lie within those of another function. */
bool instance_is_lambda(const struct instance *instance);
