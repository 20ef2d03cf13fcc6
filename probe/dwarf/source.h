/* Source files: their names and their text. */
#pragma once

#include <stddef.h>

#include "probe/dwarf/info.h"

/* There is one for each path, so they compare by address. */
struct source {
	const char *path;     /* without `.`, `..` and doubled slashes */
	const char *as_given; /* with them, since `..` may follow a symbolic link */

	bool text_read;
	const char **lines; /* the first is line 1; NULL if the file cannot be read */
	unsigned line_count;
	bool is_newer; /* than the module, so it may not be what was compiled */
};

/* The file that a line table calls `name`. The compilation's directory may be NULL. */
struct source *source_get(struct debug_info *info, const char *directory, const char *name);

/* Fills in `lines`, once, and says whether there are any. */
bool source_read(struct debug_info *info, struct source *source);

/* `path` without `.`, `..` and doubled slashes. The caller frees it. */
char *path_normalize(const char *path);

const char *path_base(const char *path);

/* Whether `tail` is the last components of `path`, or all of it. */
bool path_ends_with(const char *path, const char *tail);

/* A descriptor, or a negative errno. It never waits, as opening a FIFO would. */
int open_regular_file(const char *path);
