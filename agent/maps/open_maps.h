/*
 * The maps that the agent keeps open between readings, so that a reading costs no mapping and no
 * page faults. Any thread may read through the table, while the control loop closes the maps whose
 * files are removed. Neither ever waits for the other.
 */
#pragma once

#include "agent/maps/named_maps.h"

struct event_base;
struct open_maps;

/* `base` is the control loop. */
struct open_maps *open_maps_new(struct event_base *base);

/* After the last reader has ended. */
void open_maps_free(struct open_maps *maps);

/* collect_map() on the file that has the name now. */
int open_maps_collect(struct open_maps *maps, const struct map_reading *wanted,
		      struct snapshot_map **added);
