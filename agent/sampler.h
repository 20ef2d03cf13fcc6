/*
 * Reading the totals of the user's named maps many times a second. The maps stay open, and the
 * directory is listed only when it may have changed.
 */
#pragma once

#include <time.h>

#include "agent/named_maps.h"

struct sampled_map;

struct sampler {
	struct named_maps named;
	void (*warn)(const char *format, ...) __attribute__((format(printf, 1, 2)));

	/* Private. */
	struct dictionary by_name; /* the latest map of each name that there has been */
	VECTOR(struct sampled_map *) open;
	struct dictionary told;
	struct timespec changed; /* when the directory did */
	uint64_t settled_ns;	 /* until when it is listed all the same, or zero */
	uint64_t listings;
};

/* Set `warn` first, which hears of each fault once. With no glob, every map is read. */
void sampler_open(struct sampler *sampler, char *const *globs, size_t glob_count);

/* A map that is removed and made again is another one, called "NAME (2)". */
void sampler_read(struct sampler *sampler, struct snapshot *snapshot);

/* Fails if a map could not be read, or a glob has never matched. */
int sampler_check(const struct sampler *sampler, struct error *error);

void sampler_close(struct sampler *sampler);
