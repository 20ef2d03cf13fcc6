/*
 * liblttng-ust counts nothing, and says nothing, for a filter that does not fit a tracepoint's
 * fields. So we look at the fields, and say it in its place; and also where their types would make
 * the rule count otherwise under `tally run`.
 *
 * Those of tracepoints are read from the program's files. The library holds a lock while it answers
 * a command, and a child that is forked just then waits for it for ever at its exit.
 */
#pragma once

#include "agent/lttng/feeds.h"

/* All zeroes is an empty one. */
struct field_check {
	bool has_markers; /* whose arguments are listed as integers, and serve as strings too */
	VECTOR(size_t) waiting;	  /* slots of markers */
	size_t covered;		  /* how many of those were waiting when the list was made */
	struct dictionary listed; /* "EVENT" to its log level, and "EVENT FIELD" to its type */
	struct dictionary sizes; /* "EVENT FIELD" to an integer's size, negative if it has a sign */
	struct dictionary files; /* that have been read into those */
};

/* The program has asked for the slot. A marker's waits for the next list, if it needs one. */
void field_check_offer(struct field_check *check, struct feeds *feeds, size_t slot,
		       const struct program *program);

void field_check_add(struct field_check *check, const struct tally_abi_field *field);

/* The list is complete. */
void field_check_judge(struct field_check *check, struct feeds *feeds, const char *program);

/* Remarks on the slots that are still waiting, and have counted nothing. */
void field_check_end(struct field_check *check, struct feeds *feeds, const char *program);
