/* What a place is about: its functions or its file, and the hosts that may have code for them. */
#pragma once

#include "probe/dwarf/instances.h"
#include "probe/dwarf/sites.h"
#include "util/arena.h"

struct selection {
	struct debug_info *info;
	const struct debug_place *place;
	char *file; /* the place's, normalised; or NULL */

	VECTOR(struct instance *) hosts;
	struct dictionary host_entries;	       /* several units may describe one host */
	VECTOR(struct definition *) functions; /* those that match */
	struct dictionary events;	       /* by definition: its event, or NULL for no match */
	struct dictionary sources;	       /* by address, the files of all this */
	struct arena strings;
};

/* Fails as debug_find_sites() does. Free the selection either way. */
int selection_make(struct selection *selection, struct debug_info *info,
		   const struct debug_place *place, bool for_lines, struct error *error);
void selection_free(struct selection *selection);

/* The event of a function that was selected, or NULL. */
const char *selection_event(const struct selection *selection, const struct definition *function);

bool selection_has_source(const struct selection *selection, const struct source *source);
