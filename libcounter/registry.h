/*
 * The process's open maps. Opening a file again shares its view, so a thousand call sites, or a
 * plugin that is loaded a thousand times, cost one mapping. Lock-free: threads that open a new
 * file at the same time may get a view each.
 */
#pragma once

#include "libcounter/view.h"

#include <sys/stat.h>

static inline bool tally_is_view_of(const struct tally_map *map, const struct stat *file)
{
	return map->inode == file->st_ino && map->device == file->st_dev;
}

/* Takes a reference to the view of this file, if there is one. */
struct tally_map *tally_registry_find(const struct stat *file);

/* Enters a new view, with one reference. */
int tally_registry_add(struct tally_map *map);

/* Calls `visit` with each view, holding a reference meanwhile. */
void tally_registry_each(void (*visit)(struct tally_map *map));
