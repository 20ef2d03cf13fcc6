#include "probe/code/references.h"

#include <string.h>
#include <sys/param.h>

#include "probe/code/pins.h"
#include "probe/code/relocations.h"

#define GRANULE 64
/* References are numbered from here, so that lists can end in something other than zero. */
#define END_OF_LIST 1
#define FIRST_NUMBER 2

#ifndef DT_RELR
#define DT_RELR 36
#endif

static uint32_t *head_of(const struct reference_index *index, uint64_t address)
{
	return &index->heads[(address - index->map->start) / GRANULE];
}

void reference_index_init(struct reference_index *index, struct code_map *map)
{
	*index = (struct reference_index){
		.map = map,
		.heads = xcalloc((map->end - map->start) / GRANULE + 1, sizeof(*index->heads)),
		.from = map->end,
		.to = map->start,
	};
}

void reference_index_free(struct reference_index *index)
{
	free(index->heads);
	vector_free(&index->references);
	vector_free(&index->tables);
}

void reference_index_watch(struct reference_index *index, uint64_t from, uint64_t to)
{
	from = MAX(from, index->map->start);
	from -= (from - index->map->start) % GRANULE;
	for (; from < MIN(to, index->map->end); from += GRANULE) {
		*head_of(index, from) = END_OF_LIST;
		index->from = MIN(index->from, from);
		index->to = MAX(index->to, MIN(from + GRANULE, index->map->end));
	}
}

static inline void add(struct reference_index *index, enum reference_kind kind, uint64_t source,
		       uint64_t target)
{
	uint32_t *head;

	if (target - index->from >= index->to - index->from)
		return;
	head = head_of(index, target);
	if (!*head)
		return;
	vector_push(&index->references, (struct reference){ source, target, kind, *head });
	*head = (uint32_t)(index->references.count - 1 + FIRST_NUMBER);
}

static bool read_case(const struct code_map *map, uint64_t table, uint64_t slot, uint64_t *target)
{
	return read_relative_entry(map->module, table, slot, target) && *target != table &&
	       *target >= map->start && *target <= map->end;
}

static void add_sighting(void *context, enum sighting sighting, uint64_t field, uint64_t target)
{
	struct reference_index *index = context;
	uint64_t first;

	add(index, (enum reference_kind)sighting, field, target);
	if (sighting == SIGHTING_ADDRESS && target % sizeof(int32_t) == 0 &&
	    (target < index->map->start || target >= index->map->end) &&
	    read_case(index->map, target, target, &first))
		vector_push(&index->tables, target);
}

/* A region knows its own tables. This finds those that lead into it from its other parts. */
static void add_tables(struct reference_index *index)
{
	const addresses_t *tables = &index->tables;

	vector_sort(&index->tables, compare_addresses);
	for (size_t i = 0; i < tables->count; i++) {
		uint64_t table = tables->items[i], target;
		uint64_t end = i + 1 < tables->count ? tables->items[i + 1] : UINT64_MAX;

		for (uint64_t slot = table;
		     slot < end && read_case(index->map, table, slot, &target);
		     slot += sizeof(int32_t))
			add(index, REFERENCE_TABLE, slot, target);
	}
}

/* For pointers that are in the file as they will be in memory, give or take the load address. */
static void add_stored_pointers(struct reference_index *index, uint32_t segment_flags)
{
	const struct module *module = index->map->module;

	for (size_t i = 0; i < module->segment_count; i++) {
		const Elf64_Phdr *segment = &module->segments[i];
		uint64_t value;

		if (segment->p_type != PT_LOAD || !(segment->p_flags & segment_flags))
			continue;
		for (uint64_t at = -segment->p_vaddr % sizeof(value);
		     at + sizeof(value) <= segment->p_filesz; at += sizeof(value)) {
			memcpy(&value, module->image + segment->p_offset + at, sizeof(value));
			add(index, REFERENCE_POINTER, segment->p_vaddr + at, value);
		}
	}
}

static void add_symbols_and_relocations(struct reference_index *index)
{
	const struct module *module = index->map->module;
	size_t count;
	const Elf64_Sym *symbols = module_dynamic_symbols(module, &count);

	add(index, REFERENCE_SYMBOL, 0, module->header->e_entry);
	vector_each(function, &module->functions)
		if (!function->exported)
			add(index, REFERENCE_SYMBOL, 0, function->address);
	for (size_t i = 0; i < count; i++)
		if (ELF64_ST_TYPE(symbols[i].st_info) != STT_TLS && symbols[i].st_shndx != SHN_ABS)
			add(index, REFERENCE_SYMBOL, 0, symbols[i].st_value);

	for (unsigned table = 0; table < RELOCATION_TABLES; table++) {
		struct relocations relocations = module_relocations(module, table);

		for (size_t i = 0; i < relocations.count; i++) {
			const Elf64_Rela *relocation = &relocations.items[i];
			size_t symbol = ELF64_R_SYM(relocation->r_info);

			if (relocation->r_addend)
				add(index, REFERENCE_POINTER, relocation->r_offset,
				    (symbol < count ? symbols[symbol].st_value : 0) +
					    (uint64_t)relocation->r_addend);
		}
	}
}

void reference_index_collect(struct reference_index *index)
{
	const struct module *module = index->map->module;
	const struct scan scan = { index->from, index->to, add_sighting, index };
	bool fixed_address = module->header->e_type == ET_EXEC;

	if (index->from >= index->to)
		return;
	vector_each(span, &index->map->spans)
		scan_references(span, &scan, fixed_address);
	add_tables(index);
	add_symbols_and_relocations(index);
	if (fixed_address)
		add_stored_pointers(index, PF_R);
	else if (module_dynamic_value(module, DT_RELR))
		add_stored_pointers(index, PF_W);
}

static void add_short_branch(void *found, enum sighting sighting, uint64_t field, uint64_t target)
{
	vector_push((references_t *)found,
		    (struct reference){ .source = field,
					.target = target,
					.kind = (enum reference_kind)sighting });
}

bool references_into(const struct reference_index *index, uint64_t from, uint64_t to,
		     references_t *found)
{
	const struct scan scan = { from, to, add_short_branch, found };

	if (from >= to)
		return true;
	for (const uint32_t *head = head_of(index, from); head <= head_of(index, to - 1); head++) {
		if (!*head)
			return false;
		for (uint32_t number = *head; number != END_OF_LIST;) {
			const struct reference *reference =
				&index->references.items[number - FIRST_NUMBER];

			if (reference->target >= from && reference->target < to)
				vector_push(found, *reference);
			number = reference->next;
		}
	}
	scan_short_branches(code_span_at(index->map, from), &scan);
	return true;
}

bool reference_is_real(const struct reference_index *index, const struct reference *reference,
		       struct instruction **instruction)
{
	struct region *region = reference->kind < REFERENCE_POINTER
					? code_region_at(index->map, reference->source)
					: NULL;

	*instruction = region ? region_instruction_over(region, reference->source) : NULL;
	return !*instruction || sighting_is_real((enum sighting)reference->kind, reference->source,
						 reference->target, *instruction);
}
