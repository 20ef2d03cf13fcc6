/* A *site* is a binding of a patch table, at work in this process. */
#pragma once

#include "abi/patches.h"
#include "libcounter/guest.h"
#include "runtime/control/objects.h"
#include "runtime/hit/evaluate.h"
#include "runtime/process/modules.h"

/* A series of a rule's map, which is of one kind or the other. */
union series {
	struct tally_counter counter;
	struct tally_histogram histogram;
};

/* What a key leads to. */
struct destination {
	union series series;
	struct tally_counter unfinished; /* only for spans */
};

struct site {
	/*
	 * What hits read, with plain loads: code_flush() has put a barrier on every running thread
	 * before any can reach the site. Only is_active changes after that.
	 */
	struct hook hook;
	bool is_active;
	bool is_histogram;
	uint8_t label_count; /* after the first */
	int16_t weight;
	struct source filter, amount, *labels;
	struct destination fixed; /* if the site alone decides the key, or a span must be begun */
	uint64_t key_owner, span_owner;
	const struct site_set *set;
	const struct abi_binding *binding;
	const struct counter_maps *maps;
	struct tally_part event;

	const struct enabler *enabler;
	const struct site *next_at_point;
	bool is_inline;
};

/* The sites of one table. */
struct site_set {
	struct site_set *next;
	void *file;
	size_t file_size;
	struct abi_table table;
	const struct module *module;
	const uintptr_t **rows; /* the one that each inline count goes through; near the stubs */
	struct ust_sites *ust;	/* or NULL */
	struct site sites[];	/* one for each binding */
};

/* All of these need the control lock. */

/* Maps and checks a table. The set lasts as long as the module. */
int sites_load(struct module *module, int fd, uint64_t size, struct site_set **set);

/* Whether a binding has anything to add to the sites that earlier tables put at its point. */
bool site_is_new(const struct site *earlier, const struct abi_binding *binding,
		 const struct session *session);

/* The binding's site; NULL if the session has no enabler for it, or it had to be skipped. */
struct site *site_make(struct site_set *set, const struct abi_binding *binding,
		       const struct session *session);

/* Makes the site and writes its part of a stub. */
void site_emit(struct site_set *set, const struct abi_binding *binding,
	       const struct session *session, struct stub_writer *writer, uint32_t live);

/* Tells the agent that it is not counted. */
void site_skip(const struct site_set *set, const struct abi_binding *binding,
	       const struct session *session, const char *reason);

/* Turns sites on or off as their enablers now are: those of one set, or all. */
void sites_switch(struct site_set *set);
void sites_refresh(void);

/* The session has been disabled, and is about to be freed. */
void sites_disown(const struct session *session);

/* Undoes sites_load(), for a set that no code leads to. */
void sites_forget_latest(struct module *module);

/* The module has been unmapped, and a grace period has passed. */
void sites_forget(struct module *module);
