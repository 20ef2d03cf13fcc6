#include "probe/patch/exits.h"

#include "probe/code/function.h"
#include "probe/code/pins.h"
#include "probe/code/relocations.h"
#include "probe/patch/refusals.h"

struct search {
	struct code_map *map;
	const struct function *function;
	const struct region *part;
	function_exits_t *exits;
};

static bool fills_slot(const struct module_section *got, const Elf64_Rela *relocation)
{
	uint64_t type = ELF64_R_TYPE(relocation->r_info);

	return MACHINE_BINDS_FUNCTION(type) ||
	       (type == MACHINE_ADDS_BIAS && got &&
		relocation->r_offset - got->header->sh_addr < got->header->sh_size);
}

static const Elf64_Rela *relocation_of_slot(struct code_map *map, uint64_t slot)
{
	const struct dictionary_entry *entry;

	if (!map->imports.entries.count) {
		const struct module_section *got = module_section(map->module, ".got");

		for (unsigned table = 0; table < RELOCATION_TABLES; table++) {
			struct relocations all = module_relocations(map->module, table);

			for (size_t i = 0; i < all.count; i++)
				if (fills_slot(got, &all.items[i]))
					dictionary_add(&map->imports, &all.items[i].r_offset,
						       sizeof(slot), NULL)
						->pointer = (void *)&all.items[i];
		}
	}
	entry = dictionary_find(&map->imports, &slot, sizeof(slot));
	return entry ? entry->pointer : NULL;
}

static uint64_t slot_of(const struct region *part, const struct instruction *instruction)
{
	if (instruction->flow != FLOW_INDIRECT_CALL && instruction->flow != FLOW_INDIRECT_JUMP)
		return 0;
	return instruction_slot(part->instructions.items, part->instructions.count, instruction,
				region_bytes(part, instruction->address));
}

/* A jump through a slot that the loader does not bind is through a pointer like any other. */
static struct function_exit exit_through_slot(struct code_map *map, uint64_t address, uint64_t slot)
{
	struct function_exit exit = { .address = address, .kind = EXIT_INDIRECT_TAIL_CALL };
	const Elf64_Rela *relocation = relocation_of_slot(map, slot);
	size_t count, index = relocation ? ELF64_R_SYM(relocation->r_info) : 0;
	const Elf64_Sym *symbols = module_dynamic_symbols(map->module, &count);

	/* rustc calls other crates through the GOT, even where the linker knows their addresses. */
	if (relocation && ELF64_R_TYPE(relocation->r_info) == MACHINE_ADDS_BIAS)
		return (struct function_exit){ address, EXIT_TAIL_CALL,
					       .target = (uint64_t)relocation->r_addend };
	if (relocation)
		exit.kind = EXIT_IMPORTED_TAIL_CALL;
	if (index && index < count) {
		exit.symbol = module_dynamic_string(map->module, symbols[index].st_name);
		if (symbols[index].st_shndx != SHN_UNDEF &&
		    ELF64_ST_TYPE(symbols[index].st_info) == STT_FUNC)
			exit.target = symbols[index].st_value;
	}
	return exit;
}

static bool runs_on(const struct region *region)
{
	const struct instruction *last = region_work_before(region, NULL);

	return !last || (instruction_goes_on(last) && !instruction_calls(last));
}

static bool never_returns(const struct region *region)
{
	vector_each(instruction, &region->instructions)
		if (instruction->flow == FLOW_RETURN || instruction->flow == FLOW_INDIRECT_JUMP ||
		    (instruction_jumps(instruction) &&
		     !region_holds(region, instruction_target(instruction))))
			return false;
	return !region->incomplete && !runs_on(region);
}

bool call_never_returns(struct code_map *map, const struct instruction *call)
{
	uint64_t target = instruction_target(call);
	const struct region *callee;

	if (call->field && call->flow == FLOW_INDIRECT_CALL)
		target = exit_through_slot(map, call->address, target).target;
	callee = call->field ? code_region_at(map, target) : NULL;
	return callee && never_returns(callee);
}

static bool stays_in_function(const struct search *search, const struct instruction *jump)
{
	uint64_t target = instruction_target(jump);

	if (target == search->function->parts.items[0]->start)
		return !is_self_tail_call(search->part, jump);
	return function_holds(search->function, target) ||
	       jump_is_never_taken(search->map, search->part, jump);
}

static const char *add_jump(const struct search *search, const struct instruction *jump)
{
	struct function_exit exit = { jump->address, EXIT_TAIL_CALL,
				      .target = instruction_target(jump) };
	const struct region *callee;
	uint64_t slot;

	if (stays_in_function(search, jump))
		return NULL;
	slot = plt_slot_at(search->map, exit.target);
	callee = slot ? NULL : code_region_at(search->map, exit.target);
	if (callee && never_returns(callee))
		return NULL;
	/* An epilogue that was outlined, so that the stack pointer is not yet the entry's. */
	if (!slot && !runs_without_frame(search->map, jump) &&
	    !follows_epilogue(search->part, jump))
		return REFUSAL_SHARED;
	vector_push(search->exits,
		    slot ? exit_through_slot(search->map, jump->address, slot) : exit);
	return NULL;
}

static bool has_table(const struct function *function)
{
	vector_each(part, &function->parts)
		if ((*part)->has_table)
			return true;
	return false;
}

static bool uses_array_of_labels(const struct search *search, const struct indirect_jump *jump)
{
	const struct region *part = search->part;
	uint64_t array, first;

	if (jump->source.origin != JUMP_INDEXED_POINTER)
		return false;
	array = instructions_constant_in(part->instructions.items, part->instructions.count,
					 part->bytes, jump->source.base);
	return array && read_pointer(search->map->module, array, &first) &&
	       first != search->function->parts.items[0]->start &&
	       function_holds(search->function, first);
}

