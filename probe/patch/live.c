/*
 * Each site gets a patch of its own. The patches may overlap: once one has moved an instruction,
 * the others' points join it there.
 */
#include "probe/patch/live.h"

#include "probe/patch/refusals.h"

static struct patch_site site_of_loop(struct code_map *map, const struct instruction *jump)
{
	struct region *region = code_region_at(map, jump->address);

	return (struct patch_site){ .address = jump->address,
				    .kind = POINT_EXIT,
				    .region = region,
				    .instruction = region_instruction_at(region, jump->address),
				    .label = LABEL_AFTER_LANDING_MARK };
}

static int compare_downwards(const void *a, const void *b)
{
	return COMPARE((*(const struct instruction *const *)b)->address,
		       (*(const struct instruction *const *)a)->address);
}

static const char *place(const struct reference_index *index, struct layout *layout,
			 struct patch_site *site, branches_t *loops, struct table_builder *table)
{
	const char *refusal =
		site_check(index, site, loops) ?: layout_check_live(layout, site, loops);

	vector_each(loop, loops)
		if ((*loop)->traits & TRAIT_FIXED || *loop == site->instruction)
			refusal = refusal ?: REFUSAL_LOOP;
	if (refusal)
		return refusal;
	vector_sort(loops, compare_downwards);
	vector_each(loop, loops) {
		struct patch_site jump = site_of_loop(index->map, *loop);

		site_add_point(&jump, 0, table);
		layout_emit_live(layout, &jump, &(branches_t){ 0 }, table);
	}
	if (site->kind != POINT_SYSCALL)
		site_add_point(site, layout_liveness(layout, site), table);
	layout_emit_live(layout, site, loops, table);
	return NULL;
}

/*
 * Downwards, since a door may freeze the bytes after it. At one instruction the entry comes first,
 * as only its own patch can deal with its loops.
 */
static int compare_turns(const void *a, const void *b)
{
	const struct patch_site *one = *(struct patch_site *const *)a,
				*other = *(struct patch_site *const *)b;

	return COMPARE(other->instruction->address, one->instruction->address)
		       ?: compare_sites(one, other);
}

void place_live_sites(const struct reference_index *index, struct layout *layout, sites_t *sites,
		      struct table_builder *table)
{
	VECTOR(struct patch_site *) turns = { 0 };
	branches_t loops = { 0 };

	vector_each(site, sites)
		if (!site->refusal)
			vector_push(&turns, site);
	vector_sort(&turns, compare_turns);
	vector_each(site, &turns) {
		loops.count = 0;
		(*site)->refusal = place(index, layout, *site, &loops, table);
	}
	vector_free(&loops);
	vector_free(&turns);
}
