#include "probe/arch/aarch64/layout.h"

#include "probe/arch/aarch64/encode.h"
#include "probe/arch/aarch64/word.h"
#include "probe/patch/blanks.h"
#include "probe/patch/refusals.h"

/* A B crosses 128 MiB. The rest is for the stubs, which lie before the module. */
#define LARGEST_MODULE (120u << 20)

struct layout *layout_new(const struct reference_index *index, const sites_t *sites)
{
	struct layout *layout = xcalloc(1, sizeof(*layout));

	*layout = (struct layout){ .map = index->map, .references = index, .sites = sites };
	return layout;
}

void layout_free(struct layout *layout)
{
	vector_free(&layout->moved);
	vector_free(&layout->exports);
	free(layout);
}

static bool is_hooked(const struct layout *layout, const struct instruction *instruction)
{
	const struct patch_site key = { .address = instruction->address, .kind = POINT_SYSCALL };

	return instruction->flow == FLOW_SYSTEM_CALL &&
	       bsearch(&key, layout->sites->items, layout->sites->count, sizeof(key),
		       compare_sites);
}

static bool is_too_large(const struct code_map *map)
{
	const Elf64_Phdr *first = module_segment(map->module, PT_LOAD);

	return map->end - first->p_vaddr > LARGEST_MODULE;
}

/* A bypass skips the landing mark too, which will not do if that signs the return address. */
static bool can_bypass(const struct patch_site *site, const struct instruction *bypass)
{
	uint64_t target = instruction_target(bypass);

	return !(bypass->traits & (TRAIT_FIXED | TRAIT_EXCLUSIVE)) &&
	       (target == site->instruction->address ||
		!signs_return_address(word_at(region_bytes(site->region, target))));
}

const char *layout_check_live(struct layout *layout, const struct patch_site *site,
			      const branches_t *loops)
{
	if (is_too_large(layout->map))
		return REFUSAL_TOO_LARGE;
	if (((site->instruction->traits & TRAIT_FIXED) && !is_hooked(layout, site->instruction)) ||
	    may_be_expected_to_fault(layout->references, site->region, site->instruction))
		return REFUSAL_FIXED;
	vector_each(loop, loops)
		if (!can_bypass(site, *loop))
			return REFUSAL_LOOP;
	return NULL;
}

const char *layout_place(struct layout *layout, const struct patch_site *site)
{
	branches_t bypasses = { 0 };
	const char *refusal = site_check(layout->references, site, &bypasses)
				      ?: layout_check_live(layout, site, &bypasses);

	if (!refusal) {
		vector_push(&layout->moved, (struct moved){ .region = site->region,
							    .instruction = site->instruction });
		vector_each(bypass, &bypasses) {
			struct region *region = code_region_at(layout->map, (*bypass)->address);

			vector_push(&layout->moved,
				    (struct moved){ .region = region,
						    .instruction = region_instruction_at(
							    region, (*bypass)->address),
						    .joins = site->instruction });
		}
	}
	vector_free(&bypasses);
	return refusal;
}

/* Whether a variable may be kept in x30 up to a call. */
static bool borrows_link_register(struct layout *layout, const struct region *region)
{
	if (region == layout->last_region)
		return layout->borrows_link_register;
	layout->last_region = region;
	layout->borrows_link_register = false;
	vector_each(at, &region->instructions) {
		uint32_t word = word_at(region_bytes(region, at->address));

		layout->borrows_link_register |= (registers_written(word) & REGISTER(LR)) &&
						 !is_control(word) &&
						 !(is_load_or_store(word) && rn(word) == SP);
	}
	return layout->borrows_link_register;
}

/*
 * A BL in place of a call keeps calls and returns paired. But the points then find x30 changed,
 * and a bypass would come past it.
 */
static bool door_can_call(struct layout *layout, const struct moved *moved)
{
	const struct instruction *call = moved->instruction;

	return instruction_calls(call) && call->pin != PIN_START &&
	       !(call[-1].traits & TRAIT_LANDING_MARK) &&
	       !code_name_at(layout->map, call->address) &&
	       !borrows_link_register(layout, moved->region);
}

/* Gives the flags that the patch needs for it. */
static uint32_t add_stub(struct layout *layout, struct moved *moved, const sites_t *sites,
			 struct table_builder *table)
{
	const struct instruction *instruction = moved->instruction;
	const struct patch_site *next = sites->items + moved->first_site;
	struct move move = {
		.instruction = instruction,
		.word = word_at(region_bytes(moved->region, instruction->address)),
		.door_calls = door_can_call(layout, moved),
		.is_hooked = is_hooked(layout, instruction),
	};

	move.exit = pieces_add_points(table, instruction, &next, sites->items + sites->count,
				      moved->labels);
	pieces_add_move(table, &move);
	moved->last_piece = (uint32_t)table->pieces.count - 1;
	moved->door_calls = move.door_calls;
	return instruction_calls(instruction) && !move.door_calls ? ABI_PATCH_UNPAIRED_CALL : 0;
}

