/* A live patch offers the runtime all the doors that would do. */
#include "probe/arch/x86_64/pieces.h"
#include "probe/code/pins.h"
#include "probe/patch/blanks.h"
#include "probe/patch/refusals.h"

#define MOST_BYTES_BACK 24
#define MOST_LATE_DOORS 7
#define MOST_PADDINGS 4
#define MOST_PADDING 64

struct draft {
	struct layout *layout;
	struct table_builder *table;
	const struct patch_site *site;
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
	bool is_referred = from < to && !references_into(layout->references, from, to, &found);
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
	if (marks_at(layout, instruction->address) & MARK_SYSCALL)
		return NULL;
	if ((instruction->traits & TRAIT_FIXED) ||
	    may_be_expected_to_fault(layout->references, region, instruction))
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
	    !can_join(draft, first - 1) ||
	    hides_entry(draft->layout->references, window->region, first - 1))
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

static void add_instruction(struct draft *draft, const struct instruction *instruction,
			    const struct patch_site **next, const struct patch_site *end)
{
	struct table_builder *table = draft->table;
	const struct patch_site *exit;
	uint32_t unused[LABELS];

	add_edit(draft, instruction <= draft->site->instruction ? ABI_EDIT_DOOR : ABI_EDIT_TAIL,
		 instruction->address, instruction->length, table->pieces.count);
	exit = pieces_add_points(table, instruction, next, end,
				 instruction == draft->site->instruction ? draft->labels : unused);
	pieces_add_instruction(table, draft->layout, draft->window.region, instruction, exit);
}

static void add_window(struct draft *draft)
{
	const struct window *window = &draft->window;
	const struct patch_site *next;
	sites_t sites = { 0 }, blanks = { 0 };

	vector_push(&sites, *draft->site);
	for (struct instruction *at = window->first; at <= window->last; at++)
		list_blank_sites(draft->layout->references, window->region, at, &blanks);
	add_blank_sites(&sites, &blanks, draft->table);
	next = sites.items;
	for (const struct instruction *at = window->first; at <= window->last; at++)
		add_instruction(draft, at, &next, sites.items + sites.count);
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
	vector_each(loop, loops)
		add_edit(draft, ABI_EDIT_LOOP, (*loop)->address, (*loop)->length,
			 draft->labels[label_of_bypass(*loop, draft->site->instruction)]);
}

const char *layout_check_live(struct layout *layout, const struct patch_site *site,
			      const branches_t *loops)
{
	(void)loops;
	return check_movable(layout, site->region, site->instruction);
}

void layout_emit_live(struct layout *layout, const struct patch_site *site, const branches_t *loops,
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
		.patch = table_builder_begin_patch(table),
	};

	if (instruction_calls(site->instruction))
		draft.patch.flags = ABI_PATCH_UNPAIRED_CALL;
	outline(&draft);
	add_late_doors(&draft);
	add_window(&draft);
	if (!has_room(site->instruction))
		add_paddings(&draft);
	add_loops(&draft, loops);
	table_builder_end_patch(table, draft.patch);
}
