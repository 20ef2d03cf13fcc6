/* Gives sites their event names and their notes. */
#pragma once

#include "probe/dwarf/selection.h"
#include "probe/dwarf/source.h"

/* Both sort the sites too. */
void name_function_sites(struct selection *selection, debug_site_list *sites);
void name_line_sites(struct selection *selection, debug_site_list *sites);

/* The shortest end of a selected file's path that tells it from the others, or what was typed. */
const char *short_path(const struct selection *selection, const char *path);

static inline bool sites_share_line(const struct debug_site *a, const struct debug_site *b)
{
	return a->file == b->file && a->line == b->line;
}