static void add_edit(struct layout *layout, enum abi_edit_kind kind, uint64_t address,
		     struct abi_code code, struct table_builder *table)
{
	const void *expected = module_bytes(layout->map->module, address, WORD_SIZE);

	vector_push(&table->edits, (struct abi_edit){ .address = address,
						      .expected = table_builder_add_bytes(
							      table, expected, WORD_SIZE),
						      .kind = kind,
						      .code = code });
}

void layout_emit_live(struct layout *layout, const struct patch_site *site, const branches_t *loops,
		      struct table_builder *table)
{
	struct moved moved = { .region = site->region, .instruction = site->instruction };
	struct abi_patch patch = table_builder_begin_patch(table);
	struct abi_code code = { .target = patch.pieces.first, .size = WORD_SIZE };
	sites_t sites = { 0 }, blanks = { 0 };

	vector_push(&sites, *site);
	list_blank_sites(layout->references, site->region, site->instruction, &blanks);
	add_blank_sites(&sites, &blanks, table);
	patch.flags = add_stub(layout, &moved, &sites, table);
	patch.flags |= moved.door_calls ? ABI_PATCH_DOOR_CALLS : 0;
	add_edit(layout, ABI_EDIT_DOOR, site->instruction->address, code, table);
	vector_each(loop, loops) {
		code.target = moved.labels[label_of_bypass(*loop, site->instruction)];
		add_edit(layout, ABI_EDIT_LOOP, (*loop)->address, code, table);
	}
	table_builder_end_patch(table, patch);
	vector_free(&sites);
}

/* Of the copies of an instruction, one that is a bypass comes first. */
static int compare_moved(const void *a, const void *b)
{
	const struct moved *one = a, *other = b;

	return COMPARE(one->instruction->address, other->instruction->address)
		       ?: COMPARE(!one->joins, !other->joins);
}

static void drop_copies(struct layout *layout)
{
	size_t kept = 0;

	vector_sort(&layout->moved, compare_moved);
	vector_each(moved, &layout->moved)
		if (!kept || layout->moved.items[kept - 1].instruction != moved->instruction)
			layout->moved.items[kept++] = *moved;
	layout->moved.count = kept;
}

static struct moved *joined_by(const struct layout *layout, const struct moved *bypass)
{
	struct moved *all = layout->moved.items;

	return all + PARTITION(layout->moved.count, i,
			       all[i].instruction->address < bypass->joins->address);
}

static struct moved *leader_of(struct moved *moved)
{
	while (moved->leader != moved)
		moved = moved->leader = moved->leader->leader;
	return moved;
}

static void group_into_patches(struct layout *layout, const sites_t *sites)
{
	size_t site = 0;

	vector_each(moved, &layout->moved) {
		while (site < sites->count &&
		       sites->items[site].instruction->address < moved->instruction->address)
			site++;
		moved->first_site = site;
		moved->leader = moved->last = moved;
	}
	vector_each(moved, &layout->moved) {
		struct moved *own = leader_of(moved);
		struct moved *other = moved->joins ? leader_of(joined_by(layout, moved)) : own;

		if (own == other)
			continue;
		own->leader = other;
		other->last->next = own;
		other->last = own->last;
	}
}

static void add_patch(struct layout *layout, struct moved *leader, const sites_t *sites,
		      struct table_builder *table)
{
	struct abi_patch patch = table_builder_begin_patch(table);

	for (struct moved *moved = leader; moved; moved = moved->next)
		patch.flags |= add_stub(layout, moved, sites, table);
	for (const struct moved *moved = leader; moved; moved = moved->next) {
		struct abi_code *jump = &table->pieces.items[moved->last_piece].code;

		if (moved->joins) {
			jump->fixup = ABI_FIXUP_PIECE;
			jump->target =
				joined_by(layout, moved)
					->labels[label_of_bypass(moved->instruction, moved->joins)];
		}
		add_edit(layout, ABI_EDIT_CODE, moved->instruction->address,
			 encode_door(table, moved->door_calls, moved->labels[LABEL_START]), table);
	}
	table_builder_end_patch(table, patch);
}

void layout_emit(struct layout *layout, sites_t *placed, struct table_builder *table)
{
	sites_t blanks = { 0 };

	drop_copies(layout);
	if (table->flags & ABI_TABLE_EXTENSIBLE) {
		vector_each(moved, &layout->moved)
			list_blank_sites(layout->references, moved->region, moved->instruction,
					 &blanks);
		add_blank_sites(placed, &blanks, table);
	}
	group_into_patches(layout, placed);
	vector_each(moved, &layout->moved)
		if (moved->leader == moved)
			add_patch(layout, moved, placed, table);
}
