/* Maps that the agent hands to programs. */
#pragma once

#include "libcounter/maps.h"
#include "util/error.h"

/* A map and the descriptor by which programs get it. All zeroes if there is none. */
struct shared_map {
	struct tally_map *view;
	int fd;
	uint64_t identity;
};

/* A named one. If it does not exist, it is made with the options; without any, that is -ENOENT. */
int shared_map_open(struct shared_map *map, const struct tally_options *options, const char *name,
		    struct error *error);

/* An unnamed one. `name` is for messages. */
int shared_map_create(struct shared_map *map, const struct tally_options *options, const char *name,
		      struct error *error);

/* One in a file of the user's directory that is not listed as a map. A damaged one is replaced. */
int shared_map_keep(struct shared_map *map, const struct tally_options *options, const char *file,
		    struct error *error);
void shared_map_close(const struct shared_map *map);

/* Passes on each series that is above zero, and adds up what was dropped. */
typedef void series_reader(const struct tally_series *series, void *context);
int shared_map_read(const struct shared_map *map, unsigned int how, series_reader *take,
		    void *context, uint64_t *dropped);
