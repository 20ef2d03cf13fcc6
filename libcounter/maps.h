/*
 * Maps for the tools: making unnamed ones, and finding named ones. <tally/tally.h> has the rest:
 * tally_map_options() describes a map, a cursor reads or resets it, tally_map_keys() and
 * tally_map_bytes() size it, tally_map_clear() zeroes it and tally_strerror() explains a failure.
 */
#pragma once

#include "libcounter/guest.h"

/*
 * Makes a sealed map in no directory, of any kind but a live gauge. Gives a close-on-exec
 * descriptor for tally_map_attach(), and a view to end with tally_map_detach().
 */
int tally_map_create_unnamed(const struct tally_options *options, int *fd, struct tally_map **map);

/* The names of the map's labels, in order. Valid while the map is open. */
const char *const *tally_map_labels(const struct tally_map *map, size_t *count);

/* Whether handles, resets and tally_map_clear() can change the map through this view. */
bool tally_map_is_writable(const struct tally_map *map);

/*
 * Starts a pass over totals, cheaply. *cursor is NULL or from an earlier call, for any map; close
 * it in the end, after a failure too. If the map has just `known_keys`, the series come without
 * keys.
 */
int tally_cursor_reopen(struct tally_map *map, uint64_t known_keys, struct tally_cursor **cursor);

/* A pass over many small maps waits for memory. These ask for it early, in this order. */
void tally_map_prefetch_view(const struct tally_map *map);
void tally_map_prefetch_header(const struct tally_map *map);
void tally_map_prefetch_key(const struct tally_map *map);

/* Below, a NULL `directory` is the user's own: $TALLY_DIR or its default. */

/* The path of that directory, for messages. Valid until the next call. */
const char *tally_own_directory(void);

struct tally_names {
	char **names; /* sorted by strcmp() */
	size_t count;
};

/* The user's own directory is empty if it does not exist; any other gives -ENOENT. */
int tally_list_maps(const char *directory, struct tally_names *list);
void tally_names_free(struct tally_names *list);

/*
 * Opens a map that exists, whatever its options; read-only if permissions allow no more. Installs
 * a SIGBUS handler, so that a file truncated under this view reads as -EBADMSG.
 */
int tally_map_find(const char *directory, const char *name, struct tally_map **map);

/*
 * From now on, notes what cursors reset through this view from tally_map_find(). They must not have
 * TALLY_READ_TOTAL too. Call it once.
 */
int tally_map_journal_resets(struct tally_map *map);

/*
 * Gives what has been noted back to the next reader, whatever others added or reset meanwhile. Safe
 * in a signal handler that has interrupted no call on this view.
 */
void tally_map_undo_resets(struct tally_map *map);

/* Ends a view from tally_map_find(). */
void tally_map_release(struct tally_map *map);

int tally_map_remove_from(const char *directory, const char *name);
