#include "probe/code/map.h"

#include <limits.h>
#include <string.h>
#include <sys/param.h>

#include "probe/arch/region.h"
#include "probe/code/function.h"
#include "probe/code/pins.h"

/* No jump could cross more. */
#define LARGEST_CODE INT32_MAX

static void add_span(struct code_map *map, uint64_t start, uint64_t size)
{
	const Elf64_Phdr *segment = module_segment_at(map->module, start);
	const uint8_t *bytes = module_bytes(map->module, start, size);

	if (!size || !bytes || !(segment->p_flags & PF_X) || start < map->end)
		return;
	if (!map->spans.count)
		map->start = start;
	map->end = start + size;
	vector_push(&map->spans, (struct code_span){ start, map->end, bytes });
}

static int compare_spans(const void *a, const void *b)
{
	return COMPARE(((const struct code_span *)a)->start, ((const struct code_span *)b)->start);
}

/* Sections are preferred, since an executable segment may hold all read-only data too. */
static void find_spans(struct code_map *map)
{
	const struct module *module = map->module;
	VECTOR(struct code_span) found = { 0 };

	vector_each(section, &module->sections) {
		const Elf64_Shdr *header = section->header;

		if (header->sh_flags & SHF_EXECINSTR)
			vector_push(&found,
				    (struct code_span){ .start = header->sh_addr,
							.end = header->sh_addr + header->sh_size });
	}
	vector_sort(&found, compare_spans);
	vector_each(span, &found)
		add_span(map, span->start, span->end - span->start);
	vector_free(&found);
	if (map->spans.count)
		return;
	for (size_t i = 0; i < module->segment_count; i++)
		if (module->segments[i].p_type == PT_LOAD)
			add_span(map, module->segments[i].p_vaddr, module->segments[i].p_filesz);
}

static void free_map(struct code_map *map)
{
	vector_each(entry, &map->regions.entries) {
		struct region *region = entry->pointer;

		function_free(region->function);
		vector_free(&region->instructions);
		vector_free(&region->indirect_jumps);
		vector_free(&region->wild_frames);
		free(region);
	}
	dictionary_free(&map->regions);
	dictionary_free(&map->imports);
	vector_free(&map->symbols);
	vector_free(&map->data);
	vector_free(&map->spans);
	free(map);
}

int code_map_of(struct module *module, struct code_map **map, struct error *error)
{
	int result = module_read_symbols(module, error);

	if (result)
		return result;
	if (!module->code_map) {
		module->code_map = xcalloc(1, sizeof(*module->code_map));
		module->free_code_map = free_map;
		module->code_map->module = module;
		find_spans(module->code_map);
		unwind_index_open(&module->code_map->unwind, module);
	}
	*map = module->code_map;
	if ((*map)->end - (*map)->start > LARGEST_CODE)
		return module_damaged(module, error, "its code is spread over more than 2 GiB");
	return 0;
}

const struct code_span *code_span_at(const struct code_map *map, uint64_t address)
{
	const struct code_span *spans = map->spans.items;
	size_t count = PARTITION(map->spans.count, i, spans[i].start <= address);

	return count && address < spans[count - 1].end ? &spans[count - 1] : NULL;
}

bool code_decode(const struct code_map *map, uint64_t address, struct instruction *instruction,
		 const uint8_t **bytes)
{
	const struct code_span *span = code_span_at(map, address);

	if (!span)
		return false;
	*bytes = span->bytes + (address - span->start);
	return instruction_decode(*bytes, span->end - address, address, instruction);
}

/* A radix sort, because qsort() would be a large part of the start-up of a short command. */
static void sort_symbols(struct code_map *map)
{
	struct code_symbol *from = map->symbols.items;
	struct code_symbol *to = xreallocarray(NULL, map->symbols.room, sizeof(*to));

	for (unsigned shift = 0; (map->end - map->start) >> shift; shift += CHAR_BIT) {
		size_t places[UINT8_MAX + 2] = { 0 };

		for (size_t i = 0; i < map->symbols.count; i++)
			places[1 + (uint8_t)((from[i].address - map->start) >> shift)]++;
		for (size_t digit = 1; digit <= UINT8_MAX; digit++)
			places[digit] += places[digit - 1];
		for (size_t i = 0; i < map->symbols.count; i++)
			to[places[(uint8_t)((from[i].address - map->start) >> shift)]++] = from[i];
		map->symbols.items = to;
		to = from;
		from = map->symbols.items;
	}
	free(to);
}

