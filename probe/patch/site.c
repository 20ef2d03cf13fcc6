#include "probe/patch/site.h"

#include <linux/rseq.h>
#include <string.h>

#include "probe/code/function.h"
#include "probe/patch/refusals.h"

int compare_sites(const void *a, const void *b)
{
	const struct patch_site *one = a, *other = b;

	return COMPARE(one->address, other->address) ?: COMPARE(one->kind, other->kind);
}

void site_add_point(struct patch_site *site, uint32_t liveness, struct table_builder *table)
{
	site->point = (uint32_t)table->points.count;
	vector_push(&table->points, (struct abi_point){ .address = site->address,
							.flags = liveness,
							.kind = site->kind });
}

static bool is_of_kind(const struct instruction *instruction, enum point_kind kind)
{
	switch (kind) {
	case POINT_MARKER:
		return (instruction->traits & (TRAIT_FILLER | TRAIT_FIXED)) == TRAIT_FILLER;
	case POINT_EXIT:
		return instruction->flow >= FLOW_BRANCH && instruction->flow <= FLOW_RETURN;
	case POINT_SYSCALL:
		return instruction->flow == FLOW_SYSTEM_CALL;
	default:
		return true;
	}
}

static const char *find_instruction(struct code_map *map, struct patch_site *site)
{
	if (!code_span_at(map, site->address))
		return REFUSAL_NOT_CODE;
	site->region = code_region_around(map, site->address);
	if (!site->region && site->kind <= POINT_MARKER) {
		code_assume_start(map, site->address);
		site->region = code_region_around(map, site->address);
	}
	if (!site->region)
		return REFUSAL_NO_BOUNDS;
	if (!region_holds(site->region, site->address))
		return REFUSAL_UNDECODABLE;
	site->instruction = region_instruction_at(site->region, site->address);
	if (!site->instruction)
		return REFUSAL_NOT_AN_INSTRUCTION;
	return is_of_kind(site->instruction, site->kind) ? NULL : REFUSAL_WRONG_INSTRUCTION;
}

static struct function *owner_of(struct code_map *map, struct region *region)
{
	return region->owner ?: function_of(map, region);
}

static const char *locate(struct code_map *map, struct patch_site *site)
{
	const char *refusal = find_instruction(map, site);

	if (refusal)
		return refusal;
	site->label = LABEL_AFTER_LANDING_MARK;
	if (site->kind == POINT_ENTRY) {
		site->instruction->pin = PIN_START;
		site->label = LABEL_START;
	}
	if (site->instruction->traits & TRAIT_LANDING_MARK) {
		if (instruction_end(site->instruction) == site->region->end)
			return REFUSAL_TOO_SHORT;
		site->instruction++;
		if (site->kind != POINT_ENTRY)
			site->label = LABEL_AFTER_ENTRY;
	}
	return NULL;
}

/* The store that arms a sequence must stay too: the kernel disarms it anywhere outside. */
static void protect_sequence(struct code_map *map, uint64_t start, uint64_t length)
{
	struct region *region = code_region_at(map, start);
	struct instruction *at = region ? region_instruction_at(region, start) : NULL;

	if (!at)
		return;
	for (at -= start > region->start; at->address < start + length; at++) {
		at->traits |= TRAIT_FIXED;
		at->traits &= (uint8_t)~TRAIT_FILLER;
		at->pin = PIN_SEQUENCE;
		if (instruction_end(at) == region->end)
			break;
	}
}

static void protect_restartable_sequences(const struct reference_index *index)
{
	const struct module *module = index->map->module;
	const struct module_section *section = module_section(module, "__rseq_cs");

	if (!section || !section->bytes)
		return;
	vector_each(reference, &index->references) {
		uint64_t offset = reference->source - offsetof(struct rseq_cs, start_ip) -
				  section->header->sh_addr;
		struct rseq_cs descriptor;

		if (reference->kind != REFERENCE_POINTER || offset % sizeof(descriptor) ||
		    offset / sizeof(descriptor) >= section->header->sh_size / sizeof(descriptor))
			continue;
		memcpy(&descriptor, section->bytes + offset, sizeof(descriptor));
		protect_sequence(index->map, reference->target, descriptor.post_commit_offset);
	}
}

static void watch(struct reference_index *index, const struct patch_site *site,
		  const struct function **last_watched)
{
	const uint64_t reach = MACHINE_SEARCH_REACH;
	struct function *function;

	reference_index_watch(index, site->address > reach ? site->address - reach : 0,
			      site->address + reach);
	if (site->kind != POINT_EXIT)
		return;
	function = owner_of(index->map, site->region);
	if (function == *last_watched)
		return;
	*last_watched = function;
	vector_each(part, &function->parts)
		reference_index_watch(index, (*part)->start, (*part)->end);
}

void locate_sites(struct reference_index *index, sites_t *sites)
{
	const struct function *last_watched = NULL;

	vector_each(site, sites) {
		site->refusal = locate(index->map, site);
		if (!site->refusal)
			watch(index, site, &last_watched);
	}
	reference_index_collect(index);
	protect_restartable_sequences(index);
}

