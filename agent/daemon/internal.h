/* What the daemon's own files share. */
#pragma once

#include <event2/event.h>

#include "agent/daemon/daemon.h"
#include "agent/daemon/request.h"
#include "util/clock.h"

/* daemon.c */

/* A new event that has been added. `timeout` may be NULL. */
struct event *daemon_watch(struct daemon *daemon, int fd, short what, event_callback_fn callback,
			   void *context, const struct timeval *timeout);

void daemon_take_measures(struct daemon *daemon);

static inline void daemon_set_measure(struct daemon *daemon, enum daemon_measure measure,
				      uint64_t value)
{
	__atomic_store_n(&daemon->measures[measure], value, __ATOMIC_RELAXED);
}

static inline void daemon_count(struct daemon *daemon, enum daemon_measure measure)
{
	__atomic_fetch_add(&daemon->measures[measure], 1, __ATOMIC_RELAXED);
}

/* changes.c */

/* For the kinds of request that change the rules. */
void change_begin(struct daemon *daemon, enum request_kind kind, const struct rule_list *typed,
		  daemon_done *done, void *context);

/* Ends the changes that programs obey; or, if `is_last_call`, all of them. */
void changes_review(struct daemon *daemon, bool is_last_call);

/* rules.c */

/* Puts a copy of the list in force. Failing to keep it for the next agent is only logged. */
int rules_apply(struct daemon *daemon, const struct rule_list *list, struct error *error);

/* Whether the rules suit those of their maps that exist. */
int rules_check_maps(const struct rule_list *list, struct error *error);

/* Whether their expressions suit what they would match in running programs. */
int rules_try(struct daemon *daemon, const struct rule_list *list, struct error *error);

/* A file that the rule matches, among all that programs have ever loaded; or NULL. */
const char *rules_find_in_past(struct daemon *daemon, const struct listed_rule *rule);

/* The first rules: those of the last agent, or of --config. */
int rules_start(struct daemon *daemon, struct error *error);
void rules_reload(struct daemon *daemon);

/* status.c */

enum rule_state {
	RULE_ACTIVE,
	RULE_PENDING,  /* it has matched nothing yet */
	RULE_SKIPPED,  /* so was each site that it matched */
	RULE_MISTAKEN, /* its expressions suit nothing that it has matched */
};

enum rule_state rule_state(struct daemon *daemon, size_t rule);

/* Gives the text, for the caller to free. */
int status_describe(struct daemon *daemon, bool is_json, char **text, struct error *error);
