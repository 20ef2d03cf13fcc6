/* A *feed* is a `ust:` rule at work in liblttng-ust: it moves its slots' hits to the rule's map. */
#pragma once

#include "agent/agent.h"
#include "agent/lttng/slots.h"
#include "probe/compile/upstream.h"

#define LTTNG_ADVICE "start it with 'tally run'"

struct feed {
	uint64_t token;
	bool is_in_force;
	size_t enablers; /* that programs have for it */
	size_t slot_count;

	/* While it is in force or has enablers; otherwise its hits are thrown away. */
	struct ledger *ledger;
	const struct rule *rule;
	struct upstream_rule compiled;
};

struct feed_slot {
	struct feed *feed;
	bool is_checked; /* a filter that names fields has been seen to fit, or not to */
};

struct feeds {
	struct agent *agent;
	struct slots slots;
	VECTOR(struct feed_slot) by_slot;
	struct dictionary judged;   /* "SLOT PROGRAM": one name may have other fields elsewhere */
	struct dictionary by_token; /* feeds never move or end */
};

/* Takes up what the last agent left. Close them after a failure too. */
int feeds_open(struct feeds *feeds, struct agent *agent, const char *directory,
	       struct error *error);
void feeds_close(struct feeds *feeds);

/* The agent's rules have changed. */
void feeds_follow_rules(struct feeds *feeds);

/* Brings the maps up to date. */
void feeds_drain(struct feeds *feeds);

/* Answers a program's KEY. -ENOENT: the rule is not for that tracepoint; others are reported. */
int64_t feeds_slot(struct feeds *feeds, const struct program *program, uint64_t token,
		   const char *event);

/* Adds to what `tally status` says of the rule, unless it says so already. Frees the text. */
void feed_remark(struct feeds *feeds, const struct feed *feed, bool is_skip, const char *event,
		 char *text);