/* Whether a jump to a function's entry comes from its own body. */
static bool is_from_own_body(struct code_map *map, const struct patch_site *site, uint64_t source)
{
	const struct code_symbol *symbol;

	if (region_holds(site->region, source)) {
		/* Assembly may have several functions under one unwind entry. */
		symbol = code_symbol_before(map, source);
		return source >= site->address && (!symbol || symbol->address <= site->address);
	}
	return site->address == site->region->start && !region_is_cold_part(map, site->region) &&
	       function_holds(function_of(map, site->region), source);
}

static const char *find_loops(const struct reference_index *index, const struct patch_site *site,
			      branches_t *loops)
{
	const struct region *region = site->region;
	bool is_hidden = site->address == region->start && region->table_leads_to_start;
	references_t found = { 0 };

	references_into(index, site->address, site->address + 1, &found);
	vector_each(reference, &found) {
		struct instruction *jump;

		/* It comes from the part that could not be decoded. */
		is_hidden |= reference->kind == REFERENCE_JUMP &&
			     reference->source >= region->end &&
			     reference->source < region->declared_end;
		if (reference->kind == REFERENCE_JUMP &&
		    is_from_own_body(index->map, site, reference->source) &&
		    reference_is_real(index, reference, &jump) &&
		    !is_self_tail_call(code_region_at(index->map, jump->address), jump))
			vector_push(loops, jump);
	}
	vector_free(&found);
	return is_hidden ? REFUSAL_LOOP : NULL;
}

/* What goes to the instruction after a landing mark has not passed the mark. */
static const char *find_jumps_past_mark(const struct reference_index *index,
					const struct patch_site *site, branches_t *jumps)
{
	uint64_t address = site->instruction->address;
	const char *refusal = site->instruction->pin ? REFUSAL_LOOP : NULL;
	references_t found = { 0 };

	references_into(index, address, address + 1, &found);
	vector_each(reference, &found) {
		struct instruction *source;

		if (!reference_is_real(index, reference, &source))
			continue;
		if (source && reference->kind == REFERENCE_JUMP)
			vector_push(jumps, source);
		else
			refusal = REFUSAL_LOOP;
	}
	vector_free(&found);
	return refusal;
}

/* Some of what makes an exit doubtful shows only in the rest of the module. */
static const char *check_exit(const struct reference_index *index, const struct patch_site *site)
{
	struct function *function = owner_of(index->map, site->region);

	function_check_entrances(function, index);
	if (function->shares_code)
		return REFUSAL_SHARED;
	if (function->has_bare_label && site->instruction->flow == FLOW_INDIRECT_JUMP &&
	    !follows_epilogue(site->region, site->instruction))
		return REFUSAL_UNCLEAR_JUMP;
	return NULL;
}

const char *site_check(const struct reference_index *index, const struct patch_site *site,
		       branches_t *bypasses)
{
	const char *refusal = NULL;

	if (site->instruction->pin == PIN_SEQUENCE)
		return REFUSAL_RSEQ;
	if (site->instruction->traits & TRAIT_EXCLUSIVE)
		return REFUSAL_EXCLUSIVE;
	if (site->kind == POINT_ENTRY)
		refusal = find_loops(index, site, bypasses);
	if (site->kind == POINT_EXIT)
		refusal = check_exit(index, site);
	if (!refusal && site->instruction->address != site->address)
		refusal = find_jumps_past_mark(index, site, bypasses);
	return refusal;
}

bool may_be_expected_to_fault(const struct reference_index *index, const struct region *region,
			      const struct instruction *instruction)
{
	references_t found = { 0 };
	struct instruction *source;
	bool known = false;

	if (instruction->address != region->declared_end || region->declared_end != region->start ||
	    !region_effects(region, instruction).follows_pointer)
		return false;
	references_into(index, region->start, region->start + 1, &found);
	vector_each(reference, &found)
		known |= reference->kind >= REFERENCE_ADDRESS &&
			 reference->kind <= REFERENCE_POINTER &&
			 reference_is_real(index, reference, &source);
	vector_free(&found);
	return known;
}

void pieces_add_point(struct table_builder *table, const struct patch_site *site)
{
	vector_push(&table->pieces,
		    (struct abi_piece){ .kind = ABI_PIECE_POINT, .point = site->point });
}

const struct patch_site *pieces_add_points(struct table_builder *table,
					   const struct instruction *instruction,
					   const struct patch_site **next,
					   const struct patch_site *end, uint32_t labels[LABELS])
{
	const struct patch_site *exit = NULL, *site = *next;

	for (enum label label = LABEL_START; label < LABELS; label++) {
		labels[label] = (uint32_t)table->pieces.count;
		for (; site < end && site->instruction == instruction && site->label == label;
		     site++) {
			if (site->kind == POINT_EXIT)
				exit = site;
			else if (site->kind != POINT_SYSCALL)
				pieces_add_point(table, site);
		}
	}
	*next = site;
	return exit;
}
