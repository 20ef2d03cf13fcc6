/*
 * The file in which the torture's writers keep their own record of what they count, and take their
 * orders. It owes nothing to Tally's code. books.py has the same layout.
 */
#pragma once

#include <stdint.h>

#define SEATS 8	  /* processes at a time */
#define THREADS 2 /* in each */
#define ACCOUNTS (2 * THREADS)
#define COLUMNS 8
#define FRESH_KEYS 4096

enum row {
	ROW_HANDLES,
	ROW_STRINGS,
	ROW_STEPPED,
	ROW_SITE,
	ROW_HISTOGRAM,
	ROW_RAISED,
	ROW_LOWERED,
	ROWS
};

/* Each rule has its own places, and RULE_ALL is on all of those too. */
enum rule {
	RULE_PLAIN,
	RULE_SUMS,
	RULE_SIZES,
	RULE_WORDS,
	RULE_TIMES,
	RULE_RETURNS,
	RULE_MARKS,
	RULE_ALL,
	RULES
};

/*
 * Whether a process has a rule. It calls another function in each case, so that the doubt about
 * some calls hides no error in the count of the others.
 */
enum belief {
	UNSURE,
	ON,
	OFF,
	BELIEFS
};

enum order {
	ORDER_NONE,
	ORDER_FORK,
	ORDER_SPAWN,
	ORDER_VFORK,
	ORDER_EXEC,
	ORDER_EXIT,
	ORDER_DIE
};

/* `most` rises before an update and `least` after it, so they differ by what a death left open. */
struct entry {
	uint64_t least, most;
};

/* Of one thread, or of its signal handler: nobody else writes to it. */
struct account {
	uint64_t updates;
	struct entry rows[ROWS][COLUMNS];
	struct entry calls[RULE_ALL][BELIEFS][COLUMNS];
	struct entry all_calls[RULE_ALL][BELIEFS];
	struct entry fresh[FRESH_KEYS];
};

struct seat {
	uint32_t pid;
	uint32_t is_ready;
	uint32_t order, child; /* the seat that a new process is to take */
	uint32_t parked[THREADS];
	uint32_t beliefs[RULES]; /* modulo BELIEFS; each change gives a new number */
	uint64_t seed;
	int64_t shares[ACCOUNTS]; /* of the live gauge */
};

struct books {
	uint32_t round; /* odd while writers may count; they park in the even ones */
	uint32_t newest_key;
	struct seat seats[SEATS];
	struct account accounts[SEATS][ACCOUNTS];
};
