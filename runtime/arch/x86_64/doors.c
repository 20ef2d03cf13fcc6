/* A jump is longer than many instructions, so the door may be a neighbour, or lead by a detour. */
#include "runtime/patch/doors.h"

#include <string.h>

#include "runtime/arch/x86_64/jump.h"
#include "runtime/arch/x86_64/pads.h"
#include "runtime/patch/history.h"

#define MOST_DOORS 32

struct candidate {
	const struct abi_edit *edit;
	size_t room; /* how many of its bytes, and of the padding after it, can be written */
};

/* Gives the length of the jump with any bytes that it borrows, or zero if this way is closed. */
typedef size_t way_t(const struct door_search *search, const struct candidate *candidate,
		     struct jump *jump);

static uint64_t edit_end(const struct abi_edit *edit)
{
	return edit->address + edit->code.size;
}

static bool is_instruction(const struct abi_edit *edit)
{
	return edit->kind == ABI_EDIT_DOOR || edit->kind == ABI_EDIT_TAIL;
}

static bool can_move(const struct door_search *search, const struct abi_edit *edit)
{
	return !history_has(search->module, edit->address, edit->code.size, CLAIM_MOVED) &&
	       edit_is_intact(search->module, search->table, edit);
}

/* Whether all the instructions from a door to the site, or from the site to a late door, can. */
static bool leads_to_site(const struct door_search *search, const struct abi_edit *door,
			  const struct abi_edit *site)
{
	const struct abi_edit *first = door->address < site->address ? door : site;
	const struct abi_edit *last = first == door ? site : door;

	for_each_in(edit, search->table->edits, search->patch->edits)
		if (is_instruction(edit) && edit->address >= first->address &&
		    edit->address <= last->address && !can_move(search, edit))
			return false;
	return true;
}

/* A part of some padding may be free when the rest holds a jump. */
static bool is_spare(const struct door_search *search, const struct abi_edit *padding,
		     size_t offset, size_t size)
{
	struct abi_edit part = { .address = padding->address + offset,
				 .expected = padding->expected + (uint32_t)offset,
				 .code.size = (uint8_t)size };

	return offset + size <= padding->code.size &&
	       history_is_free(search->module, part.address, size) &&
	       edit_is_intact(search->module, search->table, &part);
}

static size_t room_of(const struct door_search *search, const struct abi_edit *door)
{
	size_t most = x86_atomic_room(search->module->bias + door->address), room = 0;

	most = most < ARCH_JUMP_SIZE ? most : ARCH_JUMP_SIZE;
	while (room < most && room < door->code.size &&
	       history_is_free(search->module, door->address + room, 1))
		room++;
	for_each_in(edit, search->table->edits, search->patch->edits)
		if (edit->kind == ABI_EDIT_PADDING && edit->address == door->address + room)
			for (size_t offset = 0; room < most && is_spare(search, edit, offset, 1);
			     offset++)
				room++;
	return room;
}

/* The site comes first, and then those that are nearest to it. */
static size_t list_candidates(const struct door_search *search, struct candidate *candidates)
{
	const struct abi_edit *edits = search->table->edits + search->patch->edits.first;
	const struct abi_edit *site = door_site(search->table, search->patch);
	size_t count = 0;

	for (size_t i = (size_t)(site - edits) + 1; i-- && count < MOST_DOORS;)
		if (leads_to_site(search, &edits[i], site))
			candidates[count++] =
				(struct candidate){ &edits[i], room_of(search, &edits[i]) };
	return count;
}

static size_t try_jump(const struct door_search *search, const struct candidate *candidate,
		       struct jump *jump)
{
	uintptr_t address = search->module->bias + candidate->edit->address;

	*jump = candidate->edit->kind == ABI_EDIT_CALL_DOOR ? arch_call(address, search->stub)
							    : arch_jump(address, search->stub);
	return jump->size <= candidate->room ? jump->size : 0;
}

