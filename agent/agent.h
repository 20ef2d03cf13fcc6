/* The agent's core: it has the programs that connect to it count for a set of rules. */
#pragma once

#include <tally/abi.h>

#include "agent/catalog.h"
#include "agent/ledger.h"
#include "agent/program.h"

#define AGENT_BEGAN_TOO_SOON "it began before it had the agent's rules, and has ended"

enum agent_role {
	AGENT_OF_COMMAND, /* unnamed maps and fixed rules, for programs that we start */
	AGENT_OF_PROCESS, /* the same for one that is running, which stops counting when we go */
	AGENT_DAEMON,	  /* named maps and changing rules, on the socket in $TALLY_DIR */
};

struct agent {
	enum agent_role role;
	char *address;	/* a path, or an abstract name after an '@' */
	pid_t ancestor; /* whose descendants may connect, whatever their user; zero for ourselves */
	struct tally_abi_server *server;
	struct tally_abi_server *back_door; /* or NULL */
	struct ledger *ledger;		    /* the rules in force, and their maps */
	struct shared_map troubles;
	struct catalog catalog;
	VECTOR(struct program *) programs; /* those that are connected */
	uint64_t programs_seen;
	uint64_t refused; /* connections, for want of descriptors or of permission */
	int last_refusal; /* a negative errno */
	bool is_full;	  /* when the latest program came */

	bool has_released; /* a program has been let run */
	char *mistake;	   /* of a rule, found so early that the first program is being held */
};

/* Starts with no rules. -EADDRINUSE: another daemon is running. Close it after a failure too. */
int agent_open(struct agent *agent, enum agent_role role, struct error *error);
void agent_close(struct agent *agent);

/* Listens on ABI_BACK_DOOR too. Gives a descriptor to watch as well as agent_fd(). */
int agent_open_back_door(struct agent *agent, struct error *error);

/*
 * Replaces the rules, all or nothing, and starts to tell the programs. On success the set is taken
 * over and left empty. A rule whose text and map are as before goes on undisturbed. `settings` give
 * the capacity, width and arithmetic of the maps that have to be made.
 */
int agent_set_rules(struct agent *agent, struct rule_set *rules,
		    const struct tally_options *settings, struct error *error);

/* Call agent_work() whenever this is readable. It never waits for a program. */
int agent_fd(const struct agent *agent);
void agent_work(struct agent *agent);

/* For those that come by another server too. An application that is not welcome is freed. */
struct program *agent_welcome(struct agent *agent, struct tally_abi_app *app);
void agent_dismiss(struct agent *agent, struct program *program);
void agent_count_refusal(struct agent *agent, int error);

/* How many programs have yet to obey the rules; see program_obeys(). */
size_t agent_lagging(const struct agent *agent);

/* How the rule at that index has fared since it came into force. */
const struct rule_outcome *agent_outcome(struct agent *agent, size_t rule);

/*
 * Fails, and says why, if the rule has had nothing to count: with -ENOENT if it has matched no
 * file so far, and with -EINVAL if its expressions suit nothing that it has matched.
 */
int agent_judge(struct agent *agent, size_t rule, struct error *error);

/* For a program whose modules have been planned: false if it is the first, and a rule suits none.
 */
bool agent_may_release(struct agent *agent);

/* Adds the skipped sites, notes and unobserved programs to a snapshot, and marks the maps whose
 * rules have matched nothing. */
int agent_remarks(struct agent *agent, struct snapshot *snapshot, struct error *error);
