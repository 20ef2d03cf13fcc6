/* The maps that programs count into for a set of rules, and the one for all that went wrong. */
#pragma once

#include "abi/troubles.h"
#include "agent/snapshot.h"
#include "libcounter/maps.h"
#include "probe/rule.h"

/* A map and the descriptor by which programs get it. All zeroes if there is none. */
struct shared_map {
	struct tally_map *view;
	int fd;
};

/* For the rules of one name. The last two have the same keys as the first. */
struct rule_maps {
	struct shared_map values, unfinished, unreadable;
};

struct ledger {
	const struct rule_set *rules;
	struct rule_maps *maps; /* by the index of a rule that is a leader */
	struct shared_map troubles;
};

/* `settings` gives the capacity, width and arithmetic. Close the ledger after a failure too. */
int ledger_open(struct ledger *ledger, const struct rule_set *rules,
		const struct tally_options *settings, struct error *error);
void ledger_close(struct ledger *ledger);

/* Adds to a key of the troubles map, as the runtime does. */
void ledger_trouble(struct ledger *ledger, const char *kind, const char *subject,
		    const char *detail, int64_t amount);

enum ledger_reading {
	LEDGER_INTERVAL, /* what is new since the last reading, and nothing that may yet change */
	LEDGER_FINAL,	 /* that, with what never finished, and the troubles */
};

int ledger_read(struct ledger *ledger, enum ledger_reading reading, struct snapshot *snapshot,
		struct error *error);
