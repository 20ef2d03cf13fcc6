/*
 * Each site gets a patch of its own, which offers the runtime all the doors that would do. The
 * patches may overlap: once one has moved an instruction, the others' points join it there.
 */
#include "probe/patch/live.h"

#include "probe/code/pins.h"
#include "probe/patch/blanks.h"
#include "probe/patch/liveness.h"
#include "probe/patch/pieces.h"
#include "probe/patch/site.h"
#include "probe/refusals.h"

#define MOST_BYTES_BACK 24
#define MOST_LATE_DOORS 7
#define MOST_PADDINGS 4
#define MOST_PADDING 64

struct draft {
	struct layout *layout;
	struct table_builder *table;
	const struct site *site;
	struct window window;
	const struct instruction *last_door;
	struct abi_patch patch;
	uint32_t labels[LABELS]; /* the pieces, for the site's instruction */
};

/* Whether anything but the code before it may lead into [from, to). */
static bool is_referred_to(const struct layout *layout, const struct region *region, uint64_t from,
			   uint64_t to)
{
	references_t found = { 0 };
	bool is_referred = from < to && !references_into(&layout->references, from, to, &found);
	struct instruction *source;

	vector_each(reference, &found)
		is_referred |= is_way_in(layout, region, reference, &source);
	vector_free(&found);
	return is_referred;
}

static bool is_landed_on(const struct layout *layout, const struct region *region,
			 const struct instruction *instruction)
{
	return pin_of(layout->map, region, instruction) ||
	       is_referred_to(layout, region, instruction->address, instruction_end(instruction));
}

static const char *check_movable(const struct layout *layout, struct region *region,
				 struct instruction *instruction)
{
	const struct window alone = { .region = region, .first = instruction, .last = instruction };

	if (marks_at(layout, instruction->address) & MARK_SYSCALL)
		return NULL;
	if ((instruction->traits & TRAIT_FIXED) || may_be_expected_to_fault(layout, &alone))
		return REFUSAL_FIXED;
	/* A loop's jump may be too far from any site for its references to be known. */
	if (!instruction_jumps(instruction) &&
	    is_referred_to(layout, region, instruction->address + 1, instruction_end(instruction)))
		return REFUSAL_BRANCH;
	return NULL;
}

/* Whether the instruction can move along with its neighbour. A call would lose its pairing. */
static bool can_join(const struct draft *draft, struct instruction *instruction)
{
	return !instruction_calls(instruction) &&
	       !check_movable(draft->layout, draft->window.region, instruction);
}

static bool grow_back(struct draft *draft)
{
	struct window *window = &draft->window;
	struct instruction *first = window->first;

	if (is_landed_on(draft->layout, window->region, first) || !instruction_goes_on(first - 1) ||
	    draft->site->address - first[-1].address > MOST_BYTES_BACK ||
	    !can_join(draft, first - 1) || hides_entry(draft->layout, window->region, first - 1))
		return false;
	window->first--;
	return true;
}

/* The runtime can surely write a whole jump here, unless an earlier patch is in the way. */
static bool has_room(const struct instruction *instruction)
{
	return instruction->length >= MACHINE_JUMP_SIZE &&
	       instruction->address % MACHINE_ATOMIC_BLOCK + MACHINE_JUMP_SIZE <=
		       MACHINE_ATOMIC_BLOCK;
}

static bool can_be_call_door(const struct instruction *instruction)
{
	return instruction->flow == FLOW_CALL && instruction->length == MACHINE_JUMP_SIZE &&
	       !(instruction->traits & TRAIT_FIXED) && has_room(instruction);
}

static bool grow_on(struct draft *draft, bool may_call)
{
	struct window *window = &draft->window;
	struct instruction *last = window->last, *next = last + 1;

	if (instruction_end(last) == window->region->end || !instruction_goes_on(last) ||
	    is_landed_on(draft->layout, window->region, next) ||
	    !((may_call && can_be_call_door(next)) || can_join(draft, next)))
		return false;
	window->last++;
	return true;
}

static bool saves_register(const struct draft *draft, const struct instruction *instruction)
{
	return instruction_saves_register(instruction,
					  region_bytes(draft->window.region, instruction->address));
}

