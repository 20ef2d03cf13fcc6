/*
 * A module's debug information: finding it and opening it.
 *
 * Names in this folder start with debug_, since dwarf_ is libdw's. All addresses are the module's
 * link-time ones. Whatever a function hands out lives as long as the debug_info, unless it has a
 * _free function. Damaged DWARF gives -EBADMSG, with an error that names the file.
 */
#pragma once

#include <libelf.h>
#include <stdbool.h>

#include "util/error.h"

struct module;
struct debug_info;

/* Where to look besides the usual places. Each is NULL, or directories separated by colons. */
struct debug_paths {
	const char *debug;  /* for separate debug files */
	const char *source; /* for source files that are not where they were compiled */
};

/*
 * Finds the module's DWARF: in the module itself, or in a file found by build id or debug link,
 * never over the network. It reads only headers, so it is also the cheap test of whether there is
 * any. -ENOENT means that there is none, and -ESTALE that there is only a file from another build,
 * which the error names. `paths` may be NULL. The module must outlive the result.
 */
int debug_info_open(struct module *module, const struct debug_paths *paths, struct debug_info **out,
		    struct error *error);

void debug_info_close(struct debug_info *info);

/* The file that holds the DWARF. A separate one has the symbols that were stripped, but no code. */
const char *debug_info_path(const struct debug_info *info);
Elf *debug_info_elf(const struct debug_info *info);
bool debug_info_is_separate(const struct debug_info *info);
