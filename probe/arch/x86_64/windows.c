/* Searches for a safe way to move an instruction, trying the cheapest ways first. */
#include "probe/arch/x86_64/layout.h"
#include "probe/code/pins.h"
#include "probe/patch/refusals.h"

/* Each allows what those before it do. */
enum effort {
	EFFORT_PLAIN,	  /* one window, into which only its own branches lead */
	EFFORT_CALL_DOOR, /* which may end in a call */
	EFFORT_REDIRECT,  /* long branches into it are redirected */
	EFFORT_RELAY,	  /* short jumps go through spare bytes and padding */
	EFFORT_MAKE_ROOM, /* other code is moved, for its branches or for its bytes */
	EFFORT_UNPAIRED,  /* a call is imitated */
	EFFORTS,
};

#define MOST_BYTES_BACK 24
#define MOST_PADDING 24
#define MOST_NESTED_WINDOWS 3
#define MOST_ATTEMPTS 4000

struct search {
	struct layout *layout;
	enum effort effort;
	unsigned depth;
	unsigned *attempts_left;
	const branches_t *bypasses; /* only at depth zero */
};

static const char *try_window(const struct search *search, struct window window);
static const char *cover(const struct search *search, struct region *region,
			 struct instruction *instruction);

static struct search nested(const struct search *search, enum effort effort)
{
	return (struct search){ .layout = search->layout,
				.effort = effort,
				.depth = search->depth + 1,
				.attempts_left = search->attempts_left };
}

static bool is_moved(const struct search *search, const struct instruction *instruction)
{
	return marks_at(search->layout, instruction->address) & MARK_MOVED;
}

/* Whether no instruction that stays in place runs on into this one. */
static bool needs_no_door(const struct search *search, const struct region *region,
			  const struct instruction *instruction)
{
	return instruction > region->instructions.items &&
	       (!instruction_goes_on(instruction - 1) || is_moved(search, instruction - 1));
}

/* Extends the window until it has `size` bytes. */
static bool grow(struct window *window, size_t size)
{
	for (; window_size(window) < size; window->last++)
		if (instruction_end(window->last) == window->region->end)
			return false;
	return true;
}

static bool is_in_reach(uint64_t origin, uint64_t address)
{
	return address - (origin - MACHINE_SHORT_REACH) < 2 * (uint64_t)MACHINE_SHORT_REACH;
}

/* The start of enough spare bytes for a relay, or zero. */
static uint64_t find_spare_bytes(const struct layout *layout, uint64_t origin)
{
	uint64_t start = origin - MACHINE_SHORT_REACH;

	for (uint64_t at = start; is_in_reach(origin, start); at++) {
		if ((marks_at(layout, at) & (MARK_MOVED | MARK_TAKEN | MARK_RESERVED)) !=
		    MARK_MOVED)
			start = at + 1;
		else if (at + 1 - start == MACHINE_JUMP_SIZE)
			return start;
	}
	return 0;
}

/* Padding is spared by moving it to a stub that leaves it out. */
static bool outline_padding(const struct search *search, struct window *window)
{
	if (!(window->first->traits & TRAIT_FILLER) ||
	    !needs_no_door(search, window->region, window->first))
		return false;
	while (instruction_end(window->last) < window->region->end &&
	       (window->last[1].traits & TRAIT_FILLER) && window_size(window) < MOST_PADDING)
		window->last++;
	return true;
}

/* A window with bytes to spare after its door. */
static bool outline_host(const struct search *search, struct window *window)
{
	if (marks_at(search->layout, window_start(window)) & MARK_RESERVED)
		return false;
	if (!needs_no_door(search, window->region, window->first) || window->first->pin)
		window->door = DOOR_JUMP;
	return grow(window, door_size(window) + MACHINE_JUMP_SIZE);
}

typedef bool outline_t(const struct search *search, struct window *window);

static uint64_t spare_bytes_in(const struct search *search, struct region *region, uint64_t origin,
			       outline_t *outline)
{
	struct search plain = nested(search, EFFORT_PLAIN);
	struct checkpoint checkpoint = layout_checkpoint(search->layout);
	struct instruction *end = region->instructions.items + region->instructions.count;
	struct instruction *at = region_instruction_over(region, origin - MACHINE_SHORT_REACH)
					 ?: region->instructions.items;

	for (; at < end && at->address < origin + MACHINE_SHORT_REACH; at++) {
		struct window window = { .region = region, .first = at, .last = at };
		uint64_t spare;

		if (is_moved(search, at) || !outline(search, &window) || try_window(&plain, window))
			continue;
		spare = find_spare_bytes(search->layout, origin);
		if (spare)
			return spare;
		layout_roll_back(search->layout, checkpoint);
	}
	return 0;
}