/* A comparison needs no undoing, since the stub makes it again. */
static bool can_be_undone(const struct draft *draft, const struct instruction *instruction)
{
	struct effects effects = region_effects(draft->window.region, instruction);

	return (instruction->traits & TRAIT_FILLER) || saves_register(draft, instruction) ||
	       (effects.only_sets_flags && !effects.flags_read && !effects.moves_stack &&
		!effects.follows_pointer && !effects.reads_red_zone);
}

/*
 * The doors are either early or late. The window then takes in whatever a pun may borrow, since
 * that can never be a door afterwards.
 */
static void outline(struct draft *draft)
{
	struct window *window = &draft->window;

	if (has_room(window->first))
		return;
	while (window->last - draft->site->instruction < MOST_LATE_DOORS &&
	       can_be_undone(draft, window->last) && grow_on(draft, true))
		draft->last_door = window->last;
	while (draft->last_door == draft->site->instruction && !has_room(window->first) &&
	       grow_back(draft))
		;
	while (instruction_end(window->last) - instruction_end(draft->last_door) <
		       MACHINE_JUMP_SIZE - 1 &&
	       grow_on(draft, false))
		;
}

static void add_edit(struct draft *draft, enum abi_edit_kind kind, uint64_t address, size_t size,
		     size_t piece)
{
	struct table_builder *table = draft->table;
	const void *expected = module_bytes(draft->layout->map->module, address, size);

	vector_push(&table->edits,
		    (struct abi_edit){
			    .address = address,
			    .expected = table_builder_add_bytes(table, expected, size),
			    .kind = kind,
			    .code = { .target = piece, .size = (uint8_t)size },
		    });
}

/* Gives the first of the sites that are left for later instructions. */
static const struct site *add_instruction(struct draft *draft,
					  const struct instruction *instruction,
					  const struct site *site, const struct site *end)
{
	struct table_builder *table = draft->table;
	const struct site *exit = NULL;

	add_edit(draft, instruction <= draft->site->instruction ? ABI_EDIT_DOOR : ABI_EDIT_TAIL,
		 instruction->address, instruction->length, table->pieces.count);
	for (enum label label = LABEL_START; label < LABELS; label++) {
		if (instruction == draft->site->instruction)
			draft->labels[label] = (uint32_t)table->pieces.count;
		for (; site < end && site->instruction == instruction && site->label == label;
		     site++) {
			if (site->kind == POINT_EXIT)
				exit = site;
			else if (site->kind != POINT_SYSCALL)
				pieces_add_point(table, site);
		}
	}
	pieces_add_instruction(table, draft->layout, draft->window.region, instruction, exit);
	return site;
}

static void add_window(struct draft *draft)
{
	const struct window *window = &draft->window;
	const struct site *next;
	sites_t sites = { 0 };

	vector_push(&sites, *draft->site);
	add_blank_sites(draft->layout, window, 1, &sites, draft->table);
	next = sites.items;
	for (const struct instruction *at = window->first; at <= window->last; at++)
		next = add_instruction(draft, at, next, sites.items + sites.count);
	pieces_add_return(draft->table, window->last);
	vector_free(&sites);
}

/* Each undoes one instruction and runs on into the next, the last into the site's pieces. */
static void add_late_doors(struct draft *draft)
{
	const struct instruction *door = draft->last_door;

	for (; door > draft->site->instruction; door--) {
		add_edit(draft, instruction_calls(door) ? ABI_EDIT_CALL_DOOR : ABI_EDIT_LATE_DOOR,
			 door->address, door->length, draft->table->pieces.count);
		if (instruction_calls(door))
			pieces_add_code(draft->table, encode_drop_word(), ABI_FIXUP_NONE, 0);
		if (saves_register(draft, door - 1))
			pieces_add_code(draft->table, encode_drop_word(), ABI_FIXUP_NONE, 0);
	}
}

/* The size of the padding that starts here, which nothing can run; or zero. */
static size_t padding_at(const struct layout *layout, const struct region *region,
			 const struct instruction *first)
{
	const struct instruction *end = region->instructions.items + region->instructions.count;
	size_t size = 0;

	if (first == region->instructions.items || instruction_goes_on(first - 1))
		return 0;
	for (const struct instruction *at = first;
	     at < end && size < MOST_PADDING && (at->traits & TRAIT_FILLER) &&
	     !is_landed_on(layout, region, at);
	     at++)
		size += at->length;
	return size;
}

