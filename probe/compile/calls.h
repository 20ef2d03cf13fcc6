/* The sites of a span that lasts as long as a call: its entry, its exits, and its tail calls'. */
#pragma once

#include "probe/search/search.h"

struct call_span {
	/* The function's exits. The first has the programs, and a scope at the entry. */
	const struct site *exits;
	size_t exit_count;
	uint32_t number;
	enum abi_action opening; /* ABI_ACTION_TIME or ABI_ACTION_BEGIN */
	bool follows_tail_calls; /* or else ends at them */
};

/* Appends the span's sites to the search, which must not be where `exits` points. */
void call_span_add(struct search *search, const struct call_span *span);

/* Once the planner has answered: drops what only served a span that was refused. */
void call_spans_settle(struct search *search);
