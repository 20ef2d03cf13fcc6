/*
 * The one counter that all of liblttng-ust's programs add to: a slot for each rule and tracepoint.
 *
 * Its shards, and the list of what each slot is for, are files. So the next agent finds the hits
 * that this one had yet to take, and those of forked children, which never learn that it has gone.
 */
#pragma once

#include "abi/shards.h"
#include "util/dictionary.h"
#include "util/error.h"

/* A multiple of 64, or upstream's accesses to its flags would stray. */
#define SLOTS_MAX 262144

struct slots {
	struct tally_abi_shards *shards;
	struct dictionary owners; /* in order of slot; a token and then a tracepoint's name */
	int list;		  /* the same as a file */
	size_t list_size;
	size_t reserved;  /* how many slots have their pages */
	bool is_unshared; /* no program had the shards when they were opened */
};

/* Close them after a failure too. */
int slots_open(struct slots *slots, const char *directory, struct error *error);
void slots_close(struct slots *slots);

/* Makes all slots free again, if it can. They must be unshared, and have been taken. */
bool slots_forget(struct slots *slots);

/* Finds the slot, or adds it. The name fits a key. -E2BIG: all are in use. */
int64_t slots_find(struct slots *slots, uint64_t token, const char *event);

uint64_t slot_token(const struct slots *slots, size_t slot);
const char *slot_event(const struct slots *slots, size_t slot);

/* Gives the hits since it was last taken. */
int64_t slot_take(const struct slots *slots, size_t slot);

static inline size_t slots_count(const struct slots *slots)
{
	return slots->owners.entries.count;
}
