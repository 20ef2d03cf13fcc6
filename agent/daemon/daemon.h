/*
 * The long-running agent: an event loop around the core (agent/agent.h), with rules that change
 * and outlast it. The ways to reach it (the control socket, /metrics, D-Bus) are modules that
 * cli/agent.c starts after daemon_open() and stops before daemon_close().
 *
 * Everything here is for the loop's thread, except where it says otherwise.
 */
#pragma once

#include <pthread.h>

#include "agent/rule_list.h"

struct agent;
struct event_base;

struct daemon_options {
	const char *listen;	      /* HOST:PORT, "none", or NULL for the default */
	uint64_t hide_idle_ns;	      /* or 0 */
	const char *bus;	      /* "system", "session", an address, or NULL */
	VECTOR(const char *) sources; /* each [NAME=]DIR, checked by named_maps_add_source() */
	const char *config;	      /* a file of rules, or NULL */
	const char *state_dir;	      /* for checkpoints, or NULL */
	uint64_t checkpoint_ns;	      /* between them */
	bool serves_lttng;
};

enum daemon_measure {
	/* These rise and fall. */
	DAEMON_PROGRAMS, /* that are connected */
	DAEMON_PROGRAMS_LAGGING,
	DAEMON_PROGRAMS_UNOBSERVED, /* those that began so */
	DAEMON_RULES,
	DAEMON_RULES_PENDING, /* those that have matched nothing yet */
	DAEMON_SITES_TAKEN,
	DAEMON_SITES_SKIPPED,
	DAEMON_CHECKPOINT_TIME, /* of the last good one, in seconds since 1970; or zero */

	/* These only rise. */
	DAEMON_PROGRAMS_SEEN,
	DAEMON_CONNECTIONS_REFUSED,
	DAEMON_RELOAD_FAILURES,
	DAEMON_CHECKPOINT_FAILURES,
	DAEMON_MEASURE_COUNT,
};

struct daemon {
	const struct daemon_options *options;
	struct event_base *base; /* it has no locks: other threads must leave it alone */
	struct agent *agent;
	struct rule_list rules; /* in force, in the order of the agent's */

	/* Private. */
	uint64_t measures[DAEMON_MEASURE_COUNT];
	pthread_mutex_t rules_lock; /* held to replace `rules`, and by other threads to copy them */
	char *directory;
	char *kept_path;      /* where the rules are for the next agent */
	uint64_t config_hash; /* of the rules of --config, as last loaded */
	uint64_t started_ns, busy_ns;
	VECTOR(struct change *) changes; /* under way */
	struct checkpoints *checkpoints;
	struct lttng *lttng; /* or NULL */
	struct event *programs_event, *back_door_event, *signal_event;
};

/* What came of a change. It is valid during the callback. */
struct daemon_result {
	int err; /* a negative errno if nothing was changed */
	const char
		*message; /* why; or else warnings, a line each, such as of pending rules; or "" */
	const struct rule_list *rules;	 /* those that were enabled or disabled */
	const struct rule_list *removed; /* those that are no longer in force */
};

/* Called once: when running programs obey or after a bounded wait, at once after a failure. */
typedef void daemon_done(void *context, const struct daemon_result *result);

/* `text` is a rule as the user typed it. */
void daemon_enable(struct daemon *daemon, const char *text, daemon_done *done, void *context);

/* Disables the rules that fill the map of that name. -ENOENT: there are none. */
void daemon_disable(struct daemon *daemon, const char *name, daemon_done *done, void *context);

/* For any thread. The copy is the caller's, for rule_list_free(). */
void daemon_copy_rules(struct daemon *daemon, struct rule_list *copy);

/* For any thread. Measures are independent of each other, so they need no ordering. */
static inline uint64_t daemon_measure(const struct daemon *daemon, enum daemon_measure measure)
{
	return __atomic_load_n(&daemon->measures[measure], __ATOMIC_RELAXED);
}

/* Writes a line to standard error. For any thread. */
void daemon_log(const char *format, ...) __attribute__((format(printf, 1, 2)));

/*
 * Blocks the signals that the loop takes, so threads that are started later need not. `options`
 * must outlive the daemon. Close it after a failure too.
 */
int daemon_open(struct daemon *daemon, const struct daemon_options *options, struct error *error);

/* Until SIGINT or SIGTERM. The callbacks of changes under way are called before it returns. */
void daemon_run(struct daemon *daemon);

/* Fails, having said why, if the last checkpoint could not be taken. */
int daemon_close(struct daemon *daemon);