/* The jump's own region comes first, since the others may have to be decoded. */
static uint64_t spare_bytes_near(const struct search *search, uint64_t origin, outline_t *outline)
{
	struct region *own = code_region_at(search->layout->map, origin - 1);
	uint64_t spare = spare_bytes_in(search, own, origin, outline);

	for (uint64_t at = origin - MACHINE_SHORT_REACH; !spare && is_in_reach(origin, at);) {
		struct region *region = code_region_at(search->layout->map, at);

		if (region && region != own)
			spare = spare_bytes_in(search, region, origin, outline);
		at = region ? region->end : at + 1;
	}
	return spare;
}

/* Relays are made in order of address, so any that could be shared is among the latest. */
static uint64_t find_same_relay(const struct layout *layout, uint64_t origin, struct relay wanted)
{
	const size_t most = 2 * MACHINE_SHORT_REACH / MACHINE_JUMP_SIZE;

	for (size_t back = 1; back <= most && back <= layout->relays.count; back++) {
		const struct relay *relay = &layout->relays.items[layout->relays.count - back];

		if (relay->target == wanted.target && relay->bypass == wanted.bypass &&
		    is_in_reach(origin, relay->address))
			return relay->address;
	}
	return 0;
}

/* Gives the address of a relay for a short jump that ends at `origin`, or zero. */
static uint64_t make_relay(const struct search *search, uint64_t origin, struct relay relay)
{
	relay.address = find_same_relay(search->layout, origin, relay);
	if (relay.address)
		return relay.address;
	relay.address = find_spare_bytes(search->layout, origin)
				?: spare_bytes_near(search, origin, outline_padding);
	if (!relay.address && search->effort >= EFFORT_MAKE_ROOM)
		relay.address = spare_bytes_near(search, origin, outline_host);
	if (relay.address) {
		layout_mark(search->layout, relay.address, MACHINE_JUMP_SIZE, MARK_TAKEN);
		vector_push(&search->layout->relays, relay);
	}
	return relay.address;
}

static bool move_branch(const struct search *search, const struct instruction *branch)
{
	struct search deeper = nested(search, EFFORT_MAKE_ROOM);
	struct region *region = code_region_at(search->layout->map, branch->address);

	return search->effort >= EFFORT_MAKE_ROOM && deeper.depth < MOST_NESTED_WINDOWS &&
	       !cover(&deeper, region, region_instruction_at(region, branch->address));
}

/* Makes a branch follow its target into the stub. */
static bool redirect(const struct search *search, const struct instruction *branch)
{
	unsigned marks = marks_at(search->layout, branch->address);
	bool is_short = branch->traits & TRAIT_SHORT;
	struct relay relay = { .target = instruction_target(branch),
			       .bypass = marks & MARK_BYPASS };

	if (marks & (MARK_MOVED | MARK_REDIRECTED))
		return true;
	if ((branch->traits & TRAIT_FIXED) ||
	    search->effort < (is_short ? EFFORT_RELAY : EFFORT_REDIRECT))
		return false;
	if (is_short && !(relay.address = make_relay(search, instruction_end(branch), relay)))
		return move_branch(search, branch);
	layout_mark(search->layout, branch->address, 1, MARK_REDIRECTED);
	vector_push(&search->layout->redirects, (struct redirect){ branch, relay.address });
	return true;
}

static bool redirect_bypasses(const struct search *search)
{
	if (!search->bypasses)
		return true;
	vector_each(branch, search->bypasses) {
		layout_mark(search->layout, (*branch)->address, 1, MARK_BYPASS);
		if (!redirect(search, *branch))
			return false;
	}
	return true;
}

static bool is_trap(const struct instruction *instruction)
{
	return (instruction->traits & TRAIT_FILLER) && (instruction->traits & TRAIT_FIXED);
}

/* A breakpoint is mere padding only if nothing can reach it. References are checked later. */
static bool is_trap_padding(const struct region *region, const struct instruction *instruction)
{
	while (is_trap(instruction)) {
		if (instruction == region->instructions.items || instruction->pin)
			return false;
		if (!instruction_goes_on(--instruction))
			return true;
	}
	return false;
}