/* Whether a jump with no frame might still be one of the function's switches. */
static bool may_be_a_switch(const struct search *search, const struct indirect_jump *jump)
{
	return (jump->source.origin == JUMP_UNKNOWN || jump->source.origin == JUMP_COMPUTED) &&
	       (has_table(search->function) || search->part->wild_frames.count);
}

static const char *add_indirect_jump(const struct search *search, const struct indirect_jump *jump)
{
	const struct instruction *instruction = region_instruction_at(search->part, jump->address);
	struct function_exit exit = { .address = jump->address, .kind = EXIT_INDIRECT_TAIL_CALL };
	bool after_epilogue;
	uint64_t slot;

	if (jump->uses_table)
		return NULL;
	after_epilogue = follows_epilogue(search->part, instruction);
	/* Some compilers describe no epilogue, so that the frame seems to be there still. */
	if (!runs_without_frame(search->map, instruction))
		return after_epilogue ? REFUSAL_UNCLEAR_JUMP : NULL;
	if (!after_epilogue && uses_array_of_labels(search, jump))
		return NULL;
	if (!after_epilogue && may_be_a_switch(search, jump))
		return REFUSAL_UNCLEAR_JUMP;
	slot = slot_of(search->part, instruction);
	if (slot)
		exit = exit_through_slot(search->map, jump->address, slot);
	vector_push(search->exits, exit);
	return NULL;
}

static const char *add_return(const struct search *search, const struct instruction *instruction)
{
	if (instruction_returns_elsewhere(search->part->instructions.items, instruction,
					  region_bytes(search->part, instruction->address)))
		return REFUSAL_ODD_RETURN;
	vector_push(search->exits,
		    (struct function_exit){ .address = instruction->address, .kind = EXIT_RETURN });
	return NULL;
}

/* The returns of a subroutine inside the function could not be told from its own. */
static const char *check_call(const struct search *search, const struct instruction *call)
{
	uint64_t target = instruction_target(call);

	return target != search->function->parts.items[0]->start &&
			       function_holds(search->function, target)
		       ? REFUSAL_ODD_RETURN
		       : NULL;
}

/* A compiler may leave code after a last call that never returns. It still has the frame. */
static bool runs_into_next(const struct search *search)
{
	const struct instruction *last = region_work_before(search->part, NULL);

	return runs_on(search->part) &&
	       (!last || runs_without_frame(search->map, last) ||
		!unwind_frame_is_empty(&search->map->unwind, search->part->end));
}

static const char *add_exits_of_part(const struct search *search)
{
	const struct indirect_jump *indirect = search->part->indirect_jumps.items;

	if (search->part->incomplete)
		return REFUSAL_UNDECODABLE;
	if (search->part == search->function->parts.items[0] && runs_into_next(search))
		return REFUSAL_RUNS_ON;
	vector_each(instruction, &search->part->instructions) {
		const char *refusal = NULL;

		if (instruction->flow == FLOW_RETURN)
			refusal = add_return(search, instruction);
		else if (instruction->flow == FLOW_CALL)
			refusal = check_call(search, instruction);
		else if (instruction->flow == FLOW_INDIRECT_JUMP)
			refusal = add_indirect_jump(search, indirect++);
		else if (instruction_jumps(instruction))
			refusal = add_jump(search, instruction);
		if (refusal)
			return refusal;
	}
	return NULL;
}

const char *find_function_exits(struct module *module, uint64_t entry, function_exits_t *exits)
{
	struct search search = { .exits = exits };
	size_t count = exits->count;
	const char *refusal = NULL;
	struct region *region;
	struct error error;

	if (code_map_of(module, &search.map, &error))
		return REFUSAL_DAMAGED;
	region = code_region_around(search.map, entry);
	if (!region)
		return code_span_at(search.map, entry) ? REFUSAL_NO_BOUNDS : REFUSAL_NOT_CODE;
	if (region->start != entry || region_is_cold_part(search.map, region))
		return REFUSAL_NOT_AN_ENTRY;
	search.function = function_of(search.map, region);
	if (search.function->shares_code)
		return REFUSAL_SHARED;
	for (size_t i = 0; !refusal && i < search.function->parts.count; i++) {
		search.part = search.function->parts.items[i];
		refusal = add_exits_of_part(&search);
	}
	if (refusal)
		exits->count = count;
	return refusal;
}

static void add_call(struct code_map *map, const struct region *part,
		     const struct instruction *instruction, function_calls_t *calls)
{
	bool is_direct = instruction->flow == FLOW_CALL || instruction_jumps(instruction);
	uint64_t target = instruction_target(instruction);
	uint64_t slot = is_direct ? plt_slot_at(map, target) : slot_of(part, instruction);

	if (!is_direct && !slot)
		return;
	vector_push(calls, (struct function_call){
				   .address = instruction->address,
				   .target = slot ? exit_through_slot(map, 0, slot).target : target,
				   .is_conditional = instruction->flow == FLOW_BRANCH,
				   .is_imported = slot != 0,
			   });
}

void find_function_calls(struct module *module, uint64_t entry, function_calls_t *calls)
{
	struct code_map *map;
	struct region *region;
	struct error error;

	if (code_map_of(module, &map, &error))
		return;
	region = code_region_at(map, entry);
	if (!region || region->start != entry)
		return;
	vector_each(part, &function_of(map, region)->parts)
		vector_each(instruction, &(*part)->instructions)
			add_call(map, *part, instruction, calls);
}
