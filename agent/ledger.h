/* A set of rules with the maps that they fill. It never changes; a new one takes its place. */
#pragma once

#include "agent/maps/shared_map.h"
#include "probe/rule/rule.h"
#include "report/snapshot.h"

/* The named companions of a rule's map. The first holds calls under way too, so it can fall. */
#define UNFINISHED_SUFFIX "_unfinished"
#define UNREADABLE_SUFFIX "_unreadable"

/* For the rules of one name. The last two have the same keys as the first. */
struct rule_maps {
	struct shared_map values, unfinished, unreadable;
	size_t rule_count;
	uint64_t traits; /* of `values`: all that its rules call for */
};

struct ledger {
	unsigned references;
	struct rule_set rules;	/* each with a token that stands for its text and its map */
	struct rule_maps *maps; /* by the index of a rule that is a leader */
	uint64_t key;		/* stands for all the tokens */
};

/*
 * Takes over the rules if it succeeds. Named maps that exist are used as they are, if their kind
 * and labels suit; `settings` give the capacity, width and arithmetic of new ones.
 */
int ledger_new(struct rule_set *rules, const struct tally_options *settings, bool is_named,
	       struct ledger **ledger, struct error *error);
struct ledger *ledger_hold(struct ledger *ledger);
void ledger_release(struct ledger *ledger);

/* The key of some rules, zero for none, becomes that of those and this one. */
uint64_t ledger_extend_key(uint64_t key, const struct rule *rule);

/* Whether those of the rule's named maps that exist suit it and its settings. */
int ledger_check_maps(const struct rule *rule, struct error *error);

/* Which of a named map and its companions do not exist, as bits for ledger_remove_maps(). */
unsigned ledger_absent_maps(const char *name);
void ledger_remove_maps(const char *name, unsigned which);

enum ledger_reading {
	LEDGER_SO_FAR,	 /* what has been counted since the last interval, if there was one */
	LEDGER_INTERVAL, /* the same, and a new interval begins */
	LEDGER_FINAL,	 /* the same, with what never finished */
};

int ledger_read(struct ledger *ledger, enum ledger_reading reading, struct snapshot *snapshot,
		struct error *error);