static const char *check_instructions(const struct search *search, const struct window *window)
{
	static const char *const refusals[] = {
		[PIN_START] = REFUSAL_TOO_SHORT,
		[PIN_RETURN_ADDRESS] = REFUSAL_RETURN_ADDRESS,
		[PIN_LANDING_PAD] = REFUSAL_LANDING_PAD,
		[PIN_TABLE] = REFUSAL_TABLE,
		[PIN_ADDRESS] = REFUSAL_ADDRESS_TAKEN,
		[PIN_UNKNOWN] = REFUSAL_UNKNOWN_LANDING,
		[PIN_SEQUENCE] = REFUSAL_FIXED,
	};

	for (const struct instruction *at = window->first; at <= window->last; at++) {
		enum pin pin = at == window->first && window->door
				       ? PIN_NONE
				       : pin_of(search->layout->map, window->region, at);

		if (pin)
			return refusals[pin];
		if ((at->traits & TRAIT_FIXED) && !is_trap_padding(window->region, at) &&
		    !(marks_at(search->layout, at->address) & MARK_SYSCALL))
			return REFUSAL_FIXED;
	}
	if (layout_has_mark(search->layout, window_start(window), door_size(window), MARK_TAKEN) ||
	    layout_has_mark(search->layout, window_start(window), window_size(window), MARK_PAIRED))
		return REFUSAL_TOO_SHORT;
	return may_be_expected_to_fault(search->layout->references, window->region, window->first)
		       ? REFUSAL_FIXED
		       : NULL;
}

/* Behind a call, code must run straight to the old call, and has lost the top of its red zone. */
static bool suits_call_door(const struct search *search, const struct window *window)
{
	if (search->effort < EFFORT_CALL_DOOR || window->door != DOOR_JUMP || search->depth ||
	    search->bypasses->count ||
	    layout_has_mark(search->layout, window_start(window), window_size(window), MARK_MOVED))
		return false;
	for (const struct instruction *at = window->first; at < window->last; at++)
		if (at->flow != FLOW_NEXT || region_effects(window->region, at).reads_red_zone)
			return false;
	return true;
}

bool is_way_in(const struct layout *layout, const struct region *region,
	       const struct reference *reference, struct instruction **source)
{
	/* A mere number is believed only if it could be the address of an instruction. */
	return reference_is_real(layout->references, reference, source) &&
	       (region_instruction_at(region, reference->target) ||
		reference->kind == REFERENCE_SYMBOL ||
		(*source && reference->kind != REFERENCE_CONSTANT));
}

/* Deals with one reference into a window. Notes in `reached` which instruction it leads to. */
static const char *resolve(const struct search *search, const struct window *window,
			   const struct reference *reference, uint64_t *reached)
{
	const struct instruction *target = region_instruction_at(window->region, reference->target);
	struct instruction *source;

	if (!is_way_in(search->layout, window->region, reference, &source))
		return NULL;
	switch (reference->kind) {
	case REFERENCE_JUMP:
		if (!source || !target || is_trap(target) || window->door == DOOR_CALL ||
		    !redirect(search, source))
			return REFUSAL_BRANCH;
		*reached |= UINT64_C(1) << (target - window->first);
		return NULL;
	case REFERENCE_TABLE:
		return REFUSAL_TABLE;
	case REFERENCE_CALL:
	case REFERENCE_SYMBOL:
		return REFUSAL_TOO_SHORT;
	default:
		return REFUSAL_ADDRESS_TAKEN;
	}
}

/* Code that nothing seems to lead to is reached in some way that we have not understood. */
static bool has_unexplained_code(const struct window *window, uint64_t reached)
{
	for (const struct instruction *at = window->first + (window->door != DOOR_NONE);
	     at <= window->last; at++) {
		const struct instruction *before;

		if ((at->traits & TRAIT_FILLER) || (reached >> (at - window->first) & 1))
			continue;
		before = region_work_before(window->region, at);
		if (before && !instruction_goes_on(before))
			return true;
	}
	return false;
}

static const char *resolve_all(const struct search *search, const struct window *window)
{
	references_t found = { 0 };
	const char *refusal = NULL;
	uint64_t reached = 0;

	if (!references_into(search->layout->references,
			     window_start(window) + (window->door != DOOR_NONE),
			     instruction_end(window->last), &found))
		refusal = REFUSAL_BRANCH;
	for (size_t i = 0; !refusal && i < found.count; i++)
		refusal = resolve(search, window, &found.items[i], &reached);
	vector_free(&found);
	return refusal ?: has_unexplained_code(window, reached) ? REFUSAL_UNKNOWN_LANDING : NULL;
}

