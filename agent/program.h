/* A connected program, and what it has loaded. */
#pragma once

#include <stdbool.h>
#include <tally/abi.h>

#include "util/vector.h"

struct agent;

struct program_module {
	struct catalog_file *file;
	uint32_t id;
	bool is_relocated, is_running;
	bool is_announced; /* its announcement is complete */
	bool is_fresh;	   /* it has had none of the rules */
	bool is_deferred;
};

struct program {
	uint64_t number; /* from 1, in order of arrival */
	uint32_t pid;	 /* in our namespace, or zero */
	uint32_t uid;
	char *path;		/* that was passed to exec */
	bool began_unobserved;	/* it, or a library of it, ran before it had the rules */
	const char *add_method; /* as tally_add_method() gives it, or NULL if it has not said */
	int failure;		/* a negative errno, if it could not set up the current rules */

	/* If it is reached through liblttng-ust, and so is never introduced: */
	bool has_idle_tracer;
	bool is_uncounted;
	const char *advice; /* or NULL */

	/* Private. */
	struct agent *agent;
	struct tally_abi_app *app;
	VECTOR(struct program_module) modules;
	struct ledger *ledger; /* the rules that it has been sent, or NULL */
	uint32_t *enablers;    /* their handles, or zero */
	struct update *update; /* under way, or NULL */
	uint32_t unanswered;   /* announcements of modules, each of which is due a REGISTER_DONE */
	bool is_introduced;    /* there has been one */
	bool needs_update;
};

struct program *program_new(struct agent *agent, struct tally_abi_app *app);

/* Hangs up on it. */
void program_free(struct program *program);

void program_notice(struct program *program, struct tally_abi_notice *notice);

/* The agent's rules have changed. */
void program_update(struct program *program);

struct program_module *program_module(const struct program *program, uint32_t id);

/* Whether it has done all that the current rules ask, as far as it can. */
bool program_obeys(const struct program *program);
