/* Which instructions move to stubs, and how control follows them: each processor's own business. */
#pragma once

#include "probe/patch/site.h"

struct layout;

/* The sites are sorted and located. They and the index must outlast the layout. */
struct layout *layout_new(const struct reference_index *index, const sites_t *sites);
void layout_free(struct layout *layout);

/* The flags of the site's point. */
uint32_t layout_liveness(struct layout *layout, const struct patch_site *site);

/* Checks a site and moves its instruction. Gives NULL, or a refusal and changes nothing. */
const char *layout_place(struct layout *layout, const struct patch_site *site);

/* Writes the patches for the sorted sites that were placed, to which it may add blank ones. */
void layout_emit(struct layout *layout, sites_t *placed, struct table_builder *table);

/* In a live table, these stand for the last two: each site has a patch of its own. */
const char *layout_check_live(struct layout *layout, const struct patch_site *site,
			      const branches_t *loops);
void layout_emit_live(struct layout *layout, const struct patch_site *site, const branches_t *loops,
		      struct table_builder *table);
