/* What each kind of point needs of the code around it, on any processor. */
#pragma once

#include "probe/code/references.h"
#include "probe/patch/planner.h"

/* Where control can join a moved instruction. Each comes after the points named. */
enum label {
	LABEL_START,
	LABEL_AFTER_ENTRY,
	LABEL_AFTER_LANDING_MARK, /* points asked for on a landing mark, which never moves */
	LABELS,
};

/* Requests with one address and kind. */
struct patch_site {
	uint64_t address;
	enum point_kind kind;
	struct region *region;
	struct instruction *instruction; /* the one that must move */
	enum label label;		 /* the last one before its point */
	const char *refusal;
	uint32_t point;
};

typedef VECTOR(struct patch_site) sites_t;

typedef VECTOR(const struct instruction *) branches_t;

/* By address, then kind. Points fire in this order too, those on a landing mark just after it. */
int compare_sites(const void *a, const void *b);

/* Gives each the instruction that must move, or a refusal, and collects the references to them. */
void locate_sites(struct reference_index *index, sites_t *sites);

/*
 * Appends the *bypasses*: the branches that must not pass the site's point, though they lead to its
 * place. Gives NULL or a refusal.
 */
const char *site_check(const struct reference_index *index, const struct patch_site *site,
		       branches_t *bypasses);

/* Where a bypass joins the instruction that has moved. */
static inline enum label label_of_bypass(const struct instruction *bypass,
					 const struct instruction *moved)
{
	return instruction_target(bypass) == moved->address ? LABEL_AFTER_LANDING_MARK
							    : LABEL_AFTER_ENTRY;
}

/*
 * Assembly may fault on purpose, for a signal handler that knows the place by its label, as in
 * Java's SafeFetch. Such a label has neither a size nor unwind information.
 */
bool may_be_expected_to_fault(const struct reference_index *index, const struct region *region,
			      const struct instruction *instruction);

void site_add_point(struct patch_site *site, uint32_t liveness, struct table_builder *table);

void pieces_add_point(struct table_builder *table, const struct patch_site *site);

/*
 * Appends the points that come before an instruction, taking its sites from `next` on, and notes
 * the piece at each label. An exit's point comes later: this gives its site, or NULL.
 */
const struct patch_site *pieces_add_points(struct table_builder *table,
					   const struct instruction *instruction,
					   const struct patch_site **next,
					   const struct patch_site *end, uint32_t labels[LABELS]);
