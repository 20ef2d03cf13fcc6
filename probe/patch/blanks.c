#include "probe/patch/blanks.h"

static struct patch_site site_at(struct region *region, struct instruction *instruction,
				 enum point_kind kind)
{
	return (struct patch_site){ .address = instruction->address,
				    .kind = kind,
				    .region = region,
				    .instruction = instruction,
				    .label = LABEL_AFTER_LANDING_MARK };
}

/* The landing mark before an instruction, or else the instruction itself. */
static const struct instruction *head_of(const struct region *region,
					 const struct instruction *instruction)
{
	return instruction - (instruction > region->instructions.items &&
			      (instruction[-1].traits & TRAIT_LANDING_MARK));
}

static bool find_entry(const struct reference_index *index, struct region *region,
		       struct instruction *instruction, struct patch_site *entry)
{
	const struct instruction *head = head_of(region, instruction);

	*entry = site_at(region, instruction, POINT_ENTRY);
	entry->address = head->address;
	entry->label = LABEL_START;
	return head->pin == PIN_START || code_name_at(index->map, head->address);
}

/* No other code is changed for the sake of a blank site. */
static bool needs_no_bypass(const struct reference_index *index, const struct patch_site *site)
{
	branches_t bypasses = { 0 };
	bool is_plain = !site_check(index, site, &bypasses) && !bypasses.count;

	vector_free(&bypasses);
	return is_plain;
}

bool hides_entry(const struct reference_index *index, struct region *region,
		 struct instruction *instruction)
{
	struct patch_site entry;

	return find_entry(index, region, instruction, &entry) && !needs_no_bypass(index, &entry);
}

/* A loop to the entry is diverted at its exit point too. Other branches are spared the cost. */
static bool may_need_exit(const struct region *region, const struct instruction *instruction)
{
	const struct instruction *first = region->instructions.items;
	uint64_t target = instruction_target(instruction);

	if (instruction->flow != FLOW_BRANCH)
		return instruction->flow >= FLOW_JUMP && instruction->flow <= FLOW_RETURN;
	return !region_holds(region, target) || target == first->address ||
	       ((first->traits & TRAIT_LANDING_MARK) && target == instruction_end(first));
}

void list_blank_sites(const struct reference_index *index, struct region *region,
		      struct instruction *instruction, sites_t *found)
{
	bool is_filler = instruction->traits & TRAIT_FILLER;
	struct patch_site site;

	if (find_entry(index, region, instruction, &site) && needs_no_bypass(index, &site))
		vector_push(found, site);
	site.kind = POINT_INSTRUCTION;
	site.label = LABEL_AFTER_ENTRY;
	if (site.address != instruction->address && needs_no_bypass(index, &site))
		vector_push(found, site);
	if (is_filler &&
	    (instruction->length > MACHINE_MARKER_SIZE || instruction->traits & TRAIT_FIXED))
		return;
	if (is_filler)
		vector_push(found, site_at(region, instruction, POINT_MARKER));
	vector_push(found, site_at(region, instruction, POINT_INSTRUCTION));
	if (may_need_exit(region, instruction))
		vector_push(found, site_at(region, instruction, POINT_EXIT));
}

void add_blank_sites(sites_t *sites, sites_t *blanks, struct table_builder *table)
{
	size_t asked_for = sites->count;

	vector_sort(blanks, compare_sites);
	vector_each(site, blanks)
		if ((site == blanks->items || compare_sites(site - 1, site)) &&
		    !bsearch(site, sites->items, asked_for, sizeof(*site), compare_sites))
			site_add_point(vector_push(sites, *site), 0, table);
	vector_sort(sites, compare_sites);
	vector_free(blanks);
}
