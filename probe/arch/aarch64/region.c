#include "probe/arch/region.h"

#include "probe/arch/aarch64/veneer.h"
#include "probe/code/pins.h"

/* How far a store-exclusive may be from its load: in instructions, and in branches taken. */
#define EXCLUSIVE_LENGTH 32
#define EXCLUSIVE_TURNS 2
/* How far a load may be from the ADR that it goes through. */
#define LOAD_REACH 8

static uint32_t word_of(const struct region *region, const struct instruction *instruction)
{
	return word_at(region_bytes(region, instruction->address));
}

static struct instruction *next_of(const struct region *region, struct instruction *instruction)
{
	return instruction_end(instruction) < region->end ? instruction + 1 : NULL;
}

static void complete_address(struct instruction *add, uint64_t target)
{
	int64_t distance = (int64_t)(target - instruction_end(add));

	if (distance != (int32_t)distance)
		return;
	add->field = FIELD_LOW_BITS;
	add->distance = (int32_t)distance;
	add->traits |= TRAIT_TAKES_ADDRESS;
}

static void forget_pages(uint64_t *pages, uint32_t registers)
{
	for (; registers; registers &= registers - 1)
		pages[__builtin_ctz(registers)] = 0;
}

/* MOVPRFX and PACM change the meaning of the instruction after them. */
static bool is_prefix(uint32_t word)
{
	return matches(word, 0xfffffc00, 0x0420bc00) || matches(word, 0xff3ee000, 0x04102000) ||
	       word == 0xd50324ff;
}

static bool is_exclusive(uint32_t word)
{
	return matches(word, 0x3fa00000, 0x08000000) || matches(word, 0xbfa00000, 0x88200000);
}

/* Marks the paths from an instruction to a store-exclusive, and says whether there is one. */
static bool mark_exclusive(const struct region *region, struct instruction *at, unsigned length,
			   unsigned turns)
{
	bool leads_to_store = true;

	if (!at || !length || instruction_calls(at))
		return false;
	if (!is_exclusive(word_of(region, at)) || bit(word_of(region, at), 22)) {
		leads_to_store = instruction_goes_on(at) &&
				 mark_exclusive(region, next_of(region, at), length - 1, turns);
		if (turns && instruction_jumps(at))
			leads_to_store |= mark_exclusive(
				region, region_instruction_at(region, instruction_target(at)),
				length - 1, turns - 1);
	}
	if (leads_to_store)
		at->traits |= TRAIT_EXCLUSIVE;
	return leads_to_store;
}

static void add_traits(const struct region *region, struct instruction *at)
{
	uint32_t word = word_of(region, at);
	struct instruction *next = next_of(region, at);

	if (is_exclusive(word) && bit(word, 22))
		mark_exclusive(region, at, EXCLUSIVE_LENGTH, EXCLUSIVE_TURNS);
	if (next && is_prefix(word)) {
		at->traits |= TRAIT_FIXED;
		next->traits |= TRAIT_FIXED;
	}
	/* Calls land on the BTI. */
	if (next && matches(word, 0xffffff7f, 0xd503245f) &&
	    signs_return_address(word_of(region, next)))
		next->traits = 0;
}

/* An unstripped file has a symbol $d wherever data starts among code. */
static void find_data(struct code_map *map)
{
	const struct module *module = map->module;
	const struct module_section *symtab = module_section(module, ".symtab"), *names = NULL;
	Elf64_Sym symbol;

	vector_push(&map->data, UINT64_MAX);
	if (symtab && symtab->bytes && symtab->header->sh_link < module->sections.count)
		names = &module->sections.items[symtab->header->sh_link];
	if (!names || !names->bytes)
		return;
	for (size_t i = 0; i < symtab->header->sh_size / sizeof(symbol); i++) {
		memcpy(&symbol, symtab->bytes + i * sizeof(symbol), sizeof(symbol));
		if (symbol.st_info == ELF64_ST_INFO(STB_LOCAL, STT_NOTYPE) &&
		    symbol.st_shndx < module->sections.count &&
		    (module->sections.items[symbol.st_shndx].header->sh_flags & SHF_EXECINSTR) &&
		    symbol.st_name + UINT64_C(2) < names->header->sh_size &&
		    memcmp(names->bytes + symbol.st_name, "$d", 2) == 0)
			vector_push(&map->data, symbol.st_value);
	}
	vector_sort(&map->data, compare_addresses);
}

/* Words that control runs into are instructions, however the assembler was given them. */
static bool could_be_data(const struct region *region, uint64_t address)
{
	const struct instruction *at = region_instruction_over(region, address);
	const struct instruction *before = at ? region_work_before(region, at) : NULL;

	return before && !(at->traits & TRAIT_FILLER && address >= region->declared_end) &&
	       (!instruction_goes_on(before) || instruction_calls(before));
}

static bool has_data_symbol(struct code_map *map, const struct region *region)
{
	if (!map->data.count)
		find_data(map);
	for (size_t i = PARTITION(map->data.count, j, map->data.items[j] < region->start);
	     map->data.items[i] < region->end; i++)
		if (could_be_data(region, map->data.items[i]))
			return true;
	return false;
}

static bool is_loaded_through(const struct region *region, struct instruction *adr)
{
	unsigned pointer = rd(word_of(region, adr));

	for (struct instruction *at = next_of(region, adr);
	     at && at - adr <= LOAD_REACH && instruction_goes_on(at); at = next_of(region, at)) {
		uint32_t word = word_of(region, at);

		if (is_load_or_store(word) && !at->field && rn(word) == pointer)
			return true;
		if (registers_written(word) & REGISTER(pointer))
			break;
	}
	return false;
}

static bool refers_to_own_data(const struct region *region)
{
	bool has_label = false, has_indirect_jump = false;

	vector_each(at, &region->instructions) {
		has_indirect_jump |= at->flow == FLOW_INDIRECT_JUMP;
		if ((at->field != FIELD_LITERAL && at->field != FIELD_ADR) ||
		    page_in(word_of(region, at), at->address) ||
		    !could_be_data(region, instruction_target(at)))
			continue;
		if (at->field == FIELD_LITERAL || is_loaded_through(region, at))
			return true;
		/* Rather than a return address. */
		has_label |= !instruction_calls(
			region_instruction_over(region, instruction_target(at)) - 1);
	}
	return has_label && !has_indirect_jump;
}

bool region_examine(struct code_map *map, struct region *region)
{
	const struct code_span *code = code_span_at(map, region->start);
	uint64_t pages[REGISTERS] = { 0 };

	vector_each(at, &region->instructions) {
		uint64_t address = follow_pages(pages, word_of(region, at), at->address);

		if (address)
			complete_address(at, address);
		else if (!page_in(word_of(region, at), at->address))
			forget_pages(pages, registers_written(word_of(region, at)));
		if (at->flow == FLOW_JUMP && !region_holds(region, instruction_target(at)) &&
		    jumps_to_veneer(code, at->address))
			at->flow = FLOW_NEXT;
		add_traits(region, at);
	}
	return !has_data_symbol(map, region) && !refers_to_own_data(region);
}