/* Of the symbols at one address, keeps the largest. */
static void drop_aliases(struct code_map *map)
{
	struct code_symbol *symbols = map->symbols.items;
	size_t kept = 0;

	vector_each(symbol, &map->symbols) {
		if (!kept || symbols[kept - 1].address != symbol->address)
			symbols[kept++] = *symbol;
		else if (symbols[kept - 1].size < symbol->size)
			symbols[kept - 1] = *symbol;
	}
	map->symbols.count = kept;
}

/* A debug file may bring more symbols at any time. */
static void update_symbols(struct code_map *map)
{
	const module_functions_t *functions = &map->module->functions;

	if (map->functions_seen == functions->count)
		return;
	for (; map->functions_seen < functions->count; map->functions_seen++) {
		const struct module_function *function = &functions->items[map->functions_seen];

		if (function->address >= map->start && function->address < map->end)
			vector_push(&map->symbols,
				    (struct code_symbol){ function->address, function->size,
							  function->name });
	}
	sort_symbols(map);
	drop_aliases(map);
}

/* How many symbols are at or before an address. */
static size_t count_symbols_to(struct code_map *map, uint64_t address)
{
	update_symbols(map);
	return PARTITION(map->symbols.count, i, map->symbols.items[i].address <= address);
}

const struct code_symbol *code_symbol_before(struct code_map *map, uint64_t address)
{
	size_t count = count_symbols_to(map, address);

	return count ? &map->symbols.items[count - 1] : NULL;
}

const char *code_name_at(struct code_map *map, uint64_t address)
{
	const struct code_symbol *symbol = code_symbol_before(map, address);

	return symbol && symbol->address == address ? symbol->name : NULL;
}

static uint64_t next_symbol(struct code_map *map, uint64_t after)
{
	size_t count = count_symbols_to(map, after);

	return count < map->symbols.count ? map->symbols.items[count].address : UINT64_MAX;
}

void code_assume_start(struct code_map *map, uint64_t address)
{
	size_t count = count_symbols_to(map, address);
	struct code_symbol *symbols;

	vector_push(&map->symbols, (struct code_symbol){ 0 });
	symbols = map->symbols.items;
	memmove(&symbols[count + 1], &symbols[count],
		(map->symbols.count - 1 - count) * sizeof(*symbols));
	symbols[count] = (struct code_symbol){ .address = address, .name = "" };
}

struct instruction *region_instruction_over(const struct region *region, uint64_t address)
{
	struct instruction *found = region->instructions.items;

	if (!region_holds(region, address))
		return NULL;
	for (size_t count = region->instructions.count; count > 1; count -= count / 2)
		found += found[count / 2].address <= address ? count / 2 : 0;
	return found;
}

struct instruction *region_instruction_at(const struct region *region, uint64_t address)
{
	struct instruction *found = region_instruction_over(region, address);

	return found && found->address == address ? found : NULL;
}

const struct instruction *region_work_before(const struct region *region,
					     const struct instruction *instruction)
{
	size_t index = instruction ? (size_t)(instruction - region->instructions.items)
				   : region->instructions.count;

	while (index--)
		if (!(region->instructions.items[index].traits & TRAIT_FILLER))
			return &region->instructions.items[index];
	return NULL;
}

static bool decode_next(const struct region *region, uint64_t limit, struct instruction *next)
{
	return region->end < limit && instruction_decode(region_bytes(region, region->end),
							 limit - region->end, region->end, next);
}

static void append(struct region *region, const struct instruction *instruction)
{
	vector_push(&region->instructions, *instruction);
	region->end = instruction_end(instruction);
}

