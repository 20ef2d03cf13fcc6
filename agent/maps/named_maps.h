/* Reading the named maps of one directory or several into a snapshot. */
#pragma once

#include "agent/maps/collect.h"
#include "util/error.h"

struct map_source {
	char *name;	       /* its `source` label */
	const char *directory; /* NULL for the user's own */
	uint64_t device, inode;
};

/* A map that is to be added to a snapshot. */
struct map_reading {
	const char *directory; /* as in its source */
	const char *name;
	struct collect_options options;
	struct snapshot *snapshot;
};

/* All zeroes is no source, no pattern and plain values. */
struct named_maps {
	VECTOR(struct map_source) sources;
	char *const *patterns; /* globs; with none, every map is read */
	size_t pattern_count;
	struct collect_options options;

	/* If not NULL, this takes the place of opening each map for collect_map(). */
	int (*collect)(void *context, const struct map_reading *wanted,
		       struct snapshot_map **added);
	void *context;

	/* What could not be read or found, in words. Everything else was read all the same. */
	VECTOR(char *) faults;

	/* Private. */
	VECTOR(struct tally_map *) reset;
};

/* The path of the directory of a source or a reading. */
const char *map_directory(const char *directory);

/* Adds a directory given as [NAME=]DIR, which must outlive `maps`. */
int named_maps_add_source(struct named_maps *maps, const char *text, struct error *error);

/* Adds the user's own directory, unless it is among the others. Call this last. */
int named_maps_add_own(struct named_maps *maps, struct error *error);

/*
 * With further directories than the user's own, series get a `source` label, and maps of one name
 * become one. One that differs in shape from the first of its name is called NAME@SOURCE.
 */
void named_maps_read(struct named_maps *maps, struct snapshot *snapshot);

/* For when what was read could not be stored. Safe in a signal handler. */
void named_maps_undo_reset(const struct named_maps *maps);

/* Before reading again. */
void named_maps_forget_faults(struct named_maps *maps);

void named_maps_free(struct named_maps *maps);

/* "no map 'NAME' in DIRECTORY; did you mean...", or whatever else `err` means. Returns `err`. */
int named_map_error(struct error *error, const char *name, int err);
