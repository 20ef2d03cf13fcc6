/* What changed between two snapshots. */
#pragma once

#include "report/snapshot.h"
#include "util/error.h"

/*
 * Fills `changes` with a compared gauge for each map that differs, and for a histogram a second
 * one, NAME_sum. `dropped` is by how much that grew. Whatever makes either side inexact is carried
 * over. Fails if a name stands for two kinds of map. The keys stay those of `before` and `after`,
 * which must outlive the result.
 */
int snapshot_compare(struct snapshot *changes, struct snapshot *before, struct snapshot *after,
		     struct error *error);
