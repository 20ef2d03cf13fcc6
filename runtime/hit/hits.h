/* What happens when a site is hit. */
#pragma once

#include "runtime/patch/sites.h"
#include "runtime/process/identity.h"

/* These set the site's hook, and all that it needs. They need the control lock. */
void hits_prepare_inline(struct site *site);
int hits_prepare(struct site *site);

/* Runs the filter and the labels. Gives false if the hit is not to be counted. */
bool hit_select(const struct site *site, struct hit *hit, struct destination *destination);

/* Runs all of the site's programs, and counts. */
void hit_count(const struct site *site, struct hit *hit);

static inline bool site_is_active(const struct site *site)
{
	return __builtin_expect(__atomic_load_n(&site->is_active, __ATOMIC_RELAXED) &&
					!thread_identity.is_hidden,
				1);
}