/* Padding is room for a relay, or more room for the door that it follows. */
static void add_paddings(struct draft *draft)
{
	const uint64_t origin = draft->site->instruction->address;
	uint64_t at = origin > MACHINE_SHORT_REACH ? origin - MACHINE_SHORT_REACH : 0;
	unsigned left = MOST_PADDINGS;

	while (at < origin + MACHINE_SHORT_REACH) {
		const struct region *region = code_region_at(draft->layout->map, at);
		const struct instruction *first =
			region ? region_instruction_over(region, at) : NULL;
		size_t size = first ? padding_at(draft->layout, region, first) : 0;

		if ((size && first == draft->window.last + 1) ||
		    (size >= MACHINE_JUMP_SIZE && left)) {
			add_edit(draft, ABI_EDIT_PADDING, first->address, size,
				 draft->patch.pieces.first);
			left -= left > 0;
		}
		at = first ? instruction_end(first) : at + 1;
	}
}

static void add_loops(struct draft *draft, const branches_t *loops)
{
	vector_each(loop, loops) {
		bool passes_mark = instruction_target(*loop) != draft->site->instruction->address;

		add_edit(draft, ABI_EDIT_LOOP, (*loop)->address, (*loop)->length,
			 draft->labels[passes_mark ? LABEL_AFTER_ENTRY : LABEL_AFTER_LANDING_MARK]);
	}
}

static void add_patch(struct layout *layout, const struct site *site, const branches_t *loops,
		      struct table_builder *table)
{
	struct draft draft = {
		.layout = layout,
		.table = table,
		.site = site,
		.window = { .region = site->region,
			    .first = site->instruction,
			    .last = site->instruction },
		.last_door = site->instruction,
		.patch = { .pieces.first = (uint32_t)table->pieces.count,
			   .edits.first = (uint32_t)table->edits.count,
			   .flags = instruction_calls(site->instruction) ? ABI_PATCH_UNPAIRED_CALL
									 : 0 },
	};

	outline(&draft);
	add_late_doors(&draft);
	add_window(&draft);
	if (!has_room(site->instruction))
		add_paddings(&draft);
	add_loops(&draft, loops);
	draft.patch.pieces.count = (uint32_t)table->pieces.count - draft.patch.pieces.first;
	draft.patch.edits.count = (uint32_t)table->edits.count - draft.patch.edits.first;
	vector_push(&table->patches, draft.patch);
}

static struct site site_of_loop(struct code_map *map, const struct instruction *jump)
{
	struct region *region = code_region_at(map, jump->address);

	return (struct site){ .address = jump->address,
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

static const char *place(struct layout *layout, struct site *site, branches_t *loops,
			 struct table_builder *table)
{
	const char *refusal = site_check(layout, site, loops)
				      ?: check_movable(layout, site->region, site->instruction);

	vector_each(loop, loops)
		if ((*loop)->traits & TRAIT_FIXED || *loop == site->instruction)
			refusal = refusal ?: REFUSAL_LOOP;
	if (refusal)
		return refusal;
	vector_sort(loops, compare_downwards);
	vector_each(loop, loops) {
		struct site jump = site_of_loop(layout->map, *loop);

		site_add_point(&jump, 0, table);
		add_patch(layout, &jump, &(branches_t){ 0 }, table);
	}
	if (site->kind != POINT_SYSCALL)
		site_add_point(site, liveness_at(layout->map, site), table);
	add_patch(layout, site, loops, table);
	return NULL;
}

/*
 * Downwards, since a pun freezes the bytes after it. At one instruction the entry comes first, as
 * only its own patch can deal with its loops.
 */
static int compare_turns(const void *a, const void *b)
{
	const struct site *one = *(struct site *const *)a, *other = *(struct site *const *)b;

	return COMPARE(other->instruction->address, one->instruction->address)
		       ?: compare_sites(one, other);
}

void place_live_sites(struct layout *layout, sites_t *sites, struct table_builder *table)
{
	VECTOR(struct site *) turns = { 0 };
	branches_t loops = { 0 };

	vector_each(site, sites)
		if (!site->refusal)
			vector_push(&turns, site);
	vector_sort(&turns, compare_turns);
	vector_each(site, &turns) {
		loops.count = 0;
		(*site)->refusal = place(layout, *site, &loops, table);
	}
	vector_free(&loops);
	vector_free(&turns);
}