/* A relay goes at the end of its padding, whose start may be wanted by the return before it. */
static size_t try_relay_in(const struct door_search *search, const struct candidate *candidate,
			   const struct abi_edit *padding, struct jump *jump)
{
	struct module *module = search->module;

	for (size_t end = padding->code.size; end >= ARCH_JUMP_SIZE; end--) {
		size_t offset = end - ARCH_JUMP_SIZE;
		struct jump relay =
			arch_jump(module->bias + padding->address + offset, search->stub);

		*jump = x86_short_jump(module->bias + candidate->edit->address, relay.address);
		if (!jump->size || !relay.size || relay.address - jump->address < jump->size ||
		    !is_spare(search, padding, offset, relay.size))
			continue;
		history_claim(module, padding->address + offset, relay.size, CLAIM_FROZEN);
		memcpy((void *)relay.address, relay.bytes, relay.size);
		return jump->size;
	}
	return 0;
}

static size_t try_relay(const struct door_search *search, const struct candidate *candidate,
			struct jump *jump)
{
	if (candidate->room < X86_SHORT_JUMP_SIZE)
		return 0;
	for_each_in(edit, search->table->edits, search->patch->edits)
		if (edit->kind == ABI_EDIT_PADDING && try_relay_in(search, candidate, edit, jump))
			return jump->size;
	return 0;
}

static size_t try_pun(const struct door_search *search, const struct candidate *candidate,
		      struct jump *jump)
{
	struct module *module = search->module;
	struct pun pun = { module->bias + candidate->edit->address, candidate->room, 0 };

	/* With room for a whole jump, it was the stub that was out of reach. */
	for (; pun.prefixes < pun.room && pun.room < ARCH_JUMP_SIZE; pun.prefixes++) {
		size_t length = pun.prefixes + ARCH_JUMP_SIZE, count;
		uintptr_t first, pad;

		if (!module_holds(module, pun.address, length, PF_X))
			break;
		/* What it borrows must be final, and every processor must have seen that. */
		if (!history_is_free(module, candidate->edit->address + pun.room,
				     length - pun.room))
			code_flush(module);
		first = x86_pun_targets(&pun, &count);
		pad = pad_new(module, search->reserves, first, count, search->stub);
		if (pad) {
			*jump = x86_pun(&pun, pad);
			return length;
		}
	}
	return 0;
}

/* What a pun borrows moves too if it can, so that points can still be put there. */
static void take_instructions(const struct door_search *search, const struct abi_edit *chosen,
			      size_t length, struct door *door)
{
	const struct abi_edit *site = door_site(search->table, search->patch);
	const struct abi_edit *first = &search->table->edits[search->patch->edits.first];
	uint64_t reach = chosen->address + length;

	if (first->kind == ABI_EDIT_CALL_DOOR && first != chosen && first->address < reach)
		reach = first->address;
	door->piece = (uint32_t)chosen->code.target;
	door->start = chosen->address < site->address ? chosen->address : site->address;
	door->end = edit_end(site);
	door->next = NULL;
	for_each_in(edit, search->table->edits, search->patch->edits) {
		if (edit->kind != ABI_EDIT_TAIL || door->next)
			continue;
		if (edit->address < reach && can_move(search, edit))
			door->end = edit_end(edit);
		else
			door->next = edit;
	}
	history_claim(search->module, chosen->address, length, CLAIM_FROZEN);
}

static bool try_way(const struct door_search *search, way_t *way,
		    const struct candidate *candidates, size_t count, struct door *door)
{
	/* The more room a pun has, the likelier it is to share a page with others. */
	for (size_t room = ARCH_JUMP_SIZE; room; room--) {
		for (const struct candidate *at = candidates; at < candidates + count; at++) {
			bool suits = at->room == room &&
				     (way == try_jump || at->edit->kind != ABI_EDIT_CALL_DOOR);
			size_t length = suits ? way(search, at, &door->jump) : 0;

			if (length) {
				take_instructions(search, at->edit, length, door);
				return true;
			}
		}
	}
	return false;
}

bool door_find(const struct door_search *search, struct door *door)
{
	struct candidate candidates[MOST_DOORS];
	size_t count = list_candidates(search, candidates);

	return try_way(search, try_jump, candidates, count, door) ||
	       try_way(search, try_relay, candidates, count, door) ||
	       try_way(search, try_pun, candidates, count, door);
}

void doors_forget(struct module *module)
{
	pads_forget(module);
}
