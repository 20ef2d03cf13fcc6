/*
 * Reading the totals of named maps many times a second. The maps stay open, and the
 * directories are listed only when one may have changed.
 */
#pragma once

#include "agent/maps/named_maps.h"
#include "report/names.h"

struct open_view;

struct sampler {
	struct named_maps named;

	/* Private. */
	warn_fn *warn;
	struct dictionary by_name; /* the latest map of each name in each directory */
	VECTOR(struct open_view) open;
	struct tally_cursor *cursor;
	struct dictionary told;
	struct names shown;
	uint64_t stamps;     /* of the directories */
	uint64_t settled_ns; /* until when they are listed all the same, or zero */
	uint64_t listings;
};

/*
 * First give `named` its sources and patterns. The maps of further directories are called
 * NAME@SOURCE. `warn` hears of each fault once.
 */
void sampler_open(struct sampler *sampler, warn_fn *warn);

/*
 * The snapshot is empty at first, and then as the last call left it. A map that is removed and made
 * again is another one, called "NAME (2)".
 */
void sampler_read(struct sampler *sampler, struct snapshot *snapshot);

/* Fails if a map or a directory could not be read, or a glob has never matched. */
int sampler_check(const struct sampler *sampler, struct error *error);

void sampler_close(struct sampler *sampler);