static const char *add_window(const struct search *search, struct window *window)
{
	struct layout *layout = search->layout;
	uint64_t start = window_start(window);
	const char *refusal;

	layout_mark(layout, start, window_size(window),
		    MARK_MOVED | (window->door == DOOR_CALL ? MARK_PAIRED : 0));
	layout_mark(layout, start, door_size(window), MARK_TAKEN);
	layout_mark(layout, start, window->door != DOOR_NONE, MARK_DOOR);
	refusal = resolve_all(search, window);
	if (refusal)
		return refusal;
	if (window->door == DOOR_SHORT_JUMP) {
		window->relay = make_relay(search, start + MACHINE_SHORT_JUMP_SIZE,
					   (struct relay){ .target = start });
		if (!window->relay)
			return REFUSAL_TOO_SHORT;
	}
	vector_push(&layout->windows, *window);
	return redirect_bypasses(search) ? NULL : REFUSAL_LOOP;
}

static const char *try_window(const struct search *search, struct window window)
{
	struct checkpoint checkpoint = layout_checkpoint(search->layout);
	const char *refusal = check_instructions(search, &window);

	if (refusal)
		return refusal;
	if (instruction_calls(window.last) && search->effort < EFFORT_UNPAIRED) {
		if (!suits_call_door(search, &window))
			return REFUSAL_RETURN_ADDRESS;
		window.door = DOOR_CALL;
	}
	if (!*search->attempts_left)
		return REFUSAL_BRANCH;
	--*search->attempts_left;
	refusal = add_window(search, &window);
	if (refusal)
		layout_roll_back(search->layout, checkpoint);
	return refusal;
}

static const char *try_door(const struct search *search, struct window window, enum door door)
{
	window.door = door;
	return grow(&window, door_size(&window)) ? try_window(search, window) : REFUSAL_TOO_SHORT;
}

/* The refusal is that of the smallest door that was tried. */
static const char *try_doors(const struct search *search, struct window window)
{
	const char *refusal;

	if (needs_no_door(search, window.region, window.first) &&
	    !try_door(search, window, DOOR_NONE))
		return NULL;
	refusal = try_door(search, window, DOOR_JUMP);
	if (refusal && search->effort >= EFFORT_RELAY)
		refusal = try_door(search, window, DOOR_SHORT_JUMP);
	return refusal;
}

/* Tries windows that start ever earlier. The refusal is that of the first. */
static const char *cover(const struct search *search, struct region *region,
			 struct instruction *instruction)
{
	struct window window = { .region = region, .first = instruction, .last = instruction };
	const char *refusal = try_doors(search, window);

	while (refusal && !window.first->pin && !is_moved(search, window.first - 1) &&
	       instruction->address - window.first[-1].address <= MOST_BYTES_BACK) {
		window.first--;
		if (!try_doors(search, window))
			return NULL;
	}
	return refusal;
}

/* For an instruction that another site's window has moved already. */
static const char *add_bypasses(const struct search *search, const struct instruction *instruction)
{
	struct checkpoint checkpoint = layout_checkpoint(search->layout);

	if (search->bypasses->count &&
	    (marks_at(search->layout, instruction->address) & MARK_PAIRED))
		return REFUSAL_LOOP;
	if (redirect_bypasses(search))
		return NULL;
	layout_roll_back(search->layout, checkpoint);
	return REFUSAL_LOOP;
}

static const char *move_instruction(struct layout *layout, struct region *region,
				    struct instruction *instruction, const branches_t *bypasses)
{
	unsigned attempts_left;
	struct search search = { .layout = layout,
				 .attempts_left = &attempts_left,
				 .bypasses = bypasses };
	const char *refusal = NULL;

	layout->changes.count = 0;
	for (search.effort = EFFORT_PLAIN; search.effort < EFFORTS; search.effort++) {
		attempts_left = MOST_ATTEMPTS;
		refusal = is_moved(&search, instruction) ? add_bypasses(&search, instruction)
							 : cover(&search, region, instruction);
		if (!refusal)
			break;
	}
	return refusal;
}

const char *layout_place(struct layout *layout, const struct patch_site *site)
{
	branches_t bypasses = { 0 };
	const char *refusal = site_check(layout->references, site, &bypasses);

	layout_unmark(layout, site->instruction->address, MACHINE_JUMP_SIZE, MARK_RESERVED);
	refusal = refusal ?: move_instruction(layout, site->region, site->instruction, &bypasses);
	vector_free(&bypasses);
	return refusal;
}
