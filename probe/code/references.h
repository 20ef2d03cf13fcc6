/*
 * Everything in a module that refers to some chosen stretches of its code.
 *
 * One pass over the module, without decoding, collects what looks like a reference. Only those
 * that get in a patch's way are then checked, by decoding the region that they are in.
 */
#pragma once

#include "probe/code/map.h"

enum reference_kind {
	REFERENCE_JUMP = SIGHTING_JUMP,
	REFERENCE_CALL = SIGHTING_CALL,
	REFERENCE_ADDRESS = SIGHTING_ADDRESS,
	REFERENCE_CONSTANT = SIGHTING_CONSTANT,
	/* The rest are not from code. */
	REFERENCE_POINTER,
	REFERENCE_TABLE,
	REFERENCE_SYMBOL,
};

struct reference {
	uint64_t source; /* the address of the field */
	uint64_t target;
	enum reference_kind kind;
	uint32_t next;
};

typedef VECTOR(struct reference) references_t;

struct reference_index {
	struct code_map *map;
	uint32_t *heads; /* for each granule of code, its list; zero if it is not watched */
	references_t references;
	uint64_t from; /* around all that is watched */
	uint64_t to;
	addresses_t tables;
};

void reference_index_init(struct reference_index *index, struct code_map *map);
void reference_index_free(struct reference_index *index);

/* First choose the stretches, then collect once. */
void reference_index_watch(struct reference_index *index, uint64_t from, uint64_t to);
void reference_index_collect(struct reference_index *index);

/* Appends what seems to refer to [from, to). Fails if some of that was not watched. */
bool references_into(const struct reference_index *index, uint64_t from, uint64_t to,
		     references_t *found);

/*
 * Whether a reference is, or may be, what it seemed. Sets `instruction` to the one that it is
 * part of, or to NULL if it comes from data or from unknown bytes.
 */
bool reference_is_real(const struct reference_index *index, const struct reference *reference,
		       struct instruction **instruction);