/* A call at the declared end does not return. */
static bool reaches_end(const struct region *region)
{
	const struct instruction *last = region_work_before(region, NULL);

	if (!last || (instruction_goes_on(last) &&
		      !(instruction_calls(last) && instruction_end(last) <= region->declared_end)))
		return true;
	vector_each(branch, &region->instructions)
		if (instruction_jumps(branch) && instruction_target(branch) == region->end)
			return true;
	return false;
}

/* Past the declared end, only padding and code that control is seen to reach are believed. */
static void decode_tail(struct code_map *map, struct region *region, uint64_t limit)
{
	uint64_t from = region->end > region->start ? region->end - 1 : region->start;
	const struct instruction *last;
	struct instruction next;

	while (decode_next(region, limit, &next)) {
		if (!(next.traits & TRAIT_FILLER) && !reaches_end(region))
			break;
		append(region, &next);
	}
	/* Padding all the way to the next unwind entry leaves no room for another function. */
	last = region_work_before(region, NULL);
	if (region->end == limit && last && last->address < region->declared_end)
		return;
	limit = next_symbol(map, from);
	while (region->end > limit)
		region->end = region->instructions.items[--region->instructions.count].address;
}

/* Keeps only what is reached from the start without a jump, which no data can have upset. */
static void distrust(struct region *region)
{
	region->incomplete = true;
	vector_each(instruction, &region->instructions) {
		if (instruction_goes_on(instruction) && !instruction_calls(instruction))
			continue;
		region->instructions.count = (size_t)(instruction - region->instructions.items) + 1;
		region->end = instruction_end(instruction);
		return;
	}
}

static void decode_region(struct code_map *map, struct region *region, uint64_t limit)
{
	struct instruction next;

	if (region->declared_end > limit)
		region->declared_end = limit;
	while (region->end < region->declared_end && decode_next(region, limit, &next))
		append(region, &next);
	if (region->end == region->declared_end)
		decode_tail(map, region, limit);
	if (region->end < region->declared_end || !region_examine(map, region))
		distrust(region);
	if (!region->instructions.count)
		return;
	region->instructions.room = region->instructions.count;
	region->instructions.items =
		xreallocarray(region->instructions.items, region->instructions.room, sizeof(next));
	pin_region(map, region);
	region_trace_frames(map, region);
}

/* Says where the region before an address starts, and what it cannot go past. */
static bool outline_region(struct code_map *map, uint64_t address, struct region *region,
			   uint64_t *limit)
{
	const struct code_symbol *symbol;

	if (unwind_entry_before(&map->unwind, address, &region->unwind, limit)) {
		region->start = region->unwind.start;
		region->declared_end = region->unwind.end;
		if (address < region->declared_end)
			return true;
	} else {
		region->unwind = (struct unwind_entry){ 0 };
	}
	symbol = code_symbol_before(map, address);
	if (!symbol || symbol->address < region->declared_end)
		return region->start;
	*region = (struct region){ .start = symbol->address,
				   .declared_end = symbol->address + symbol->size };
	if (region->declared_end < region->start)
		region->declared_end = region->start;
	*limit = MIN(*limit, next_symbol(map, address));
	return true;
}

struct region *code_region_around(struct code_map *map, uint64_t address)
{
	const struct code_span *span = code_span_at(map, address);
	struct region outline = { 0 }, *region;
	struct dictionary_entry *entry;
	uint64_t limit;

	if (!span || !outline_region(map, address, &outline, &limit) || outline.start < span->start)
		return NULL;
	entry = dictionary_add(&map->regions, &outline.start, sizeof(outline.start), NULL);
	region = entry->pointer;
	if (!region) {
		region = entry->pointer = xcalloc(1, sizeof(*region));
		*region = outline;
		region->end = region->start;
		region->bytes = span->bytes + (region->start - span->start);
		decode_region(map, region, MIN(limit, span->end));
	}
	return address < region->end || address < region->declared_end ? region : NULL;
}

struct region *code_region_at(struct code_map *map, uint64_t address)
{
	struct region *region = code_region_around(map, address);

	return region && region_holds(region, address) ? region : NULL;
}
