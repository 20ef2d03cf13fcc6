/* The agent's side of the map of troubles, which abi/troubles.h describes. */
#pragma once

#include "abi/troubles.h"
#include "agent/ledger.h"

/* One that is kept lasts as long as the named maps that it tells of. */
int troubles_open(struct shared_map *troubles, bool is_kept, struct error *error);

/* Counts one, as the runtime does. */
void troubles_add(const struct shared_map *troubles, const char *kind, const char *subject,
		  const char *detail);

/* A program has come, so the exec that began it, if that was seen, is no trouble. */
void troubles_end_exec(const struct shared_map *troubles, const char *path);

/* Adds them all to the snapshot as remarks, but for the skipped sites of other rules. */
int troubles_read(const struct shared_map *troubles, const struct rule_set *rules,
		  struct snapshot *snapshot, struct error *error);

/* How often programs have had to skip a site. */
uint64_t troubles_skips(const struct shared_map *troubles);

/* Adds to the number of each rule's token how many of its sites some program has skipped. */
void troubles_count_skipped(const struct shared_map *troubles, struct dictionary *by_token);
