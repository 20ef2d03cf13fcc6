/* Writing the stubs of one table, and adding to those of earlier ones. Needs the control lock. */
#pragma once

#include "runtime/patch/history.h"
#include "runtime/patch/sites.h"

struct stubs {
	const struct session *session;
	struct module *module;
	struct site_set *sites;
	const struct abi_table *table;
	struct code_block *block;
	uint8_t **pieces;   /* where each was put */
	struct slot *slots; /* those that are yet to be published, and room for more */
	size_t slot_count;
	size_t slots_before; /* the latest stub */
};

/* The rest of the members must have been set. Call stubs_end() whether this fails or not. */
int stubs_start(struct stubs *stubs);
void stubs_end(struct stubs *stubs);

/* Gives the address at which the next stub will start. */
uintptr_t stubs_next(struct stubs *stubs);

/* Writes some pieces of a patch as that stub. False: something is out of its reach. */
bool stubs_write(struct stubs *stubs, struct abi_range pieces);

/* Copies code to where it will run, and fills in its field. False: likewise. */
bool stubs_place_code(const struct stubs *stubs, const struct abi_code *code, uint8_t *to);

/* The latest stub is not going to be used. */
void stubs_discard(struct stubs *stubs);

/* Lets later patches find the points of the stubs so far. */
void stubs_publish(struct stubs *stubs);

/* Whether a point has bindings to add to the slot that is at its place, which may be NULL. */
bool stubs_have_news(const struct stubs *stubs, const struct abi_point *point,
		     const struct slot *slot);

/* Adds those bindings to the slot, through code_queue(). */
int stubs_extend(struct stubs *stubs, const struct abi_point *point, struct slot *slot);

/* The jump that would send a slot to `target`; its size is zero if that cannot be done. */
struct jump slot_jump(struct slot *slot, uintptr_t target);
